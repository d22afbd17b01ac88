"""Differences, stacking weights and verdicts, from given rows."""

import numpy as np
import pandas as pd
import pytest

from ggdbayes._sampler.evidence.bridge import LogEvidence
from ggdbayes._study.comparison import ranking
from ggdbayes._study.comparison.result import PARTS, Comparison

ROWS = np.arange(100)


def judged(faults=(), **gaps):
    """Each model is a common elpd plus its own gap on each row."""
    common = -np.random.default_rng(0).exponential(size=100)
    pointwise = pd.DataFrame({name: common + np.resize(gap, 100) for name, gap in gaps.items()})
    table = ranking.rank(pointwise, [name for name in gaps if name not in faults], ROWS)
    return table, ranking.verdict(table, dict.fromkeys(faults, "it failed"))


def test_differences_are_paired_and_never_positive():
    table, verdict = judged(worse=[-0.1, -0.3], best=0)
    assert list(table.index) == ["best", "worse"]
    se = np.sqrt(100) * np.std([-0.1, -0.3] * 50, ddof=1)
    found = table.loc["worse", ["elpd_diff", "diff_se", "diff_lower", "diff_upper"]]
    assert list(found) == pytest.approx([-20, se, -20 - 2 * se, -20 + 2 * se])
    assert verdict.startswith("'best' predicts best, ahead of 'worse' by an elpd of 20.0 ± 1.0.")


@pytest.mark.parametrize("gap", [0, -0.03, [1, -1.2]], ids=["same", "small", "noisy"])
def test_small_or_noisy_differences_are_not_called(gap):
    _, verdict = judged(a=0, b=gap, c=-1)
    assert verdict.startswith("The data cannot tell these apart: 'a', 'b' (")
    assert "'a' does predict better than 'c'." in verdict
    assert verdict.endswith("at least 4 nats and more than 2 standard errors.")


def test_nothing_is_ranked_without_two_reliable_models():
    table, verdict = judged(faults="ab", a=0, b=-1)
    assert verdict.startswith("No model can be ranked") and table.weight.isna().all()
    assert "no other model to rank" in judged(faults="a", a=0, b=-1)[1]


def test_stacking_gives_each_expert_its_share_of_the_rows():
    pointwise = np.full((100, 3), -1000.0)
    pointwise[:70, 0] = pointwise[70:, 1] = -1
    assert ranking.stacking_weights(pointwise) == pytest.approx([0.7, 0.3, 0], abs=1e-5)
    assert ranking.stacking_weights(pointwise[:, [0, 0]]) == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("seed", range(5))
def test_stacking_weights_satisfy_the_conditions_for_a_maximum(seed):
    density = np.random.default_rng(seed).beta([1, 2, 4, 1], [1, 2, 4, 3], size=(50, 4))
    weights = ranking.stacking_weights(np.log(density))
    slopes = (density / (density @ weights)[:, None]).mean(axis=0)
    assert weights.sum() == pytest.approx(1) and weights.min() >= 0 and slopes.max() < 1 + 1e-5


def test_bayes_factors_ignore_an_evidence_that_cannot_be_trusted():
    values = {"a": (-10.0, ""), "b": (-12.5, ""), "c": (-1.0, "it failed")}
    estimates = {name: LogEvidence("bridge", v, 0.1, fault) for name, (v, fault) in values.items()}
    found = ranking.bayes_factors(estimates).log_bayes_factor
    np.testing.assert_array_equal(found, [0, -2.5, np.nan])


def test_names_stay_text_in_a_notebook_and_a_terminal():
    name = "<b>\x1b[2J"
    table = pd.DataFrame(0.0, index=[name], columns=[*PARTS[0], *PARTS[1]])
    result = Comparison(table, name, (name,), pd.DataFrame(), None)
    assert "<b>" not in result._repr_html_() and "\x1b" not in repr(result)
