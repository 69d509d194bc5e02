"""Draws `docs/algorithms.png`, and times an iteration of each algorithm against ML-EM's.

python benches/algorithms.py
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from common import RELEASE_BINARY, Recon

PRIOR = "--prior relative-difference --beta 3"
GROUPS = {
    "log-likelihood": {
        "ML-EM": "--iterations 1000",
        "OSEM, 8 subsets": "--subsets 8 --iterations 500",
        "conjugate": "--algorithm conjugate --iterations 600",
    },
    "penalised log-likelihood": {
        "penalised EM": f"{PRIOR} --iterations 1000",
        "SVRG, 8 subsets": f"{PRIOR} --subsets 8 --iterations 150",
        "conjugate": f"{PRIOR} --algorithm conjugate --iterations 200",
    },
}
IMAGES = {
    "FBP, Hann": "--algorithm fbp --filter hann",
    "ML-EM, 50": "",
    "OSEM, 6 × 8, smoothed": "--subsets 8 --smooth 2.5",
    "conjugate, 50": "--algorithm conjugate",
    "conjugate, 50, prior": f"--algorithm conjugate {PRIOR}",
    "SVRG, 12 × 8, prior": f"--subsets 8 {PRIOR}",
}


def draw(recon: Recon, output: Path) -> None:
    scan = ["scan.npy", "--arc", "180", "--backend", "cpu", "-o", "image.npy"]
    recon("simulate", "--phantom", "torso.png", "--counts", "3e6", "-o", "scan.npy")
    mosaic: Any = [[name for name in GROUPS for _ in range(3)], list(IMAGES)]
    figure, axes = plt.subplot_mosaic(mosaic, figsize=(13, 6.2), height_ratios=[3, 2])

    def seconds(options: str) -> float:
        """Without the monitor, which would slow a run with subsets."""
        brief = [*options.split()[:-1], "40"]
        return min(float(recon(*scan, *brief)["seconds_per_iteration"]) for _ in range(7))

    for title, runs in GROUPS.items():
        courses = {}
        for name, options in runs.items():
            recon(*scan, *options.split(), "--history", "history.json")
            rows = json.loads((recon.folder / "history.json").read_text())
            courses[name] = np.array([row.get("objective", row["log_likelihood"]) for row in rows])
        best = max(course.max() for course in courses.values())
        for name, course in courses.items():
            each, plain = seconds(runs[name]), seconds("--iterations 40")
            print(f"{title}, {name}: {each * 1e3:.2f} ms, {each / plain:.2f} of ML-EM's")
            axes[title].loglog(each * np.arange(1, len(course)), best - course[1:], label=name)
        axes[title].set(title=f"Shortfall in the {title}", xlabel="seconds", ylim=(0.1, None))
        axes[title].legend()

    high = None
    for title, options in reversed(IMAGES.items()):
        recon(*scan, *options.split())
        image = np.load(recon.folder / "image.npy")
        high = high or image.max()
        axes[title].imshow(image, cmap="inferno", vmin=0, vmax=high)
        axes[title].set(title=title, xticks=[], yticks=[])
    figure.tight_layout()
    figure.savefig(output, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--binary", type=Path, default=RELEASE_BINARY)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(__file__).resolve().parents[1] / "docs" / "algorithms.png"
        draw(Recon(parser.parse_args().binary, Path(folder)), output)


if __name__ == "__main__":
    main()
