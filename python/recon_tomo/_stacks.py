"""Stacks that are too large for one machine, on Dask."""

import contextlib
import functools
import os
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._commands import devices, run_reconstruction
from ._options import ReconstructOptions

# Each would couple the slices of a chunk, or have every chunk write one file.
_WHOLE_STACK = (
    "tolerance slice_spacing start reference phantom matrix "
    "output history report plot save_every save_matrix"
)


@functools.cache
def _reuse(_process: int) -> _native.Reuse:
    """One for each worker process, forked or not, which therefore builds its projector once."""
    return _native.Reuse()


@functools.cache
def _own_gpu() -> int | None:
    """The workers of a machine take its real GPUs in turn."""
    real = [
        number
        for number, adapter in enumerate(devices().adapters)
        if adapter["kind"] in ("discrete", "integrated", "virtual")
    ]
    with contextlib.suppress(ImportError, ValueError, ZeroDivisionError):
        from distributed import get_client, get_worker

        address = get_worker().address
        workers = get_client().nthreads()
        local = sorted(
            other for other in workers if other.rpartition(":")[0] == address.rpartition(":")[0]
        )
        return real[local.index(address) % len(real)]
    return None


def _reconstruct_chunk(
    *arrays: NDArray[Any], names: list[str], options: Mapping[str, Any]
) -> NDArray[Any]:
    chunk = dict(zip(names, arrays, strict=True))
    # Dask already runs a task for each core.
    shared = {
        "threads": 1,
        "history": False,
        "device": _own_gpu() if options.get("backend") == "gpu" else None,
    }
    return run_reconstruction(
        chunk.pop("scan"), None, {**shared, **options, **chunk}, _reuse(os.getpid())
    ).image


def reconstruct_stack(scan: Any, **options: Unpack[ReconstructOptions]) -> Any:
    """A lazy Dask array of images, from a Dask array of parallel-beam sinograms (view, slice, bin).

    Each chunk of slices is reconstructed alone. `factors` and `background` may be stacks too.
    """
    import dask.array

    settings: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    coupling = [name for name in _WHOLE_STACK.split() if name in settings] + [
        name
        for name, couples in {
            'centre="auto"': settings.get("centre") == "auto",
            'algorithm="conjugate"': settings.get("algorithm") == "conjugate",
            "a prior with subsets": "prior" in settings and settings.get("subsets", 1) > 1,
            'prior="huber" without delta': settings.get("prior") == "huber"
            and "delta" not in settings,
            "a layout but views-first": settings.get("layout", "views-first") != "views-first",
        }.items()
        if couples
    ]
    if coupling or np.ndim(scan) != 3:
        ruled_out = ", ".join(coupling) or "other shapes"
        raise ValueError(f"taking (view, slice, bin) chunk by chunk rules out {ruled_out}")

    scan = dask.array.asarray(scan).rechunk({0: -1, 2: -1})
    stacks = {"scan": scan}
    for name in "factors", "background":
        if np.shape(settings.get(name, ())) == scan.shape:
            stacks[name] = dask.array.asarray(settings.pop(name)).rechunk(scan.chunks)

    # An empty slice shows the image's shape and type, and any bad option, before any work is done.
    empty = np.zeros((scan.shape[0], 1, scan.shape[2]))
    probe = {
        name: value
        for name, value in settings.items()
        if name not in ("open_beam", "backend", "device", "gpu_memory")
    }
    probe["iterations"] = None if settings.get("algorithm") == "fbp" else 0
    image = run_reconstruction(empty, None, probe, None).image
    chunk = functools.partial(_reconstruct_chunk, names=list(stacks), options=settings)
    images = dask.array.map_blocks(
        lambda *arrays: chunk(*arrays).swapaxes(0, 1),
        *stacks.values(),
        chunks=(image.shape[1], scan.chunks[1], image.shape[2]),
        meta=image[:0],
    )
    return images.swapaxes(0, 1)
