"""A function for each command."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, Unpack

from numpy.typing import NDArray

from . import _native
from ._arguments import remark, translate
from ._options import (
    EcmOptions,
    InfoOptions,
    Path,
    ReconstructOptions,
    SimulateOptions,
    Source,
    VerifyOptions,
)
from ._results import Facts, Reconstruction, Simulation, facts_of

Callback: TypeAlias = Callable[[int, NDArray[Any]], object]


def reconstruct(
    scan: Source | None = None,
    *,
    callback: Callback | None = None,
    **options: Unpack[ReconstructOptions],
) -> Reconstruction:
    """Reconstructs an array or a file, or else the `phantom`.

    It writes only the files that are named. `callback(iteration, image)` sees each iterate, and
    stops the run by returning True. A history is kept unless there are subsets, where it would
    double the time; `history=True` or `False` decides otherwise.
    """
    return run_reconstruction(scan, callback, options, None)


def run_reconstruction(
    scan: Source | None,
    callback: Callback | None,
    options: Mapping[str, Any],
    reuse: _native.Reuse | None,
) -> Reconstruction:
    history = options.get("history", options.get("subsets") in (None, 1))
    file = None if isinstance(history, bool) else history
    arguments, values = translate({**options, "history": file}, scan=scan)
    return Reconstruction(
        *_native.reconstruct(arguments, values, (remark, callback), bool(history), reuse)
    )


def simulate(phantom: Source, **options: Unpack[SimulateOptions]) -> Simulation:
    """Simulates a scan of an array, a file, or a built-in phantom such as "shepp.png"."""
    return Simulation(
        *_native.simulate(*translate({**options, "phantom": phantom}), (remark, None))
    )


def verify(scan: Source | None = None, **options: Unpack[VerifyOptions]) -> Facts:
    """Checks the convergence theorems, on a simulated scan or on your counts and `matrix`."""
    return facts_of(_native.verify(*translate(options, scan=scan), (remark, None)))


def ecm(model: str, data: Any = None, **options: Unpack[EcmOptions]) -> Facts:
    """Fits a statistical model to a file, a dict of columns or a DataFrame.

    "table1" and "figure1" run the paper's simulations, and take no data.
    """
    file = None if isinstance(options.get("history"), bool) else options.get("history")
    arguments, values = translate(
        {**options, "history": file}, frozenset({"data"}), model=model, data=data
    )
    facts, history = _native.ecm(arguments, values, (remark, None))
    return Facts(facts_of(facts), history=dict(history))


def info(file: Path, **options: Unpack[InfoOptions]) -> Facts:
    """Describes a file as it is understood."""
    return facts_of(_native.info(translate(options, file=file)[0], (remark, None)))


def devices() -> Facts:
    """The CPU's vector instructions, and each GPU."""
    return facts_of(_native.devices())
