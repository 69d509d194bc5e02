"""Every feature as a job that `wide.py` can time, at three sizes that nothing was tuned to.

Each size is about ten times the work of the one before, or more.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from common import GOLDEN_ANGLE_DEG, Recon
from models import Column, survival, switching
from volumes import Study

# The image's side, and the views.
SCANS = (100, 101), (333, 181), (713, 397)
MATRICES = (47, 41), (100, 101), (217, 211)
ITERATIONS = 10
# We flush each file to the disk before it takes its name, and so must a peer.
FLUSH = "os.fdatasync(os.open(f, os.O_RDONLY))"


@dataclass(frozen=True)
class Job:
    """A call, with Python's names for its options."""

    function: str
    arguments: tuple[str, ...]
    options: dict[str, Any]
    # In any unit, to compare one size with the next.
    work: float
    # Statements that prepare a peer, and the one that is timed. `MKL` stands for its ML-EM.
    peers: dict[str, tuple[str, str]] = field(default_factory=dict)
    # Python and the peers time only the writing of this file. The others time its whole job.
    writes: str | None = None


Feature = Callable[[Recon, int], Job]
MKL = {"MKL": ("", "")}


def sinogram(recon: Recon, size: int, slices: int = 1, **geometry: Any) -> Job:
    side, views = SCANS[size]
    return scan(recon, side, views, slices, **geometry)


def scan(recon: Recon, side: int, views: int, slices: int = 1, **geometry: Any) -> Job:
    np.save(recon.folder / "golden.npy", np.arange(views) * GOLDEN_ANGLE_DEG % 180)
    phantom = {"phantom": "torso.png", "size": side, "counts": 1e7, "output": "scan.npy"}
    geometry = {"centre": (side - 1) / 2} | geometry
    if "angles" not in geometry:
        geometry["arc"], phantom["views"] = 180, views
    recon("simulate", *flags(phantom | geometry))
    if slices > 1:
        counts = np.load(recon.folder / "scan.npy")
        np.save(recon.folder / "scan.npy", np.repeat(counts[:, None], slices, axis=1))
    options = geometry | {"iterations": ITERATIONS, "output": "image.npy"}
    return Job("reconstruct", ("scan.npy",), options, side**2 * views * slices)


def flags(options: dict[str, Any]) -> list[str]:
    named = {f"--{name.replace('_', '-')}": value for name, value in options.items()}
    return [flag if value is True else f"{flag}={value}" for flag, value in named.items()]


def changed(job: Job, peers: Any = None, **options: Any) -> Job:
    options = {name: value for name, value in (job.options | options).items() if value is not None}
    return Job(job.function, job.arguments, options, job.work, peers or {})


