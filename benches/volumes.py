"""Times SPECT and PET in recon beside PyTomography and STIR, on the same scan and in one run.

    micromamba create -p STIR -c conda-forge 'stir=6.3.1=cpu*'
    micromamba create -p TORCH -c conda-forge pytorch-cpu pip && TORCH/bin/pip install pytomography
    python benches/volumes.py --stir STIR --torch TORCH [WORKLOAD ...]

A peer that is not given is left out. It needs Linux, and GNU time for the peak memory.
"""

import argparse
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import RELEASE_BINARY, Recon, measure

SIGMA_MM, SLOPE, RADIUS_MM = 1.466, 0.0163, 260

PYTOMOGRAPHY = f"""
import json, time, numpy as np, torch
from pytomography.algorithms import OSEM
from pytomography.likelihoods import PoissonLogLikelihood
from pytomography.metadata.SPECT import SPECTObjectMeta, SPECTProjMeta, SPECTPSFMeta
from pytomography.projectors.SPECT import SPECTSystemMatrix
from pytomography.transforms.SPECT import SPECTAttenuationTransform, SPECTPSFTransform
mu = torch.tensor(np.load("mu.npy").T.copy())
side, cm = len(mu), 51.2 / len(mu)
counts = torch.tensor(np.fromfile("scan.s", "f4").reshape(-1, side, side).transpose(0, 2, 1).copy())
angles, radii = np.arange(len(counts)) * 360 / len(counts), np.full(len(counts), {RADIUS_MM / 10})
steps = [SPECTAttenuationTransform(mu), SPECTPSFTransform(SPECTPSFMeta(({SLOPE}, {SIGMA_MM / 10})))]
frames = SPECTProjMeta((side, side), (cm, cm), angles, radii)
matrix = SPECTSystemMatrix(steps, [], SPECTObjectMeta((cm,) * 3, (side,) * 3), frames)
algorithm = OSEM(PoissonLogLikelihood(matrix, counts))
ends = []
class Clock:
    def run(self, image, n_iter, n_subset):
        ends.append(time.perf_counter())
        return image
    def finalize(self, image):
        pass
algorithm(n_iters=2, n_subsets=8, callback=Clock())
print(json.dumps({{"seconds_per_iteration": ends[-1] - ends[len(ends) // 2 - 1]}}))
"""

STIR_SPECT = f"""Matrix type := SPECT UB
Projection Matrix By Bin SPECT UB Parameters :=
maximum number of sigmas := 2
psf type := 3D
collimator slope := {SLOPE}
collimator sigma 0(cm) := {SIGMA_MM / 10}
attenuation type := Simple
attenuation map := mu.hv
mask type := Cylinder
keep all views in cache := 1
End Projection Matrix By Bin SPECT UB Parameters :="""
STIR_PET = """Matrix type := Ray Tracing
Ray Tracing Matrix Parameters :=
End Ray Tracing Matrix Parameters :="""


