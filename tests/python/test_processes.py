"""Results and projectors travel between processes, and do what the caller sees."""

import multiprocessing
import pickle
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
import recon_tomo

SCANS = Path(__file__).resolve().parents[1] / "fixtures/scans"
SINOGRAM = np.load(SCANS / "parallel/sinogram.npy")


def total(iterations):
    return recon_tomo.reconstruct(SINOGRAM, arc=180, iterations=iterations).image.sum()


@pytest.mark.parametrize(
    ("answer", "iterations"),
    [(True, 1), (np.True_, 1), (None, 4), (3.5, 4), ("saved", 4), (np.ones(3), 4)],
)
def test_only_true_stops_a_run(answer, iterations):
    result = recon_tomo.reconstruct(SINOGRAM, arc=180, iterations=4, callback=lambda *_: answer)
    assert result.iterations == iterations


def test_a_pickled_result_saves_the_image_as_it_was_edited(tmp_path):
    result = recon_tomo.reconstruct(SCANS / "spect-dicom/scan.dcm", iterations=1)
    result.save(tmp_path / "before.nii")
    copy = pickle.loads(pickle.dumps(result))
    copy.image[...] *= 3
    copy.save(tmp_path / "after.nii")
    before, after = (nibabel.load(tmp_path / f"{name}.nii") for name in ("before", "after"))
    np.testing.assert_array_equal(after.affine, before.affine)
    np.testing.assert_allclose(after.get_fdata(), 3 * before.get_fdata(), rtol=1e-6)


def test_a_pickled_projector_projects_alike():
    projector = recon_tomo.Projector(SINOGRAM, arc=180)
    image = np.random.default_rng(0).random(projector.image_shape)
    copy = pickle.loads(pickle.dumps(projector))
    np.testing.assert_array_equal(copy.forward(image), projector.forward(image))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_reconstructs_after_its_parent_has():
    expected = total(3)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(total, [3]).get(timeout=120) == expected
