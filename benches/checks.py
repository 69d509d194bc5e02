"""What the three checks add to a default run: with them, and with each one overruled."""

import argparse
import tempfile
from pathlib import Path

from common import RELEASE_BINARY, Recon, measure
from volumes import STUDIES

OVERRULED = ["--keep-bins", "--trust-geometry"]
ROUNDS = 5


def sinogram(recon: Recon, side: int) -> list[object]:
    recon("simulate", "--phantom", "torso.png", "--size", side, "--counts", 1e7, "-o", "y.npy")
    return ["y.npy", "--arc", 180]


def compare(name: str, recon: Recon, arguments: list[object], overruled: list[str]) -> None:
    def seconds(*options: object) -> float:
        command = recon.command(*arguments, *options, "--backend", "cpu", "-o", "a.npy")
        return measure(command, recon.folder, 2)["wall"]

    # The checks come before the first iteration, so the iterations' noise can be left out.
    rounds = [
        (seconds("--iterations", 0), seconds("--iterations", 0, *overruled)) for _ in range(ROUNDS)
    ]
    added = min(checked for checked, _ in rounds) - min(trusted for _, trusted in rounds)
    whole = seconds()
    print(f"{name:10} {added:6.3f} s of {whole:6.2f} s, {added / (whole - added):.1%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=RELEASE_BINARY)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        recon = Recon(options.binary, Path(folder))
        for side in (100, 333, 713):
            compare(f"slice {side}", recon, sinogram(recon, side), OVERRULED)
        for name in ("spect-64", "spect-128"):
            compare(name, recon, STUDIES[name].prepare(recon), [*OVERRULED, "--trust-mu"])
        compare("ecat-953", recon, STUDIES["ecat-953"].prepare(recon), ["--keep-bins"])


if __name__ == "__main__":
    main()
