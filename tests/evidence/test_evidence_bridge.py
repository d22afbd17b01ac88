"""The bridge between two densities, on normals whose constants are known."""

import numpy as np
import pytest

from ggdbayes._sampler.evidence.bridge import LogEvidence, optimal_bridge


def bridge(gap, rng, counts=(400, 1200)):
    """From e³·N(gap, 1) to N(0, 1), so the answer is 3."""
    at_a, at_b = gap + rng.normal(size=counts[0]), rng.normal(size=counts[1])
    return optimal_bridge(*(3 + gap * x - gap**2 / 2 for x in (at_a, at_b)))


def test_the_stated_error_is_the_real_one():
    rng, scores = np.random.default_rng(0), []
    for _ in range(200):
        found = bridge(2.0, rng)
        variance = sum(x.var() / x.size for x in (found.influence_a, found.influence_b))
        scores.append((found.log_ratio - 3) / np.sqrt(variance))
        assert not found.fault
    assert abs(np.mean(scores)) < 4 / np.sqrt(200)
    assert abs(np.std(scores) - 1) < 4 / np.sqrt(2 * 200)


def test_densities_that_do_not_overlap_are_a_fault():
    assert "draws carry" in bridge(9.0, np.random.default_rng(0)).fault


def test_draws_where_the_other_density_vanishes_count_as_misses():
    at_b = np.where(np.arange(1000) < 250, 0.0, -np.inf)
    assert optimal_bridge(np.zeros(1000), at_b).log_ratio == pytest.approx(np.log(0.25))


def test_undefined_densities_are_a_fault_and_not_a_number():
    found = optimal_bridge(np.array([0.0, np.nan]), np.zeros(2))
    assert np.isnan(found.log_ratio) and found.fault


@pytest.mark.parametrize("error", [0.6, np.nan])
def test_a_large_or_unknown_error_is_a_fault(error):
    assert "standard error" in LogEvidence.judged("bridge", -3.0, error, "").fault
