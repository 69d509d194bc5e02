"""Our projectors, for your own algorithms."""

import math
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
        if isinstance(scan, tuple):
            scan = np.zeros(np.array(scan, dtype=int), np.float32)
        self._options, self._reuse = options, _native.Reuse()
        self._native = _native.Operator(*translate(options, scan=scan), (remark, None), self._reuse)
        facts = facts_of(self._native.facts())
        self.image_shape: tuple[int, ...] = tuple(facts.image_shape)
        self.data_shape: tuple[int, ...] = tuple(facts.data_shape)
        self.shape = math.prod(self.data_shape), math.prod(self.image_shape)
        self.dtype: np.dtype[Any] = np.dtype("f8" if facts.precision == "f64" else "f4")

    def forward(self, image: ArrayLike) -> NDArray[Any]:
        """P times an image."""
        return self._native.apply(floats(image), True)

    def back(self, data: ArrayLike) -> NDArray[Any]:
        """The exact transpose of `forward`."""
        return self._native.apply(floats(data), False)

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

        shape, arrays = self._native.matrix()
        return scipy.sparse.csr_array(arrays, shape=shape)

    def reconstruct(
        self,
        scan: Source,
        *,
        callback: Callback | None = None,
        **options: Unpack[ReconstructOptions],
    ) -> Reconstruction:
        """As `recon_tomo.reconstruct`, with this projector and its options."""
        return run_reconstruction(scan, callback, {**self._options, **options}, self._reuse)
