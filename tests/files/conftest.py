"""Runs the `recon` command: the one that RECON names, or else the debug build."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
import pytest

DEBUG_BUILD = Path(__file__).parents[2] / "target" / "debug" / "recon"


@dataclass
class Image:
    """A NIfTI output as nibabel reads it, and what its run printed."""

    nifti: nibabel.Nifti1Image
    printed: str

    @property
    def values(self):
        """The voxels, as [z, y, x]."""
        return self.nifti.get_fdata().T

    @property
    def codes(self):
        """The qform and sform codes, which are 0 if the file claims no sides."""
        return [int(self.nifti.header[name]) for name in ("qform_code", "sform_code")]

    @property
    def in_scanner(self):
        """The centre of mass by the array's order: from the axis, and from the first slice."""
        slices, rows, columns = self.values.shape
        index = self._mean_index() - [(columns - 1) / 2, (rows - 1) / 2, 0]
        return index * self.nifti.header.get_zooms()

    @property
    def in_patient(self):
        """The centre of mass in DICOM's coordinates, whose x and y oppose NIfTI's."""
        assert all(self.codes), "the image does not claim the patient's sides"
        return nibabel.affines.apply_affine(self.nifti.affine, self._mean_index()) * [-1, -1, 1]

    def _mean_index(self):
        values = self.nifti.get_fdata()
        return np.tensordot(np.indices(values.shape), values, 3) / values.sum()


class Command:
    """The command, as a user runs it in the current folder."""

    def __init__(self, program):
        self.program = program

    def _run(self, *arguments):
        return subprocess.run(
            [self.program, *map(str, arguments)], capture_output=True, encoding="utf-8", timeout=60
        )

    def _reconstruct(self, arguments, output):
        Path(output).unlink(missing_ok=True)
        settings = ["--backend", "cpu", "--threads", 1, "--subsets", 3, "--iterations", 5]
        return self._run(*arguments, *settings, "-o", output)

    def write(self, *arguments, output):
        """Reconstructs a scan into `output`, and returns what the run printed."""
        run = self._reconstruct(arguments, output)
        assert run.returncode == 0, run.stderr
        return run.stdout + run.stderr

    def image(self, *arguments):
        printed = self.write(*arguments, output="image.nii")
        return Image(nibabel.Nifti1Image.from_bytes(Path("image.nii").read_bytes()), printed)

    def refusal(self, *arguments):
        """The message of a run that must stop, and write no image."""
        run = self._reconstruct(arguments, "image.nii")
        assert run.returncode in (1, 2), run.stdout + run.stderr
        assert not Path("image.nii").exists()
        return run.stderr

    def info(self, *arguments):
        run = self._run("info", "--json", *arguments)
        assert run.returncode == 0, run.stderr
        return json.loads(run.stdout)


@pytest.fixture(scope="session")
def command():
    path = Path(os.environ.get("RECON", DEBUG_BUILD)).absolute()
    # On Windows this also finds the name with `.exe`.
    found = shutil.which(path.name, path=path.parent)
    if found is None:
        pytest.fail(f"{path} is not there: run `cargo build`, or set RECON", pytrace=False)
    return Command(found)


@pytest.fixture
def recon(command, tmp_path, monkeypatch):
    """The command. The test runs in an empty folder of its own."""
    monkeypatch.chdir(tmp_path)
    return command
