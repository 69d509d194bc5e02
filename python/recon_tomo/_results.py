"""What the functions return."""

import json
from typing import Any

from numpy.typing import NDArray

from . import _native
from ._arguments import floats
from ._options import Path


class Facts(dict[str, Any]):
    """What the command prints with `--json`. Each key is also an attribute."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def facts_of(text: str) -> Facts:
    return Facts(json.loads(text))


class _WithFacts:
    facts: Facts

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("facts", Facts()), name)


class Reconstruction(_WithFacts):
    """An `image`, the `history` of its run by column, and `facts`, which are attributes too."""

    def __init__(
        self,
        facts: str,
        image: NDArray[Any],
        history: list[tuple[str, NDArray[Any]]],
        writer: _native.Writer,
    ) -> None:
        self.facts = facts_of(facts)
        self.image = image
        self.history = dict(history)
        self._writer = writer

    def save(self, path: Path) -> None:
        """Writes `image` as it is now, in the format that the extension names."""
        self._writer.save(path, floats(self.image), self.iterations)

    def _repr_png_(self) -> bytes:
        return self._writer.picture(floats(self.image))

    def __repr__(self) -> str:
        return (
            f"<Reconstruction {self.image.shape}: {self.algorithm}, {self.iterations} iterations>"
        )


class Simulation(_WithFacts):
    """A `sinogram` and its `facts`. It can be passed wherever an array can."""

    def __init__(self, facts: str, sinogram: NDArray[Any]) -> None:
        self.sinogram, self.facts = sinogram, facts_of(facts)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self.sinogram.astype(dtype or self.sinogram.dtype, copy=bool(copy))
