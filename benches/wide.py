"""Times every feature through the command, Rust and Python, at three sizes, beside its peers.

    cargo build --release --bin recon --example job && pip install .
    python benches/wide.py [FEATURE ... | neighbours]

Times are in ms, and each is the best of a few. `growth` is the rise in Rust's time since the size
before, over the rise in work: above 1, the cost outruns the work. `peer/ours` compares an iteration
with MKL's, and otherwise the Python call with the peer's. It needs Linux, and GNU time.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from common import RELEASE_BINARY, Recon, measure

THREADS = 2
HEADER = (
    f"{'feature':20} {'size':6} {'set-up':>8} {'iteration':>9} {'command':>8} {'Rust':>8} "
    f"{'Python':>8} {'MB':>6} {'growth':>6} {'peer/ours':>9}"
)


def best(run: Callable[[], dict[str, float]], key: str) -> dict[str, float]:
    runs = [run()]
    runs += [run() for _ in range(2 if runs[0]["wall"] < 1 else 0)]
    return min(runs, key=lambda figures: figures[key])


def timed_here(prepare: str, statement: str) -> None:
    """In a process of its own."""
    names: dict[str, Any] = {"np": np}
    exec(prepare, names)
    times: list[float] = []
    while len(times) < 5 and sum(times) < 0.5:
        started = time.perf_counter()
        exec(statement, names)
        times.append(time.perf_counter() - started)
    print(json.dumps({"seconds": min(times)}))


def timed(folder: Path, prepare: str, statement: str) -> float:
    command = [sys.executable, str(Path(__file__).resolve()), "--time", prepare, statement]
    return measure(command, folder, THREADS)["seconds"]


def in_python(job: Any, folder: Path) -> float:
    """With a bare scan in memory, and no image file or history unless that is the feature."""
    options = dict(job.options)
    prepare, arguments = "import recon_tomo", ", ".join(map(repr, job.arguments))
    if job.function in ("reconstruct", "simulate"):
        del options["output"]
    if job.function == "reconstruct":
        options.setdefault("history", False)
    if job.arguments == ("scan.npy",):
        prepare, arguments = f"{prepare}; scan = np.load('scan.npy')", "scan"
    call = f"recon_tomo.{job.function}({arguments}{', ' * bool(arguments)}**{options!r})"
    if job.writes:
        return timed(folder, f"{prepare}; result = {call}", f"result.save({job.writes!r})")
    return timed(folder, prepare, call)


def mkl_iteration(recon: Recon, words: list[str]) -> float:
    recon(*words, "--save-matrix", "matrix.npz")
    counts = np.load(recon.folder / "scan.npy")
    counts = (
        counts.transpose(0, 2, 1).reshape(-1, counts.shape[1])
        if counts.ndim == 3
        else counts.ravel()
    )
    np.save(recon.folder / "counts.npy", counts)
    peers = [sys.executable, str(Path(__file__).resolve().with_name("peers.py")), "--as-peer"]
    measure([*peers, "store"], recon.folder, THREADS)
    figures = best(
        lambda: measure([*peers, "mkl", "--iterations", "20"], recon.folder, THREADS),
        "seconds_per_iteration",
    )
    return figures["seconds_per_iteration"]


def time_job(job: Any, recon: Recon) -> tuple[dict[str, float], str]:
    from features import flags

    folder, words = recon.folder, [*job.arguments, *flags(job.options)]
    command = recon.command(*[job.function][job.function == "reconstruct" :], *words)
    figures = best(lambda: measure(command, folder, THREADS), "wall")
    library = [str(recon.binary.resolve().with_name("examples") / "job"), job.function, *words]
    figures["rust"] = best(lambda: measure(library, folder, THREADS), "seconds")["seconds"]
    figures["python"] = in_python(job, folder)
    ratios = {
        peer: mkl_iteration(recon, words) / figures["seconds_per_iteration"]
        if peer == "MKL"
        else timed(folder, *statements) / figures["python"]
        for peer, statements in job.peers.items()
    }
    fastest = min(ratios, key=ratios.__getitem__, default=None)
    return figures, f"{ratios[fastest]:9.2f} {fastest}" if fastest else ""


def time_feature(name: str, binary: Path) -> None:
    from features import FEATURES

    rate = None
    for size, label in enumerate(("small", "usual", "large")):
        with tempfile.TemporaryDirectory() as folder:
            recon = Recon(binary, Path(folder))
            job = FEATURES[name](recon, size)
            figures, peer = time_job(job, recon)
        keys = "setup_seconds", "seconds_per_iteration", "wall", "rust", "python"
        times = " ".join(
            f"{figures[key] * 1e3:8.1f}" if key in figures else " " * 8 for key in keys
        )
        rate, earlier = figures["rust"] / job.work, rate
        growth = f"{rate / earlier:6.2f}" if earlier else " " * 6
        print(
            f"{name:20} {label:6}  {times} {figures['megabytes']:6.0f} {growth} {peer}", flush=True
        )


def time_neighbours(binary: Path) -> None:
    from features import flags, neighbours, scan

    print("side views slices: symmetries, and ps an iteration for each pixel, view and slice")
    for sizes in neighbours():
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder:
                recon = Recon(binary, Path(folder))
                job = scan(recon, *size)
                words = *job.arguments, *flags(job.options | {"iterations": 40, "threads": THREADS})
                runs = [recon(*words) for _ in range(5)]
            cost = min(run["seconds_per_iteration"] for run in runs) / job.work
            print("{:4} {:5} {:6}:".format(*size), runs[0]["symmetries"], f"{cost * 1e12:5.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("features", nargs="*", help="default: all, and then the neighbours")
    parser.add_argument("--binary", type=Path, default=RELEASE_BINARY)
    parser.add_argument("--time", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.time:
        return timed_here(*options.time)
    # Imported late, so that a process that only times a statement starts quickly.
    from features import FEATURES

    print(HEADER)
    for name in options.features or [*FEATURES, "neighbours"]:
        if name == "neighbours":
            time_neighbours(options.binary)
        else:
            time_feature(name, options.binary)


if __name__ == "__main__":
    main()
