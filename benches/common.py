"""What the benchmark scripts share: running the built command, and simulated workloads."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Product = Callable[[Floats], Floats]

RELEASE_BINARY = Path(__file__).resolve().parents[1] / "target" / "release" / "recon"
GOLDEN_ANGLE_DEG = 180 * (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Recon:
    """The `recon` command, run in a scratch folder."""

    binary: Path
    folder: Path

    def command(self, *arguments: object) -> list[str]:
        return [str(self.binary.resolve()), *map(str, arguments), "--json"]

    def __call__(self, *arguments: object) -> Any:
        done = subprocess.run(
            self.command(*arguments), cwd=self.folder, check=True, stdout=subprocess.PIPE
        )
        return json.loads(done.stdout)


@dataclass(frozen=True)
class Workload:
    """A scan of the torso phantom, with as many bins as the image has pixels a side."""

    size: int
    views: int
    slices: int = 1
    arc: float = 180
    irregular: bool = False
    own_matrix: bool = False

    def angles_deg(self) -> NDArray[np.float64]:
        steps = np.arange(self.views, dtype=np.float64)
        if self.irregular:
            return steps * GOLDEN_ANGLE_DEG % self.arc
        return steps * self.arc / self.views

    def prepare(self, recon: Recon) -> list[object]:
        """Writes `counts.npy` ([ray] or [ray, slice]) and `matrix.npz`.

        Returns the arguments that reconstruct the scan.
        """
        folder = recon.folder
        np.save(folder / "angles.npy", self.angles_deg())
        geometry: list[object] = ["--angles", "angles.npy"]
        phantom: list[object] = ["--phantom", "torso.png", "--size", self.size, "--noise-free"]
        recon("simulate", *phantom, *geometry, "-o", "means.npy")
        means = np.load(folder / "means.npy")[:, None, :] * np.linspace(1, 2, self.slices)[:, None]
        scan = np.random.default_rng(0).poisson(means).astype(np.float32)
        np.save(folder / "scan.npy", scan)
        np.save(folder / "counts.npy", scan.transpose(0, 2, 1).reshape(-1, self.slices).squeeze())

        parallel = ["scan.npy", *geometry]
        recon(*parallel, "--iterations", 0, "-o", "image.npy", "--save-matrix", "matrix.npz")
        return ["counts.npy", "--matrix", "matrix.npz"] if self.own_matrix else parallel


WORKLOADS = {
    "128": Workload(128, 128),
    "256": Workload(256, 256),
    "512": Workload(512, 512),
    "stack": Workload(128, 120, slices=128, arc=360),
    "stack-180": Workload(128, 128, slices=128),
    "irregular": Workload(256, 256, irregular=True),
    "matrix": Workload(256, 256, own_matrix=True),
    "333": Workload(333, 181),
    "100x7": Workload(100, 100, slices=7),
}


def difference(ours: Floats, theirs: Floats) -> float:
    """Relative L2 between our [slice, pixel…] image and a peer's [pixel] or [pixel, slice]."""
    columns = ours.reshape(-1, len(theirs)).T.reshape(theirs.shape).astype(np.float64)
    return float(np.linalg.norm(columns - theirs) / np.linalg.norm(theirs.astype(np.float64)))


def ml_em(
    forward: Product, back: Product, counts: Floats, iterations: int, seen: Any = True
) -> tuple[Floats, float]:
    """A peer's image of the pixels that are `seen`, and its seconds for each iteration."""
    sensitivity = back(np.ones_like(counts)).copy()
    sensitivity[np.logical_not(seen)] = 0
    scale = np.divide(1, sensitivity, out=np.zeros_like(sensitivity), where=sensitivity > 0)
    image = (sensitivity > 0) * counts.sum(axis=0) / sensitivity.sum(axis=0)
    smallest = np.finfo(np.float32).tiny ** 0.5
    started = time.perf_counter()
    for _ in range(iterations):
        mean = forward(image)
        np.divide(counts, np.maximum(mean, smallest, out=mean), out=mean)
        image *= back(mean)
        image *= scale
        # Subnormal numbers would slow the peer unfairly.
        image *= image > smallest
    return image, (time.perf_counter() - started) / iterations


def measure(command: list[str], folder: Path, threads: int) -> dict[str, float]:
    """Runs a contender, and adds its wall time and peak memory to the figures that it prints."""
    settings = {"OMP_PROC_BIND": "true"} | dict.fromkeys(
        ("MKL_NUM_THREADS", "OMP_NUM_THREADS", "RAYON_NUM_THREADS"), str(threads)
    )
    timed = ["time", "--format=%M", "--output=peak", *command]
    started = time.perf_counter()
    output = subprocess.check_output(timed, cwd=folder, env=os.environ | settings)
    wall = time.perf_counter() - started
    megabytes = int((folder / "peak").read_text()) * 1024 / 1e6
    return {**json.loads(output or "{}"), "megabytes": megabytes, "wall": wall}
