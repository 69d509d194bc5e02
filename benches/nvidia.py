"""Checks every shader against the CPU, then times ML-EM beside cuSPARSE.

    python benches/nvidia.py [--binary PATH] [WORKLOAD ...]

It needs only the built `recon` and CuPy. `--checks-only` needs only NumPy, and takes any adapter.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from common import RELEASE_BINARY, WORKLOADS, Floats, Recon, difference

ITERATIONS = 200
TOLERANCE = 1e-4

FIXTURES = Path(__file__).resolve().parents[1] / "tests" / "fixtures"

# Between them, these runs use every shader and every width of lanes.
IMAGE_CHECKS = [
    "--phantom torso.png --size 97",
    "--phantom torso.png --size 512",
    "--phantom rods.png --size 100 --arc 171 --projector line",
    "stack.npy --arc 360 --factors factors.npy --background factors.npy --save-matrix p.npz",
    "stack.npy --arc 360 --centre 20.3",
    "rays.npy --matrix p.npz",
    "--phantom torso.png --size 300 --iterations 5",
    "stack.npy --arc 360 --subsets 4 --prior huber --beta 0.5 --slice-spacing 1",
    "stack.npy --arc 360 --algorithm conjugate --prior quadratic --beta 1 --iterations 8",
    "--phantom stack.npy --size 32 --radius 90 --pixel-size 4 --psf-sigma 2,0.03 --mu mu.npy",
    f"--phantom torso.png --template {FIXTURES / 'scans/pet/scan.hs'} --psf-fwhm 6 --subsets 3",
]


def check_shaders(recon: Recon) -> bool:
    random = np.random.default_rng(0)
    np.save(recon.folder / "stack.npy", random.poisson(9, (30, 37, 41)))
    np.save(recon.folder / "factors.npy", random.uniform(0.5, 1, (30, 37, 41)))
    np.save(recon.folder / "rays.npy", random.poisson(9, 30 * 41))
    np.save(recon.folder / "mu.npy", random.uniform(0.1, 0.2, (30, 32, 32)))
    errors = []
    for arguments in IMAGE_CHECKS:
        # So little memory makes the GPU compute its matrix.
        cap = ["--gpu-memory", "60"] if "--size 300" in arguments else []
        gpu = recon(*arguments.split(), *cap, "--backend", "gpu", "-o", "gpu.npy")
        cpu = recon(*arguments.split(), "--backend", "cpu", "-o", "cpu.npy")
        images = (np.load(recon.folder / name).ravel() for name in ("gpu.npy", "cpu.npy"))
        errors.append(max(difference(*images), abs(gpu["deviance"] / cpu["deviance"] - 1)))
        print(f"{errors[-1]:8.1e}  {arguments}", flush=True)
    for model in "regression", "bivariate", "hmm", "gamma":
        fit = "ecm", model, FIXTURES / "maths" / f"{model}.csv", *["--paper"][model != "hmm" :]
        gpu, cpu = (recon(*fit, "--backend", backend) for backend in ("gpu", "cpu"))
        errors.append(difference(np.array(gpu["estimate"]), np.array(cpu["estimate"])))
        print(f"{errors[-1]:8.1e}  ecm {model}", flush=True)
    errors.append(float(not recon("verify", "--backend", "gpu")["passed"]))
    print(f"on {gpu['device']}")
    return all(error < TOLERANCE for error in errors)


def cusparse_ml_em(folder: Path) -> tuple[float, Floats]:
    """In float32, with a stored transpose and all slices in one product."""
    import cupy
    import cupyx.scipy.sparse

    with np.load(folder / "matrix.npz") as file:
        kinds = {"data": "f4", "indices": "i4", "indptr": "i4"}
        arrays = tuple(cupy.asarray(file[name].astype(kind)) for name, kind in kinds.items())
        forward = cupyx.scipy.sparse.csr_matrix(arrays, shape=tuple(map(int, file["shape"])))
    back = forward.T.tocsr()
    # cuSPARSE takes dense blocks by columns, and CuPy would otherwise copy at every product.
    counts = cupy.asfortranarray(cupy.asarray(np.load(folder / "counts.npy")))
    sensitivity = back @ cupy.ones_like(counts)
    over = cupy.ElementwiseKernel("T a, T b", "T c", "c = b > 0 ? a / b : T(0)", "over")
    update = cupy.ElementwiseKernel("T a, T b", "T c", "c *= b > 0 ? a / b : T(0)", "update")
    ratio, image = cupy.empty_like(counts), cupy.empty_like(sensitivity)

    def run() -> float:
        image[...] = (sensitivity > 0) * counts.sum(axis=0) / sensitivity.sum(axis=0)
        cupy.cuda.Device().synchronize()
        started = time.perf_counter()
        for _ in range(ITERATIONS):
            over(counts, forward @ image, ratio)
            update(back @ ratio, sensitivity, image)
        cupy.cuda.Device().synchronize()
        return (time.perf_counter() - started) / ITERATIONS

    return min(run() for _ in range(3)), image.get()


def compare(name: str, recon: Recon) -> None:
    arguments = [*WORKLOADS[name].prepare(recon), "--backend", "gpu", "-o", "image.npy"]
    runs: list[Any] = [recon(*arguments, "--iterations", ITERATIONS) for _ in range(3)]
    ours = min(run["seconds_per_iteration"] for run in runs)
    theirs, image = cusparse_ml_em(recon.folder)
    agreement = difference(np.load(recon.folder / "image.npy"), image)
    times = f"recon {ours * 1e3:8.3f} ms  cuSPARSE {theirs * 1e3:8.3f} ms"
    print(f"{name:10} {times}  {theirs / ours:.1f}x, differs by {agreement:.0e}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=["256", "512", "stack"])
    parser.add_argument("--binary", type=Path, default=RELEASE_BINARY)
    parser.add_argument("--checks-only", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        recon = Recon(options.binary, Path(folder))
        if not check_shaders(recon):
            sys.exit(f"a shader differs from the CPU by more than {TOLERANCE}")
        for name in [] if options.checks_only else options.workloads:
            compare(name, recon)


if __name__ == "__main__":
    main()
