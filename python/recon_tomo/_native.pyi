from collections.abc import Callable
from os import PathLike
from typing import Any, Self, TypeAlias, final

from numpy.typing import NDArray

__all__ = [
    "Operator",
    "Reuse",
    "Writer",
    "devices",
    "ecm",
    "info",
    "main",
    "reconstruct",
    "simulate",
    "verify",
]

_Array: TypeAlias = NDArray[Any]
_Values: TypeAlias = dict[str, Any]
_History: TypeAlias = list[tuple[str, _Array]]
_Listeners: TypeAlias = tuple[Callable[[str], object], Callable[[int, _Array], object] | None]

@final
class Reuse:
    def __new__(cls) -> Self: ...

@final
class Writer:
    def __new__(cls, state: bytes) -> Self: ...
    def __getnewargs__(self) -> tuple[bytes]: ...
    def save(self, path: str | PathLike[str], image: _Array, iterations: int) -> None: ...
    def picture(self, image: _Array) -> bytes: ...

@final
class Operator:
    def __new__(
        cls, arguments: list[str], values: _Values, listeners: _Listeners, reuse: Reuse
    ) -> Self: ...
    def facts(self) -> str: ...
    def apply(self, array: _Array, forward: bool) -> _Array: ...
    def matrix(self) -> tuple[tuple[int, int], tuple[_Array, _Array, _Array]]: ...

def reconstruct(
    arguments: list[str], values: _Values, listeners: _Listeners, history: bool, reuse: Reuse | None
) -> tuple[str, _Array, _History, Writer]: ...
def simulate(
    arguments: list[str], values: _Values, listeners: _Listeners
) -> tuple[str, _Array]: ...
def verify(arguments: list[str], values: _Values, listeners: _Listeners) -> str: ...
def ecm(arguments: list[str], values: _Values, listeners: _Listeners) -> tuple[str, _History]: ...
def info(arguments: list[str], listeners: _Listeners) -> str: ...
def devices() -> str: ...
def main(arguments: list[str]) -> int: ...
