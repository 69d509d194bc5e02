"""From a call's options to the command's arguments, and the values that stand in for files."""

import logging
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

remark = logging.getLogger("recon_tomo").warning

# The options whose file may be given as a value instead.
ARRAYS = frozenset(
    {"scan", "phantom", "start", "angles", "matrix", "factors", "background", "reference"}
    | {"mu", "ct", "normalisation", "additive"}
)


def floats(value: Any) -> NDArray[Any]:
    """An array of float32 or float64, which is `value` itself if it is one already."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf" or np.ma.is_masked(value):
        raise ValueError(f"expected real numbers, none of them masked, but got {array.dtype}")
    return np.require(array, np.float32 if array.dtype == np.float32 else np.float64, "A")


def _matrix(value: Any) -> object:
    import scipy.sparse

    matrix = scipy.sparse.csr_array(value, copy=True)
    if matrix.ndim != 2 or max(matrix.shape) > 2**28:
        raise ValueError(f"matrix has the shape {matrix.shape}: the limit is 2^28 each way")
    matrix.sum_duplicates()
    indices = matrix.indptr.astype(np.uintp), matrix.indices.astype(np.uint32)
    return matrix.shape, *indices, floats(matrix.data).astype(np.float64)


def _column(cells: Any) -> object:
    array = np.asarray(cells)
    if array.dtype.kind == "f":
        return array.astype(np.float64)
    return ["" if cell is None or str(cell) == "<NA>" else str(cell) for cell in array.tolist()]


def _table(columns: Any) -> object:
    if len({np.shape(columns[name]) for name in columns}) != 1 or any(
        np.ndim(columns[name]) != 1 for name in columns
    ):
        raise ValueError("data must be columns of one length")
    return [str(name) for name in columns], [_column(columns[name]) for name in columns]


def _text(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    return ",".join(map(_text, value)) if np.ndim(value) else str(value)


def translate(
    options: Mapping[str, Any], arrays: frozenset[str] = ARRAYS, /, **positional: Any
) -> tuple[list[str], dict[str, Any]]:
    values: dict[str, Any] = {}

    def text(name: str, value: Any) -> str:
        if isinstance(value, str | os.PathLike) or name not in arrays:
            return _text(value)
        values[f"<{name}>"] = {"matrix": _matrix, "data": _table}.get(name, floats)(value)
        return f"<{name}>"

    arguments = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, bool | np.bool_):
            arguments += [flag] if value else []
        elif value is not None:
            arguments.append(f"{flag}={text(name, value)}")
    given = (text(name, value) for name, value in positional.items() if value is not None)
    return [*arguments, "--", *given], values
