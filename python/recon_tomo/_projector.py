"""Our projectors, for your own algorithms."""

import math
import os
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import floats, remark, translate
from ._commands import Callback, run_reconstruction
from ._options import ReconstructOptions, Source
from ._results import Reconstruction, facts_of


class Projector:
    """The system matrix P that `reconstruct(scan, **options)` would use, built once.

    `scan` may be just the shape of an array. P holds no factors. SciPy takes it as a
    `LinearOperator`, on flattened arrays.
    """

    def __init__(
        self, scan: Source | tuple[int, ...], **options: Unpack[ReconstructOptions]
    ) -> None:
        self._scan, self._options = scan, options
        self._built: dict[int, tuple[_native.Operator, _native.Reuse]] = {}
        facts = facts_of(self._operator.facts())
        self.image_shape: tuple[int, ...] = tuple(facts.image_shape)
        self.data_shape: tuple[int, ...] = tuple(facts.data_shape)
        self.shape = math.prod(self.data_shape), math.prod(self.image_shape)
        self.dtype: np.dtype[Any] = np.dtype("f8" if facts.precision == "f64" else "f4")

    def _build(self) -> tuple[_native.Operator, _native.Reuse]:
        """Each process builds its own, because threads and devices survive no fork or pickle."""
        process = os.getpid()
        if process not in self._built:
            scan = self._scan
            if isinstance(scan, tuple):
                scan = np.zeros(np.array(scan, dtype=int), np.float32)
            reuse = _native.Reuse()
            operator = _native.Operator(*translate(self._options, scan=scan), (remark, None), reuse)
            self._built[process] = operator, reuse
        return self._built[process]

    @property
    def _operator(self) -> _native.Operator:
        return self._build()[0]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_built": {}}

    def forward(self, image: ArrayLike) -> NDArray[Any]:
        """P times an image."""
        return self._operator.apply(floats(image), True)

    def back(self, data: ArrayLike) -> NDArray[Any]:
        """The exact transpose of `forward`."""
        return self._operator.apply(floats(data), False)

    def matvec(self, image: ArrayLike) -> NDArray[Any]:
        """`forward`, between flat arrays."""
        return self.forward(np.reshape(image, self.image_shape)).ravel()

    def rmatvec(self, data: ArrayLike) -> NDArray[Any]:
        """`back`, between flat arrays."""
        return self.back(np.reshape(data, self.data_shape)).ravel()

    def to_scipy(self) -> Any:
        """One slice's matrix as a CSR array, with a row for each (view, bin).

        SPECT and PET store no such matrix: use `scipy.sparse.linalg.aslinearoperator`.
        """
        import scipy.sparse

        shape, arrays = self._operator.matrix()
        return scipy.sparse.csr_array(arrays, shape=shape)

    def reconstruct(
        self,
        scan: Source,
        *,
        callback: Callback | None = None,
        **options: Unpack[ReconstructOptions],
    ) -> Reconstruction:
        """As `recon_tomo.reconstruct`, with this projector and its options."""
        _, reuse = self._build()
        return run_reconstruction(scan, callback, {**self._options, **options}, reuse)