def projector(slices: int = 1, shift: float = 0, **options: Any) -> Feature:
    def feature(recon: Recon, size: int) -> Job:
        side = SCANS[size][0]
        geometry = {"angles": options["angles"]} if "angles" in options else {}
        job = sinogram(recon, size, slices, centre=(side - 1) / 2 + shift, **geometry)
        grid = {"size": side // options["pixel_size"]} if "pixel_size" in options else {}
        return changed(job, MKL if size < 2 else {}, **options, **grid)

    return feature


def option(**options: Any) -> Feature:
    return lambda recon, size: changed(sinogram(recon, size), **options)


def matrix_file(recon: Recon, size: int, name: str) -> tuple[int, int]:
    """Returns the image's side and the work."""
    side, views = MATRICES[size]
    scan(recon, side, views)
    recon("scan.npy", "--arc", 180, "--iterations", 0, "-o", "image.npy", "--save-matrix", name)
    np.save(recon.folder / "scan.npy", np.load(recon.folder / "scan.npy").ravel())
    return side, side**2 * views


def own_matrix(recon: Recon, size: int) -> Job:
    side, work = matrix_file(recon, size, "own.npz")
    options = {"matrix": "own.npz", "size": side, "iterations": ITERATIONS, "output": "image.npy"}
    return Job("reconstruct", ("scan.npy",), options, work, MKL)


def fbp(recon: Recon, size: int) -> Job:
    load = "s = np.load('scan.npy'); n = s.shape[1]; a = np.arange(len(s)) * np.pi / len(s)"
    astra = (
        f"{load}; import astra; o = astra.OpTomo(astra.create_projector("
        "'linear', astra.create_proj_geom('parallel', 1, n, a), astra.create_vol_geom(n)))"
    )
    peers = {
        "scikit-image": (
            f"{load}; from skimage.transform import iradon",
            "iradon(s.T, np.degrees(a))",
        ),
        "ASTRA": (astra, "o.reconstruct('FBP', s)"),
    }
    return changed(sinogram(recon, size), peers, algorithm="fbp", iterations=None)


def reference(recon: Recon, size: int) -> Job:
    side, views = ((11, 23), (23, 47), (50, 101))[size]
    return changed(scan(recon, side, views), reference="auto")


def study(studies: list[Study]) -> Feature:
    def feature(recon: Recon, size: int) -> Job:
        own = studies[size]
        file, *words = map(str, own.prepare(recon))
        options: dict[str, Any] = {
            flag[2:].replace("-", "_"): value
            for flag, value in zip(words[::2], words[1::2], strict=True)
        }
        depth = recon("info", file)["shape"][1]
        options |= {"iterations": 2, "output": "image.npy"}
        return Job("reconstruct", (file,), options, own.side**2 * own.views * depth)

    return feature


def two_samples(rows: int) -> dict[str, Column]:
    first, second = np.random.default_rng(0).normal(0, [[1], [2]], (2, rows))
    names = "y1", "censored1", "y2", "censored2"
    columns = np.minimum(first, 1), first > 1, np.minimum(second, 1), second > 1
    return dict(zip(names, columns, strict=True))


def trial(rows: int) -> dict[str, Column]:
    x, a, b = np.random.default_rng(0).normal(size=(3, rows))
    return {"x": x, "A": x + a, "B": np.where(np.arange(rows) % 7, a - x + b, np.nan)}


def model(name: str, simulate: Callable[[int], dict[str, Column]], **options: Any) -> Feature:
    def feature(recon: Recon, size: int) -> Job:
        columns = simulate(rows := (333, 33_333, 333_333)[size])
        values, header = np.column_stack(list(columns.values())), ",".join(columns)
        np.savetxt(recon.folder / "data.csv", values, "%.9g", ",", header=header, comments="")
        return Job("ecm", (name, "data.csv"), options, rows)

    return feature


def volume(recon: Recon, size: int, name: str) -> Job:
    """A job that only writes a noisy image."""
    side, slices = ((100, 1), (333, 7), (333, 71))[size]
    image = np.random.default_rng(0).gamma(9, size=(slices, side, side)).astype(np.float32)
    np.save(recon.folder / "start.npy", image)
    options: dict[str, Any] = {"start": "start.npy", "iterations": 0, "output": name}
    if name.endswith(("npy", "tif", "png")):
        np.save(recon.folder / "scan.npy", np.ones((4, slices, side), np.float32))
        return Job("reconstruct", ("scan.npy",), options | {"arc": 180}, image.size, writes=name)
    camera = "--radius", 400, "--pixel-size", 2, "--views", 4
    recon("simulate", "--phantom", "start.npy", *camera, "-o", "scan.hs")
    return Job("reconstruct", ("scan.hs",), options, image.size, writes=name)


# For each format: a peer, its import, how it reads `f`, and how it writes `a` there.
FORMATS = {
    "npy": ("NumPy", "pass", "np.load(f)", "np.save(f, a)"),
    "tif": ("tifffile", "import tifffile", "tifffile.imread(f)", "tifffile.imwrite(f, a)"),
    "png": (
        "Pillow",
        "from PIL import Image",
        "np.array(Image.open(f))",
        "Image.fromarray((a.reshape(-1, a.shape[2]) * (65535 / a.max())).astype('u2')).save(f)",
    ),
    **dict.fromkeys(
        ("nii", "nii.gz"),
        (
            "nibabel",
            "import nibabel",
            "nibabel.load(f).get_fdata()",
            "nibabel.save(nibabel.Nifti1Image(a.T, np.eye(4)), f)",
        ),
    ),
    "dcm": ("pydicom", "import pydicom", "pydicom.dcmread(f).pixel_array", ""),
    "hv": ("NumPy", "pass", "np.fromfile(f.replace('.hv', '.v'), 'f4')", "a.tofile(f)"),
    "csv": ("pandas", "import pandas", "pandas.read_csv(f, header=None).to_numpy()", ""),
    "npz": ("SciPy", "import scipy.sparse", "scipy.sparse.load_npz(f).data", ""),
    "mtx": ("SciPy", "import scipy.io", "scipy.io.mmread(f).tocsr().data", ""),
}


def writer(extension: str) -> Feature:
    def feature(recon: Recon, size: int) -> Job:
        job, (peer, imports, _, write) = (
            volume(recon, size, f"image.{extension}"),
            FORMATS[extension],
        )
        if write:
            prepare = f"{imports}; import os; f = 'peer.{extension}'; a = np.load('image.npy')"
            recon(*job.arguments, *flags(job.options | {"output": "image.npy"}))
            shaped = f"{prepare}; a = a.reshape(-1, *a.shape[-2:])"
            job.peers[peer] = shaped, f"{write}; {FLUSH}"
        return job

    return feature


def reader(extension: str) -> Feature:
    def feature(recon: Recon, size: int) -> Job:
        name, (peer, imports, read, _) = f"file.{extension}", FORMATS[extension]
        if extension in ("npz", "mtx"):
            matrix_file(recon, size, name)
        elif extension == "csv":
            values = np.random.default_rng(0).gamma(9, size=((100, 333, 3333)[size], 333))
            np.savetxt(recon.folder / name, values, "%.7g", ",")
        else:
            job = volume(recon, size, name)
            recon(*job.arguments, *flags(job.options))
        data = Path(recon.folder, name.replace(".hv", ".v"))
        # `recon info` gives these three.
        timed = f"a = {read}; a.sum(dtype='f8'), a.min(), a.max()"
        return Job(
            "info", (name,), {}, data.stat().st_size, {peer: (f"{imports}; f = '{name}'", timed)}
        )

    return feature


def matrix_writer(extension: str) -> Feature:
    def feature(recon: Recon, size: int) -> Job:
        side, views = MATRICES[size]
        write = {
            "npz": "scipy.sparse.save_npz(f, a, compressed=False)",
            "mtx": "scipy.io.mmwrite(f, a)",
        }
        prepare = (
            f"import os, scipy.io, scipy.sparse; f = 'peer.{extension}'; "
            "a = scipy.sparse.load_npz('a.npz')"
        )
        matrix_file(recon, size, "a.npz")
        # Our time includes working the matrix out.
        peers = {"SciPy": (prepare, f"{write[extension]}; {FLUSH}")}
        return changed(
            scan(recon, side, views), peers, iterations=0, save_matrix=f"saved.{extension}"
        )

    return feature


def ecat(rings: int, side: int, views: int) -> Study:
    return Study(side, 7, views, None, ("ECAT 953", rings, side, 1, rings - 1))


FEATURES: dict[str, Feature] = {
    "strip": projector(),
    "line": projector(projector="line"),
    "7 slices": projector(slices=7),
    "off centre": projector(shift=1.3),
    "golden angle": projector(angles="golden.npy"),
    "coarse pixels": projector(pixel_size=2),
    "own matrix": own_matrix,
    "f64": option(precision="f64"),
    "spect": study([Study(23, 7, 31, None), Study(50, 7, 61, None), Study(100, 7, 75, None)]),
    "pet": study([ecat(3, 51, 48), ecat(7, 75, 96), ecat(13, 133, 96)]),
    "osem": option(subsets=7),
    "conjugate": option(algorithm="conjugate"),
    "one step late": option(algorithm="one-step-late", prior="quadratic", beta=0.01),
    "svrg": option(subsets=7, prior="quadratic", beta=1),
    "fbp": fbp,
    **{name: option(prior=name, beta=1) for name in ("quadratic", "huber", "relative-difference")},
    "smooth": option(smooth=3),
    "centre auto": option(centre="auto"),
    "history": option(history="history.csv"),
    "report": option(report="report.html"),
    "reference": reference,
    "simulate": lambda _, size: Job(
        "simulate",
        (),
        {
            "phantom": "torso.png",
            "size": SCANS[size][0],
            "views": SCANS[size][1],
            "output": "scan.npy",
        },
        SCANS[size][0] ** 2 * SCANS[size][1],
    ),
    "verify": lambda _, size: Job("verify", (), {"size": (side := (7, 21, 45)[size])}, side**3),
    "ecm gamma": model("gamma", lambda rows: survival(rows, shared_limit=False)),
    "ecm hmm": model("hmm", switching),
    "ecm bivariate": model("bivariate", two_samples),
    "ecm regression": model("regression", trial, response="A,B", covariates="x"),
    **{f"read {name}": reader(name) for name in FORMATS},
    **{f"write {name}": writer(name) for name in FORMATS if name not in ("csv", "npz", "mtx")},
    **{f"write {name}": matrix_writer(name) for name in ("npz", "mtx")},
}


def neighbours() -> Iterator[list[tuple[int, int, int]]]:
    """Runs of (side, views, slices) between which the cost should not leap."""
    yield [(side, 180, 1) for side in (*range(98, 102), *range(254, 259), *range(331, 335))]
    yield [(200, views, 1) for views in range(178, 186)]
    yield [(100, 100, slices) for slices in (*range(1, 10), 15, 16, 17, 31, 32, 33, 65)]
