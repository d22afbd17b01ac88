"""The same data and seed give the release's numbers."""

import pytest

from . import observe
from .common import METHODS, expected

RECORDED = expected("numbers")
# Counts of errors fix the first two. The others end an optimisation, which rounding can steer: the
# release's own "tight" bound differs by 0.003 between two processors.
TOLERANCES = {"occam": 1e-6, "holdout": 1e-6, "paper": 1e-3, "tight": 1e-2}


@pytest.mark.parametrize(("name", "method", "seed"), observe.BOUND_CASES)
def test_certify_gives_the_released_bound(name, method, seed):
    found = observe.claim(observe.certificate(name, method, seed))
    released = RECORDED["certify"][f"{name} {method} {seed}"]
    assert found == pytest.approx(released, abs=TOLERANCES[method])


def test_analyze_chooses_the_released_lam_and_fit():
    fit, released = observe.analysis().map, RECORDED["analyze"]
    assert (fit.lam, fit.objective) == pytest.approx((released["lam"], released["objective"]), 1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_analyze_gives_the_released_bound(method):
    found = observe.claim(observe.analysis().certificates[method])
    assert found == pytest.approx(RECORDED["analyze"][method], abs=TOLERANCES[method])


def test_the_building_blocks_give_the_released_values():
    found = observe.building_blocks()
    for name, released in RECORDED["building blocks"].items():
        assert found[name] == pytest.approx(released, rel=1e-4, abs=1e-6), name


def test_sampled_results_agree_with_the_release_within_monte_carlo_error():
    found, released = observe.results(), RECORDED["sampled"]
    spread = 5 * 2**0.5  # Five standard errors of the difference between two such runs.
    evidence, posterior, table = found["Evidence"], found["Posterior"], found["Comparison"].table
    assert abs(evidence.value - released["log_evidence"]) < spread * evidence.standard_error
    gaps = abs(posterior.coef.mean(axis=(0, 1)) - released["posterior mean"])
    assert (gaps < spread * posterior.diagnostics.mcse_mean[:4]).all()
    for name, elpd in released["elpd"].items():
        assert abs(table.loc[name, "elpd"] - elpd) < spread * table.loc[name, "mcse"]
