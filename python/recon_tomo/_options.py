"""The options of each function, for editors and type checkers. `recon --help` explains them."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict

from numpy.typing import ArrayLike

Path: TypeAlias = str | PathLike[str]
Source: TypeAlias = Path | ArrayLike


class _Threads(TypedDict, total=False):
    precision: Literal["f32", "f64"]
    threads: int


class _Compute(_Threads, total=False):
    backend: Literal["auto", "cpu", "gpu"]
    device: int
    gpu_memory: float


class _Record(TypedDict, total=False):
    history: Path | bool
    report: Path
    plot: Path


class _Prior(TypedDict, total=False):
    prior: Literal["quadratic", "huber", "relative-difference"]
    beta: float
    delta: float
    gamma: float


class _Phantom(TypedDict, total=False):
    counts: float
    floor: float
    views: int
    seed: int
    size: int | tuple[int, int]
    projector: Literal["strip", "line"]


class InfoOptions(TypedDict, total=False):
    """Of `info`."""

    direction: Literal["cw", "ccw"]
    radius: float
    start_angle: float
    arc: float
    ignore_orientation: bool


class _Scanner(InfoOptions, _Phantom, total=False):
    output: Path
    template: Path
    noise_free: bool
    endpoint: bool
    radians: bool
    degrees: bool
    trust_mu: bool
    scatter: bool
    angles: Source
    mu: Source
    ct: Source
    normalisation: Source
    additive: Source
    centre: float | Literal["auto"]
    layout: Literal["views-first", "bins-first", "slices-first", "skimage"]
    pixel_size: float
    energy: float
    ct_kv: float
    map_shift: Sequence[float]
    scatter_weight: float
    scatter_smooth: float
    calibration: float
    frame_duration: float
    psf_sigma: Sequence[float]
    collimator: Sequence[float]
    window_widths: Sequence[float]
    psf_fwhm: float | Sequence[float]
    window: int
    scatter_windows: Sequence[int]
    scatter_files: Sequence[Path]


class SimulateOptions(_Scanner, _Threads, total=False):
    """Of `simulate`."""


class ReconstructOptions(_Scanner, _Compute, _Record, _Prior, total=False):
    """Of `reconstruct`."""

    iterations: int
    subsets: int
    save_every: int
    phantom: Source
    start: Source
    factors: Source
    background: Source
    reference: Source
    matrix: Any
    save_matrix: Path
    algorithm: Literal["em", "conjugate", "one-step-late", "fbp"]
    filter: Literal["ramp", "shepp-logan", "cosine", "hamming", "hann"]
    smooth: float
    slice_spacing: float
    open_beam: float
    tolerance: float
    emission: bool
    keep_bins: bool
    trust_geometry: bool


class VerifyOptions(_Phantom, _Compute, _Record, _Prior, total=False):
    """Of `verify`."""

    matrix: Any
    phantom: Source


class EcmOptions(_Compute, _Record, total=False):
    """Of `ecm`."""

    algorithm: Literal["em", "ecm", "conjugate"]
    start: Sequence[float]
    iterations: int
    seed: int
    replicates: int
    paper: bool
    verify: bool
    output: Path
    response: str | Sequence[str]
    covariates: str | Sequence[str]
    censored: str | Sequence[str]
    event: str | Sequence[str]
    unit: str
    component: str
    censor_at: float