@dataclass(frozen=True)
class Study:
    side: int
    subsets: int
    views: int
    peer: str | None
    # For PET: the scanner, its rings and bins, the span, and the segments on each side of 0.
    pet: tuple[str, int, int, int, int] | None = None

    def prepare(self, recon: Recon) -> list[object]:
        """Writes `scan.hs`, and returns the arguments that reconstruct it."""
        simulate = ["simulate", "--counts", 2e7 * (self.side / 128) ** 3, "-o", "scan.hs"]
        if self.pet:
            (recon.folder / "template.hs").write_text(self.pet_header(*self.pet))
            grid: list[object] = ["--size", self.side]
            recon(*simulate, "--phantom", "torso.png", "--template", "template.hs", *grid)
            return ["scan.hs", *grid, "--subsets", self.subsets]
        z, y, x = np.ogrid[tuple(slice(-1, 1, self.side * 1j) for _ in range(3))]
        body = ((x / 0.65) ** 2 + (y / 0.45) ** 2 + 0 * z < 1).astype(np.float32)
        # A map from a CT has a table, and noise that leaves half of its air above 0.
        table = (abs(x) < 0.8) & (abs(y - 0.52) < 0.03)
        noise = np.random.default_rng(0).normal(0, 0.001, body.shape)
        mu = (0.15 * body + 0.05 * table + noise).clip(0)
        np.save(recon.folder / "mu.npy", mu.astype(np.float32))
        np.save(recon.folder / "truth.npy", body * (1 + 4 * ((x - 0.2) ** 2 + y**2 + z**2 < 0.02)))
        model = ["--mu", "mu.npy", "--psf-sigma", f"{SIGMA_MM},{SLOPE}"]
        camera = ["--radius", RADIUS_MM, "--pixel-size", 512 / self.side, "--views", self.views]
        recon(*simulate, "--phantom", "truth.npy", *camera, *model)
        recon("scan.hs", "--start", "mu.npy", "--iterations", 0, "-o", "mu.hv")
        recon("scan.hs", "--iterations", 0, "-o", "flat.hv")
        return ["scan.hs", *model, "--subsets", self.subsets]

    def pet_header(self, name: str, rings: int, bins: int, span: int, segments: int) -> str:
        middles = span * np.arange(-segments, segments + 1)
        pairs = rings - np.maximum(abs(middles) - span // 2, 0)
        lists = {
            "matrix size [2]": pairs if span == 1 else 2 * pairs - 1,
            "minimum ring difference per segment": middles - span // 2,
            "maximum ring difference per segment": middles + span // 2,
        }
        labels = "tangential coordinate", "axial coordinate", "view", "segment"
        keys = {
            "INTERFILE": "",
            "type of data": "PET",
            "originating system": name,
            "number of rings": rings,
            "applied corrections": "{None}",
            **{f"matrix axis label [{axis + 1}]": label for axis, label in enumerate(labels)},
            **{f"matrix size [{axis}]": n for axis, n in ((1, bins), (3, self.views))},
            "matrix size [4]": len(middles),
            **{key: "{" + ",".join(map(str, values)) + "}" for key, values in lists.items()},
        }
        return "".join(f"{key} := {value}\n" for key, value in keys.items())


STUDIES = {
    "spect-64": Study(64, 8, 64, "stir"),
    "spect-128": Study(128, 8, 120, "torch"),
    "spect-256": Study(256, 8, 120, None),
    "ecat-953": Study(128, 8, 192, "stir", ("ECAT 953", 16, 160, 1, 15)),
    "mmr": Study(344, 21, 252, "stir", ("Siemens mMR", 64, 344, 11, 5)),
}


def run_stir(study: Study, prefix: Path, folder: Path, threads: int) -> dict[str, float]:
    """Times the second pass, when STIR has cached its matrix, by the files that it saves."""
    (folder / "stir.par").write_text(f"""OSMAPOSLParameters :=
objective function type := PoissonLogLikelihoodWithLinearModelForMeanAndProjData
PoissonLogLikelihoodWithLinearModelForMeanAndProjData Parameters :=
input file := scan.hs
XY output image size (in pixels) := {study.side}
projector pair type := Matrix
Projector Pair Using Matrix Parameters :=
{STIR_PET if study.pet else STIR_SPECT}
End Projector Pair Using Matrix Parameters :=
use subset sensitivities := 1
End PoissonLogLikelihoodWithLinearModelForMeanAndProjData Parameters :=
output filename prefix := stir
initial estimate := {1 if study.pet else "flat.hv"}
number of subsets := {study.subsets}
number of subiterations := {2 * study.subsets}
save estimates at subiteration intervals := {study.subsets}
END :=
""")
    os.environ["STIR_CONFIG_DIR"] = str(next(prefix.glob("share/STIR-*/config")))
    quiet = ["sh", "-c", f'"{prefix / "bin" / "OSMAPOSL"}" stir.par >stir.log 2>&1']
    try:
        memory = measure(quiet, folder, threads)
    except subprocess.CalledProcessError:
        raise SystemExit((folder / "stir.log").read_text()[-2000:]) from None
    first, second = ((folder / f"stir_{n * study.subsets}.hv").stat().st_mtime for n in (1, 2))
    return {**memory, "seconds_per_iteration": second - first}


def compare(name: str, recon: Recon, options: argparse.Namespace) -> None:
    study, threads = STUDIES[name], options.threads
    arguments = [*study.prepare(recon), "--backend", "cpu", "--threads", threads, "-o", "a.nii"]
    passes = 4 if study.side <= 128 else 1

    def run_ours() -> dict[str, float]:
        return measure(recon.command(*arguments, "--iterations", passes), recon.folder, threads)

    runs, peer = [run_ours()], None
    if study.peer == "stir" and options.stir:
        peer = run_stir(study, options.stir, recon.folder, threads)
    elif study.peer == "torch" and options.torch:
        python = str(options.torch / "bin" / "python")
        peer = measure([python, "-c", PYTOMOGRAPHY], recon.folder, threads)
    runs += [run_ours() for _ in range(passes // 2)]
    ours = min(runs, key=lambda run: run["seconds_per_iteration"])
    seconds = ours["seconds_per_iteration"]
    print(f"{name:10} recon {seconds:8.3f} s {ours['megabytes']:6.0f} MB", end="  ")
    print(f"set-up {ours['setup_seconds']:.2f} s; with {passes} passes {ours['wall']:.2f} s")
    if peer:
        theirs = peer["seconds_per_iteration"]
        figures = f"{theirs:8.3f} s {peer['megabytes']:6.0f} MB  {theirs / seconds:.1f}x ours"
        print(f"{name:10} {study.peer:5} {figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(STUDIES)} (default: all)")
    parser.add_argument("--binary", type=Path, default=RELEASE_BINARY)
    parser.add_argument("--stir", type=Path, help="STIR's environment")
    parser.add_argument("--torch", type=Path, help="PyTomography's environment")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    for name in options.workloads or STUDIES:
        with tempfile.TemporaryDirectory() as folder:
            compare(name, Recon(options.binary, Path(folder)), options)


if __name__ == "__main__":
    main()
