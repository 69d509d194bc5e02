"""Times `recon ecm` beside SciPy and statsmodels, and checks that it finds their maximum.

    python benches/models.py

Our time is the whole command, with reading the file and standard errors. A peer's is its fit alone.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.signal
import scipy.stats
from common import RELEASE_BINARY, Recon
from numpy.typing import NDArray
from statsmodels.tsa.regime_switching.markov_autoregression import MarkovAutoregression
from statsmodels.tsa.regime_switching.tests.test_markov_autoregression import rgnp

Column = NDArray[np.float64]
# Fits, and returns its maximum and its log-likelihood as a function of our parameters.
Peer = Callable[..., tuple[float, Callable[[list[float]], float]]]


def survival(rows: int, shared_limit: bool) -> dict[str, Column]:
    random = np.random.default_rng(0)
    lives = random.gamma(3, 2, rows)
    limits = np.full(rows, 8.0) if shared_limit else random.uniform(1, 16, rows)
    return {"y": np.minimum(lives, limits), "censored": (lives > limits).astype(np.float64)}


def switching(rows: int) -> dict[str, Column]:
    random = np.random.default_rng(0)
    stays = random.geometric([0.1, 0.3], (rows, 2)).ravel()
    levels = np.repeat(np.tile([-1.0, 2.0], rows), stays)[:rows]
    return {"y": levels + scipy.signal.lfilter([1], [1, -0.5], random.normal(size=rows))}


def scipy_fit(y: Column, censored: Column) -> tuple[float, Callable[[list[float]], float]]:
    def likelihood(parameters: list[float]) -> float:
        law = scipy.stats.gamma(parameters[1], scale=parameters[0])
        return float(law.logpdf(y[censored == 0]).sum() + law.logsf(y[censored == 1]).sum())

    data = scipy.stats.CensoredData.right_censored(y, censored == 1)
    shape, _, scale = scipy.stats.gamma.fit(data, floc=0)
    return likelihood([scale, shape]), likelihood


def statsmodels_fit(y: Column) -> tuple[float, Callable[[list[float]], float]]:
    model = MarkovAutoregression(y, k_regimes=2, order=1, switching_ar=False)

    def likelihood(parameters: list[float]) -> float:
        low, high, phi, variance, p11, p22 = parameters
        return float(model.loglike(np.array([p11, 1 - p22, low, high, variance, phi])))

    return float(model.fit(cov_type="none").llf), likelihood


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def run_ours(recon: Recon, model: str, columns: dict[str, Column]) -> tuple[float, Any]:
    values, header = np.column_stack(list(columns.values())), ",".join(columns)
    np.savetxt(recon.folder / "data.csv", values, "%.17g", ",", header=header, comments="")
    runs = [timed(partial(recon, "ecm", model, "data.csv")) for _ in range(5)]
    return min(runs, key=lambda run: run[0])


def compare(recon: Recon, name: str, peer: Peer, columns: dict[str, Column]) -> float:
    ours, facts = run_ours(recon, name.split()[0], columns)
    theirs, (maximum, likelihood) = timed(partial(peer, **columns))
    mismatch = likelihood(facts["estimate"]) - facts["log_likelihood"]
    lead = facts["log_likelihood"] - maximum
    print(f"{name:22} recon {ours:6.3f} s, peer {theirs:6.2f} s, {theirs / ours:5.1f}x;", end=" ")
    print(f"likelihoods differ by {mismatch:.0e}; our maximum is higher by {lead:.1e}", flush=True)
    if abs(mismatch) > 1e-6 or lead < -1e-6:
        raise SystemExit("the fits disagree")
    return ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--binary", type=Path, default=RELEASE_BINARY)
    warnings.simplefilter("ignore")
    cases: list[tuple[str, Peer, Callable[[int], dict[str, Column]]]] = [
        ("gamma (one limit)", scipy_fit, partial(survival, shared_limit=True)),
        ("gamma (own limits)", scipy_fit, partial(survival, shared_limit=False)),
        ("hmm", statsmodels_fit, switching),
    ]
    with tempfile.TemporaryDirectory() as folder:
        recon = Recon(parser.parse_args().binary, Path(folder))
        compare(recon, "hmm (US GNP)", statsmodels_fit, {"y": np.array(rgnp)})
        for name, peer, simulate in cases:
            seconds = compare(recon, name, peer, simulate(100_000))
            longer, _ = run_ours(recon, name.split()[0], simulate(1_000_000))
            print(f"{'':22} a million rows take {longer:.3f} s, {longer / seconds:.1f}x as long")


if __name__ == "__main__":
    main()
