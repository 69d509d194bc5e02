"""The package gives what the command gives."""

import _thread
import json
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import recon_tomo
import scipy.io
from recon_tomo import _options

ROOT = Path(__file__).resolve().parents[2]
SCANS, MATHS = ROOT / "tests/fixtures/scans", ROOT / "tests/fixtures/maths"
SINOGRAM = np.load(SCANS / "parallel/sinogram.npy")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*arguments):
    return subprocess.check_output(
        [sys.executable, "-m", "recon_tomo", *map(str, arguments)], text=True
    )


def commands_image(*arguments):
    command(*arguments, "--iterations", 5, "-o", "image.npy")
    return np.load("image.npy")


def test_images_equal_the_commands():
    spect, pet, matrix = SCANS / "spect", SCANS / "pet", MATHS / "tomo_P.mtx"
    mu = np.fromfile(spect / "mu.v", "f4").reshape(20, 48, 48)
    counts = np.loadtxt(MATHS / "tomo_Y.csv", skiprows=1)
    for scan, options, arguments in [
        (
            SINOGRAM,
            {"angles": np.arange(0, 180, 2)},
            [SCANS / "parallel/sinogram.npy", "--arc=180"],
        ),
        (
            counts,
            {"matrix": scipy.io.mmread(matrix), "size": (3, 3)},
            [MATHS / "tomo_Y.csv", "--matrix", matrix, "--size=3x3"],
        ),
        (
            spect / "scan.hs",
            {"mu": mu, "psf_sigma": (2, 0.03)},
            [spect / "scan.hs", "--mu", spect / "mu.hv", "--psf-sigma=2,0.03"],
        ),
        (
            pet / "scan.hs",
            {"factors": pet / "factors.hs", "subsets": 3},
            [pet / "scan.hs", "--factors", pet / "factors.hs", "--subsets=3"],
        ),
    ]:
        image = recon_tomo.reconstruct(scan, iterations=5, **options).image
        np.testing.assert_array_equal(image, commands_image(*arguments), strict=True)


@pytest.mark.parametrize("name", ["reconstruct", "simulate", "verify", "ecm", "info"])
def test_every_option_is_in_both(name):
    usage = command(*[name][name == "reconstruct" :], "--help")
    flags = set(re.findall(r"^ {2,6}(?:-\w, )?--([\w-]+)", usage, re.MULTILINE)) - {
        "help",
        "version",
        "json",
    }
    ours = {
        *getattr(_options, f"{name.title()}Options").__annotations__,
        *["phantom"][name != "simulate" :],
    }
    assert ours == {flag.replace("-", "_") for flag in flags}


def test_any_real_array_is_taken_and_left_alone():
    counts = np.round(SINOGRAM)
    expected = recon_tomo.reconstruct(counts, arc=180, iterations=2).image
    strided = np.repeat(counts[::-1], 2, axis=1)[::-1, ::2]
    for scan in counts.astype(">u2"), np.asfortranarray(counts, "f8"), strided, counts.tolist():
        np.testing.assert_array_equal(
            recon_tomo.reconstruct(scan, arc=180, iterations=2).image, expected
        )
        np.testing.assert_array_equal(scan, counts)
    assert not list(Path().iterdir())


def test_a_result_has_a_history_a_file_and_a_picture():
    result = recon_tomo.reconstruct(phantom="rods.png", size=33, iterations=7)
    assert len(result.history["error"]) == 8 and np.isnan(result.history["step"][0])
    assert result.history["log_likelihood"][-1] == result.log_likelihood
    assert result._repr_png_().startswith(b"\x89PNG") and not list(Path().iterdir())
    result.save("a.npy")
    np.testing.assert_array_equal(np.load("a.npy"), result.image)
    with pytest.raises(ValueError, match="input"):
        recon_tomo.reconstruct("a.npy", arc=180, centre=16, layout="views-first").save("a.npy")


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_a_callback_sees_each_iterate_and_can_stop(backend):
    if backend == "gpu" and not recon_tomo.devices().adapters:
        pytest.skip("there is no GPU adapter")
    seen = []
    result = recon_tomo.reconstruct(
        SINOGRAM[::9, 40:56],
        arc=180,
        centre=7.5,
        backend=backend,
        callback=lambda *both: seen.append(both) or len(seen) == 6,
    )
    assert [number for number, _ in seen] == [1, 2, 3, 4, 5, 6] and result.stop == "interrupted"
    np.testing.assert_array_equal(seen[-1][1].astype("f4"), result.image)
    with pytest.raises(ZeroDivisionError):
        recon_tomo.reconstruct(SINOGRAM, arc=180, callback=lambda *_: 1 / 0)


