"""Times ML-EM in recon beside MKL, SciPy and ASTRA, on the same matrix and in one run.

    cargo build --release
    pip install -r benches/requirements.txt
    python benches/peers.py [WORKLOAD ...]

Each contender runs in a process of its own, in turn, for several rounds, and keeps its best round.
It needs Linux, and GNU time for the peak memory.
"""

import argparse
import ctypes
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from common import RELEASE_BINARY, WORKLOADS, Floats, Product, Recon, difference, measure, ml_em

PEERS = ["mkl", "mkl-optimised", "scipy", "astra"]


class MklMatrix:
    """A CSR matrix behind one MKL handle, which is kept between products."""

    class Description(ctypes.Structure):
        _fields_ = (("type", ctypes.c_int), ("mode", ctypes.c_int), ("diag", ctypes.c_int))

    GENERAL = Description(20, 0, 0)
    NOT_TRANSPOSED, ROW_MAJOR = 10, 101

    def __init__(self, matrix: Any, slices: int, optimise: bool) -> None:
        self.mkl = ctypes.CDLL(str(next(Path(sys.prefix, "lib").glob("libmkl_rt.so*"))))
        self.matrix, self.slices, self.handle = matrix, slices, ctypes.c_void_p()
        self.output = np.zeros((matrix.shape[0], slices), np.float32).squeeze()
        matrix.indptr, matrix.indices = (
            indices.astype(np.int32, copy=False) for indices in (matrix.indptr, matrix.indices)
        )
        arrays = matrix.indptr, matrix.indptr[1:], matrix.indices, matrix.data
        handle = ctypes.byref(self.handle)
        self.call("s_create_csr", handle, 0, *matrix.shape, *(a.ctypes for a in arrays))
        if optimise:
            hint = self.handle, self.NOT_TRANSPOSED, self.GENERAL
            if slices == 1:
                self.call("set_mv_hint", *hint, 1000)
            else:
                self.call("set_mm_hint", *hint, self.ROW_MAJOR, slices, 1000)
            self.call("optimize", self.handle)

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.mkl, f"mkl_sparse_{name}")(*arguments):
            raise RuntimeError(f"mkl_sparse_{name} returned {status}")

    def __call__(self, x: Floats) -> Floats:
        operator = self.NOT_TRANSPOSED, ctypes.c_float(1), self.handle, self.GENERAL
        zero, y, n = ctypes.c_float(0), self.output.ctypes, self.slices
        if n == 1:
            self.call("s_mv", *operator, x.ctypes, zero, y)
        else:
            self.call("s_mm", *operator, self.ROW_MAJOR, x.ctypes, n, n, zero, y, n)
        return self.output


def products(peer: str, workloads: list[str], slices: int) -> tuple[Product, Product]:
    """A peer's forward and back projection: in float32, with a stored transpose."""
    if peer == "astra":
        import astra

        workload = WORKLOADS[workloads[0]]
        angles = np.radians(workload.angles_deg())
        scanner = astra.create_proj_geom("parallel", 1, workload.size, angles)
        grid = astra.create_vol_geom(workload.size)
        operator = astra.OpTomo(astra.create_projector("strip", scanner, grid))

        def by_slices(product: Product) -> Product:
            return lambda x: np.apply_along_axis(lambda v: product(v.copy()).ravel(), 0, x)

        return by_slices(operator.FP), by_slices(operator.BP)
    forward, back = (scipy.sparse.load_npz(f"{name}.npz") for name in ("forward", "back"))
    if peer == "scipy":
        return forward.dot, back.dot
    optimise = peer == "mkl-optimised"
    return MklMatrix(forward, slices, optimise), MklMatrix(back, slices, optimise)


def run_peer(peer: str, workloads: list[str], iterations: int) -> None:
    counts = np.load("counts.npy")
    forward, back = products(peer, workloads, counts[0].size)
    image, seconds = ml_em(forward, back, counts, iterations, np.load("seen.npy"))
    np.save("peer.npy", image)
    print(json.dumps({"seconds_per_iteration": seconds}))


def store_peer_matrices() -> None:
    """Converts beforehand, so that neither the time nor the memory of it counts against a peer."""
    matrix = scipy.sparse.load_npz("matrix.npz").astype(np.float32)
    for name, oriented in ("forward", matrix), ("back", matrix.T.tocsr()):
        oriented.indptr, oriented.indices = (
            indices.astype(np.int32, copy=False) for indices in (oriented.indptr, oriented.indices)
        )
        scipy.sparse.save_npz(f"{name}.npz", oriented, compressed=False)
    np.save("seen.npy", np.diff(oriented.indptr) > 0)


def compare(name: str, recon: Recon, options: argparse.Namespace) -> None:
    workload, folder = WORKLOADS[name], recon.folder
    ours = [*workload.prepare(recon), "--backend", "cpu", "--threads", options.threads]
    this_script = [sys.executable, str(Path(__file__).resolve()), name]
    measure([*this_script, "--as-peer", "store"], folder, options.threads)

    def run_ours(iterations: int) -> dict[str, float]:
        command = recon.command(*ours, "--iterations", iterations, "-o", "image.npy")
        return measure(command, folder, options.threads)

    runs: dict[str, list[dict[str, float]]] = {who: [] for who in ["recon", *options.peers]}
    for round_number in range(options.rounds):
        runs["recon"].append(run_ours(50))
        for peer in options.peers:
            if round_number > 0 and not peer.startswith("mkl"):
                continue
            iterations = {"astra": 2, "scipy": 5}.get(peer, 20)
            command = [*this_script, "--as-peer", peer, "--iterations", str(iterations)]
            runs[peer].append(measure(command, folder, options.threads))
            if round_number == 0:
                run_ours(iterations)
                images = (np.load(folder / file) for file in ("image.npy", "peer.npy"))
                runs[peer][0]["difference"] = difference(*images)

    best = {who: min(run["seconds_per_iteration"] for run in runs[who]) for who in runs}
    for who, (first, *_) in runs.items():
        detail = (
            f"set-up {min(run['setup_seconds'] for run in runs[who]):.3f} s"
            if who == "recon"
            else f"{best[who] / best['recon']:.1f}x ours, differs by {first['difference']:.0e}"
        )
        figures = f"{best[who] * 1e3:10.3f} ms {first['megabytes']:7.0f} MB"
        print(f"{name:10} {who:14} {figures}  {detail}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--binary", type=Path, default=RELEASE_BINARY)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--as-peer", help=argparse.SUPPRESS)
    parser.add_argument("--iterations", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_peer == "store":
        store_peer_matrices()
    elif options.as_peer:
        run_peer(options.as_peer, options.workloads, options.iterations)
    else:
        for name in options.workloads or WORKLOADS:
            with tempfile.TemporaryDirectory() as folder:
                compare(name, Recon(options.binary, Path(folder)), options)


if __name__ == "__main__":
    main()
