"""Stacks on Dask."""

import os
import signal
import time

import dask.array
import numpy as np
import pytest
import recon_tomo
from distributed import Client, LocalCluster, futures_of

OPTIONS = {"arc": 180, "iterations": 3}


def test_chunks_give_the_whole_stacks_images():
    scan, factors = np.random.default_rng(0).uniform(1, 2, (2, 12, 11, 15))
    options = {**OPTIONS, "factors": factors, "size": (9, 13), "subsets": 2}
    images = recon_tomo.reconstruct_stack(dask.array.from_array(scan, chunks=(5, 4, 8)), **options)
    assert (images.shape, images.dtype) == ((11, 9, 13), np.float32)
    np.testing.assert_allclose(images, recon_tomo.reconstruct(scan, **options).image, rtol=1e-5)
    with pytest.raises(ValueError, match="conjugate"):
        recon_tomo.reconstruct_stack(scan, algorithm="conjugate", **OPTIONS)


def test_a_stack_larger_than_the_workers_survives_losing_one(tmp_path):
    # 1.3 GB of sinograms, for two workers of 400 MB each. They repeat, so their files are small.
    pattern = np.random.default_rng(0).poisson(9.0, (512, 5, 64)).astype(np.float64)
    block = dask.array.from_array(np.tile(pattern, (1, 8, 1)), chunks=-1)
    dask.array.concatenate([block] * 125, axis=1).to_zarr(tmp_path / "scan.zarr")
    options = {**OPTIONS, "size": 16, "pixel_size": 4}
    images = recon_tomo.reconstruct_stack(dask.array.from_zarr(tmp_path / "scan.zarr"), **options)

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="400MB",
        dashboard_address=None,
        host="127.0.0.1",
    )
    with cluster, Client(cluster) as client:
        victim = next(iter(client.run(os.getpid).values()))
        stored = client.persist(images.to_zarr(tmp_path / "images.zarr", compute=False))
        while len(list((tmp_path / "images.zarr").glob("c/*"))) < 10:
            assert not any(future.status == "error" for future in futures_of(stored))
            time.sleep(0.01)
        os.kill(victim, signal.SIGTERM)
        assert len(list((tmp_path / "images.zarr").glob("c/*"))) < 125
        client.gather(futures_of(stored))

    expected = np.tile(recon_tomo.reconstruct(pattern, **options).image, (1000, 1, 1))
    np.testing.assert_allclose(
        dask.array.from_zarr(tmp_path / "images.zarr").compute(scheduler="sync"),
        expected,
        rtol=1e-5,
    )