def test_another_thread_runs_meanwhile_and_can_interrupt():
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        recon_tomo.reconstruct(SINOGRAM, arc=180, iterations=10**9)


def test_errors_have_the_commands_words():
    for kind, words, scan, options in [
        (ValueError, "--arc 180", SINOGRAM, {}),
        (ValueError, "not finite", SINOGRAM * np.nan, {"arc": 180}),
        (ValueError, "real numbers", SINOGRAM * 1j, {"arc": 180}),
        (ValueError, "--arcs", SINOGRAM, {"arcs": 180}),
        (ValueError, "<factors>: its shape", SINOGRAM, {"arc": 180, "factors": np.ones((3, 3))}),
        (OSError, "absent.npy", "absent.npy", {"arc": 180}),
        (MemoryError, "memory", None, {"phantom": "shepp.png", "size": 30_000, "views": 50_000}),
    ]:
        with pytest.raises(kind, match=words):
            recon_tomo.reconstruct(scan, **options)


def test_projectors():
    random = np.random.default_rng(0)
    for scan, options in [
        ((13, 9), {"arc": 200}),
        ((9, 3, 13), {"arc": 180, "layout": "skimage"}),
        ((5, 2), {"matrix": random.random((5, 4))}),
        (SCANS / "pet/scan.hs", {}),
    ]:
        projector = recon_tomo.Projector(scan, precision="f64", **options)
        image, data = random.random(projector.image_shape), random.random(projector.data_shape)
        assert np.vdot(projector.forward(image), data) == pytest.approx(
            np.vdot(image, projector.back(data)), rel=1e-12
        )
    projector = recon_tomo.Projector(SINOGRAM.shape, arc=180)
    np.testing.assert_allclose(
        projector.to_scipy().T @ SINOGRAM.ravel(), projector.rmatvec(SINOGRAM.ravel()), rtol=1e-5
    )
    for scan in SINOGRAM, 2 * SINOGRAM[::-1]:
        np.testing.assert_array_equal(
            projector.reconstruct(scan).image, recon_tomo.reconstruct(scan, arc=180).image
        )


def test_the_other_commands():
    frame = pd.read_csv(MATHS / "regression.csv")
    expected = json.loads(command("ecm", "regression", MATHS / "regression.csv", "--json"))
    assert recon_tomo.ecm("regression", frame).estimate == expected["estimate"]
    lives = {"time": [1.234, 2.5, 0.7, 4.0, 3.1], "died": [True, True, True, False, True]}
    fit = recon_tomo.ecm("gamma", lives, response="time", event="died", start=(1, 1))
    assert (fit.observed, fit.unobserved, fit.history["beta (scale)"][0]) == (
        4,
        1,
        pytest.approx(1),
    )
    assert recon_tomo.verify(size=5, counts=1e5).passed
    assert recon_tomo.info(SCANS / "spect/scan.hs").shape == [60, 20, 48]
    command("simulate", "--phantom", "torso.png", "--size", 20, "-o", "y.npy")
    np.testing.assert_array_equal(recon_tomo.simulate("torso.png", size=20), np.load("y.npy"))


@pytest.mark.parametrize(
    "example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem
)
def test_examples_run(example):
    assert subprocess.check_output([sys.executable, example])
