"""Times whole jobs, from a sinogram's file to the image's, beside MKL, ASTRA and tomoxide.

    python benches/whole.py [phantom | 512 | 2048 ...]

Each peer has the fastest projector that it offers. MKL's matrix is made by ASTRA. tomoxide is
built under `target/` on first use. It needs Linux, and GNU time for the peak memory.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import RELEASE_BINARY, Recon, measure, ml_em

# The image's side, the views and the iterations. At 2048², MKL's matrix would take 100 GB.
JOBS = {"512": (512, 512, 50), "2048": (2048, 1800, 2)}

TOMOXIDE = """
use tomoxide::{Algorithm, Angles, BackendKind, Engine, Geometry, Layout, ReconParams, Tomo};
fn main() {
    let numbers: Vec<usize> = std::env::args().skip(1).map(|n| n.parse().unwrap()).collect();
    let [size, views, num_iter] = numbers[..] else { panic!() };
    let file = std::fs::read("scan.npy").unwrap();
    let counts = file[file.len() - 4 * size * views..].as_chunks().0.iter();
    let counts = counts.map(|&bytes| f32::from_le_bytes(bytes)).collect();
    let counts = ndarray::Array3::from_shape_vec((1, views, size), counts).unwrap();
    let angles = (0..views).map(|view| view as f32 * std::f32::consts::PI / views as f32);
    let geometry = Geometry::parallel(Angles(angles.collect()), size, 1, 1.0);
    let params = ReconParams { num_gridx: Some(size), num_iter, ..Default::default() };
    let (scan, engine) = (Tomo::new(counts, Layout::Sinogram), Engine::new(BackendKind::Cpu));
    let engine = engine.unwrap();
    let image =
        tomoxide::recon::recon(&scan, &geometry, Algorithm::Mlem, &params, engine.backend());
    let bytes: Vec<_> = image.unwrap().array.iter().flat_map(|v| v.to_le_bytes()).collect();
    std::fs::write("peer.raw", bytes).unwrap();
}
"""


def build_tomoxide() -> Path:
    crate = RELEASE_BINARY.parents[1] / "tomoxide-peer"
    binary = crate / "target" / "release" / "peer"
    if not binary.exists():
        (crate / "src").mkdir(parents=True, exist_ok=True)
        (crate / "src" / "main.rs").write_text(TOMOXIDE)
        (crate / "Cargo.toml").write_text(
            '[package]\nname = "peer"\nedition = "2024"\n[workspace]\n'
            '[dependencies]\ntomoxide = "0.10"\nndarray = "0.16"\n'
        )
        native = os.environ | {"RUSTFLAGS": "-C target-cpu=native"}
        subprocess.run(["cargo", "build", "-q", "--release"], cwd=crate, env=native, check=True)
    return binary


def run_peer(peer: str, size: int, views: int, iterations: int) -> None:
    import astra
    from peers import MklMatrix

    scanner = astra.create_proj_geom("parallel", 1, size, np.arange(views) * np.pi / views)
    library, kind = peer.split("-")
    projector = astra.create_projector(kind, scanner, astra.create_vol_geom(size))
    counts = np.load("scan.npy").ravel()
    if library == "astra":
        operator = astra.OpTomo(projector)
        image, _ = ml_em(operator.matvec, operator.rmatvec, counts, iterations)
    else:
        matrix = astra.matrix.get(astra.projector.matrix(projector)).astype(np.float32)
        matrix.eliminate_zeros()
        forward, back = (MklMatrix(m, 1, optimise=False) for m in (matrix, matrix.T.tocsr()))
        image, _ = ml_em(forward, back, counts, iterations)
    np.save("peer.npy", image)


def compare(name: str, recon: Recon, threads: int) -> None:
    if name == "phantom":
        commands = {"recon": recon.command("--phantom", "shepp.png", "--threads", threads)}
    else:
        size, views, iterations = JOBS[name]
        phantom = "--phantom", "torso.png", "--size", size, "--views", views, "--counts", 1e9
        recon("simulate", *phantom, "-o", "scan.npy")
        ours = "--arc", 180, "--iterations", iterations, "--backend", "cpu", "--threads", threads
        peers = ["astra-line", "astra-linear", *["mkl-line"] * (size <= 512)]
        this_script = [sys.executable, str(Path(__file__).resolve()), name, "--as-peer"]
        commands = {
            "recon": recon.command("scan.npy", *ours, "-o", "image.npy"),
            **{peer: [*this_script, peer] for peer in peers},
            "tomoxide": [str(build_tomoxide()), *map(str, JOBS[name])],
        }
    # Ours runs between the peers, and keeps its middle time.
    runs: dict[str, list[dict[str, float]]] = {who: [] for who in commands}
    for peer in commands:
        for who in peer, "recon", "recon":
            runs[who].append(measure(commands[who], recon.folder, threads))
    middle = {who: sorted(runs[who], key=lambda r: r["wall"])[len(runs[who]) // 2] for who in runs}
    for who, run in middle.items():
        ratio = run["wall"] / middle["recon"]["wall"]
        figures = f"{run['wall']:8.3f} s {run['megabytes']:6.0f} MB {ratio:6.1f}x ours"
        print(f"{name:8} {who:13} {figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", default=["phantom", *JOBS])
    parser.add_argument("--binary", type=Path, default=RELEASE_BINARY)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--as-peer", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for name in options.jobs:
        if options.as_peer:
            return run_peer(options.as_peer, *JOBS[name])
        with tempfile.TemporaryDirectory() as folder:
            compare(name, Recon(options.binary, Path(folder)), options.threads)


if __name__ == "__main__":
    main()
