import json
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import optimize, sparse, special

import ggdbayes as gb
from ggdbayes._data.design import check_design
from ggdbayes._model.prior import check_prior
from ggdbayes._model.typical_norm import log_typical_norm
from ggdbayes._sampler.reported import is_learnt
from ggdbayes._study.selection.api import summarize
from ggdbayes.plots import _selection as plots

ALONE = "<b>$x_1$</b>"


def words(result):
    return " ".join(repr(result).split())


def test_probabilities_are_the_shares_of_draws_that_use_each_feature(selection):
    table, used = selection.table, (np.abs(selection.posterior.coef) > 0.1).mean(axis=(0, 1))
    assert list(table.index[:4]) == [ALONE, "g1", "g2", "g3"]
    np.testing.assert_allclose(table["probability"], np.sort(used[:12])[::-1], atol=1e-4)
    assert selection.features == [ALONE] and selection.reliable


def test_directions_name_the_class_and_intervals_are_quantiles(selection):
    table = selection.table
    assert list(table["favours"][:4]) == ["healthy", "cancer", "cancer", "healthy"]
    ends = np.quantile(selection.posterior.coef[..., 0], [0.05, 0.95])
    np.testing.assert_allclose(table.loc[ALONE, ["lower", "upper"]].astype(float), ends)
    assert "log odds of 'cancer' per standard deviation" in words(selection)


def test_the_expected_false_entries_add_up_what_the_listed_features_lack(selection):
    loose = summarize(selection.posterior, 0.25)
    assert loose.features == [ALONE, "g1", "g2"] and not loose.sets
    unused = np.abs(selection.posterior.coef[..., :3]) < 0.1
    assert loose.expected_false == pytest.approx(unused.sum(axis=-1).mean(), abs=1e-4)


def test_covariates_are_shown_apart_and_never_listed(selection):
    assert list(selection.covariates.index) == ["age", "site=south"]
    assert selection.covariates.loc["age", "probability"] > 0.99
    assert len(selection.table) == 12 and "age" not in selection.signature(5).features
    assert "Covariates, which are in every model" in words(selection)


def test_a_text_covariate_is_shown_as_a_difference_of_levels(selection):
    coef, rng = selection.posterior.coef.copy(), np.random.default_rng(0)
    coef[..., 13:] = rng.normal(0, 4, (4, 200, 1))  # What the intercept could absorb.
    coef[..., 14] += rng.normal(1, 0.1, (4, 200))
    south = replace(selection, posterior=replace(selection.posterior, coef=coef)).covariates.iloc[1]
    assert list(south[["probability", "favours", "against"]]) == [1, "cancer", "site=north"]
    ends = south[["lower", "upper"]].astype(float)
    np.testing.assert_allclose(ends, [1 - 0.1645, 1 + 0.1645], atol=0.03)  # 4 standard errors.


def test_the_levels_of_a_text_feature_are_named_as_one_column(study, posterior_of):
    X, rng = study[0][["g4", "site"]], np.random.default_rng(0)
    y = np.where(X["site"] == "south", 2, -2) > rng.logistic(size=120)
    level = rng.integers(1, 3, size=(2, 50, 1))
    coef = np.where(np.arange(3) == level, [0, -2, 2], 1e-6)
    found = summarize(posterior_of(check_design(X, y, standardize=True), coef), 0.9)
    assert "the column 'site' matters" in words(found) and found.covariates.empty


def test_correlated_features_form_a_set_whatever_their_signs(selection, design):
    assert selection.sets == [["g1", "g2", "g3"]]
    assert selection.set_table.loc[1, "probability"] > 0.999
    assert list(selection.table["set"].dropna().index) == ["g1", "g2", "g3"]
    fixed = np.column_stack([np.ones(120), design.X[:, 12:]])
    left = design.X[:, 1:4] - fixed @ np.linalg.lstsq(fixed, design.X[:, 1:4])[0]
    least = np.abs(np.corrcoef(left.T)).min()
    assert selection.set_table.loc[1, "least_correlation"] == pytest.approx(least)
    assert summarize(selection.posterior, 0.7).sets == [["g1", "g2"]]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_many_copies_form_one_set_and_unrelated_rivals_none(posterior_of, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 62))
    X[:, :60] = X[:, :1]
    y = 2 * X[:, [0, 60, 61]].sum(axis=1) > rng.logistic(size=200)
    coef = rng.normal(0, 1e-6, (2, 100, 62))
    for columns in (rng.integers(60, size=(2, 100, 1)), rng.integers(60, 62, size=(2, 100, 1))):
        np.put_along_axis(coef, columns, 2.0, axis=-1)
    found = summarize(posterior_of(check_design(form(X), y, standardize=False), coef), 0.9)
    assert found.sets == [[f"x{j}" for j in range(60)]] and not found.features
    np.testing.assert_allclose(found.table.loc[found.sets[0], "probability"], 1 / 60, atol=1e-4)


def test_chains_that_stay_with_different_features_are_unreliable_everywhere(stuck):
    assert not stuck.reliable and not stuck.to_frame()["reliable"].any()
    assert words(stuck).startswith("NOT RELIABLE")
    for text in (
        words(stuck),
        stuck._repr_html_(),
        words(stuck.signature()),
        words(stuck.posterior),
    ):
        assert "the chains stay with different features" in text
    by_chain = stuck.diagnostics.probabilities.loc["g1"].drop("mcse")
    np.testing.assert_allclose(by_chain, [1, 1, 0, 0], atol=1e-4)


def test_slow_switching_is_caught_even_where_whole_chains_agree(design, weights_with, posterior_of):
    slow = posterior_of(design, weights_with(np.repeat([1, 2], 100)))
    assert "has a Monte Carlo error" in slow.diagnostics.verdict


@pytest.mark.parametrize(("site", "named"), [("q", "for q"), ("lam", "for the scale")])
def test_a_chain_with_its_own_q_or_scale_fails(selection, site, named):
    values = getattr(selection.posterior, site) * np.array([[1], [1], [1], [1.3]])
    changes = {site: values}
    if site == "q":  # The scale stays as it was.
        norms = log_typical_norm
        q, lam = selection.posterior.q, selection.posterior.lam
        changes["lam"] = np.exp(values * (norms(values, 12) - norms(q, 12) + np.log(lam) / q))
    assert named in replace(selection.posterior, **changes).diagnostics.verdict


def test_a_stuck_weight_that_is_too_small_to_matter_fails_only_under_a_given_prior(selection):
    coef = selection.posterior.coef.copy()
    coef[..., 7] = 1e-9 * np.arange(4)[:, None] + 1e-6 * coef[..., 7]
    learnt = replace(selection.posterior, coef=coef)
    assert learnt.diagnostics.ok and learnt.to_frame()["run_ok"].all()
    given = replace(learnt, q=0.5, lam=1.0, prior=check_prior(q=0.5, lam=1.0))
    assert given.diagnostics.names[given.diagnostics.r_hat.argmax()] == "g7"
    assert not given.diagnostics.ok


@pytest.mark.parametrize(("q", "lam"), [(None, None), (0.1, None), (None, 2.0), (0.5, 2.0)])
def test_a_prior_is_learnt_if_either_part_is_left_out(q, lam):
    assert is_learnt(check_prior(q=q, lam=lam, columns=40), 40) == (None in (q, lam))


def test_no_feature_standing_out_is_an_answer(spread, selection):
    assert not spread.features and not spread.sets and spread.expected_false == 0
    assert (spread.sparsity, selection.sparsity) == ("spread out", "sparse")
    assert "No single feature stands out" in words(spread) and "no signal" in words(spread)
    q = np.where(np.arange(200) % 2, spread.posterior.q, 0.05)
    assert replace(spread, posterior=replace(spread.posterior, q=q)).sparsity == "undecided"


def test_a_posterior_that_is_still_its_dense_prior_says_so(spread, selection):
    still = replace(spread.posterior, q=1.0, lam=70.0, prior=check_prior(q=1.0, lam=70.0))
    assert "barely moved" in words(still) and "select learns" in still.caveat
    assert "barely moved" in words(spread)
    moved = replace(still, coef=still.coef + 0.02)
    unsure = replace(spread.posterior, q=np.where(np.arange(200) % 3, spread.posterior.q, 0.03))
    assert moved.caveat == unsure.caveat == selection.posterior.caveat == ""


def test_draws_that_separate_the_classes_bring_a_caveat_on_sizes(selection, posterior_of):
    X = np.random.default_rng(0).normal(size=(30, 2)) + np.outer(np.tile([-4, 4], 15), [1, 0])
    coef = np.where(np.arange(40)[:, None] < 30, [20.0, 0.0], [0.0, 1.0]) * np.ones((2, 1, 1))
    found = summarize(posterior_of(check_design(X, X[:, 0] > 0, standardize=False), coef), 0.9)
    assert "75% of the draws get every row right" in words(found)
    assert "every row right" not in words(selection)


def test_predictions_average_the_draws_on_raw_rows(selection, study, design):
    X, posterior = study[0][:9], selection.posterior
    chances = special.expit(posterior.coef @ design.X[:9].T + posterior.intercept[..., None])
    shuffled = X[X.columns[::-1]]
    cancer = selection.predict_proba(shuffled)[:, 0]  # The first in sort order.
    np.testing.assert_allclose(cancer, chances.mean(axis=(0, 1)))
    assert list(selection.predict(X)) == list(np.where(cancer > 0.5, "cancer", "healthy"))
    ends = np.quantile(chances, [0.1, 0.9], axis=(0, 1)).T
    np.testing.assert_allclose(selection.predict_interval(X, 0.8), ends)


def test_the_signature_is_the_logistic_fit_to_the_posterior_s_predictions(selection, study, design):
    small, targets = selection.signature(), selection.predict_proba(study[0])[:, 0]
    assert sorted(small.features) == [ALONE, "g1"]
    used = design.X[:, [0, 1, 12, 13, 14]]  # The two levels of site add up to an intercept.
    peer = optimize.root(lambda w: used.T @ (special.expit(used @ w) - targets), np.zeros(5))
    fitted = special.expit(used @ peer.x)
    np.testing.assert_allclose(small.predict_proba(study[0])[:, 0], fitted, atol=1e-4)
    divergence = special.rel_entr([targets, 1 - targets], [fitted, 1 - fitted]).sum(axis=0).mean()
    assert small.path.loc[2, "divergence"] == pytest.approx(divergence, abs=1e-6)
    assert small.path.loc[2, "training_error"] == np.mean(small.predict(study[0]) != study[1])
    assert (small.path["gain"] > -1e-6).all()
    assert "no estimate of its error on new ones" in words(small)


@pytest.mark.parametrize("size", [-1, 1.5, 13])
def test_a_signature_of_impossible_size_is_refused(selection, size):
    with pytest.raises(gb.InputError, match="size"):
        selection.signature(size)


def test_repeating_a_subject_s_rows_changes_nothing_once_they_are_grouped(posterior_of, spread):
    design, coef = spread.posterior.design, spread.posterior.coef[:, :20]
    rows = np.repeat(np.arange(20), np.arange(20) % 3 + 1)
    once, grouped, ungrouped = (
        summarize(posterior_of(check_design(*data, standardize=False, groups=groups), coef), 0.9)
        for data, groups in [((design.X, design.signs), None)]
        + [((design.X[rows], design.signs[rows]), g) for g in (rows, None)]
    )
    np.testing.assert_allclose(grouped.findings.mean_signs, once.findings.mean_signs, atol=1e-4)
    np.testing.assert_allclose(grouped.signature(3).coef, once.signature(3).coef, atol=1e-6)
    assert np.abs(ungrouped.findings.mean_signs - once.findings.mean_signs).max() > 0.02
    assert "in 20 groups, each group counting once" in words(grouped)


def test_output_is_plain_json_and_escaped_html(selection, spread):
    for result in (selection, spread):
        content = result.to_dict()
        assert json.loads(json.dumps(content, allow_nan=False)) == content
        assert content["features"] == result.features and len(content["table"]) == len(result.table)
    for html in (selection._repr_html_(), selection.signature()._repr_html_()):
        assert "<b>" not in html and "&lt;b&gt;" in html


def test_the_plots_draw_the_result_s_numbers(selection, stuck):
    figure, (bars, density, path, failed) = plt.subplots(4)
    plots.selection(selection, top=5, ax=bars)
    lengths = [bar.get_width() for bar in sorted(bars.patches, key=lambda bar: bar.get_y())]
    chances = selection.table["probability"]
    np.testing.assert_allclose(lengths, [1, 1, *chances[["g1", "g2", "g3"]]], atol=1e-4)
    assert [label.get_text() for label in bars.get_yticklabels()][:2] == [
        ALONE,
        "set 1: 3 features",
    ]
    assert not bars.get_yticklabels()[0].get_parse_math()
    heights, edges, _ = plots.sparsity_posterior(selection, ax=density).patches[0].get_data()
    assert heights @ np.diff(np.log(edges)) == pytest.approx(1)
    assert 0.04 < edges[heights.argmax()] < 0.06
    drawn = plots.signature(selection, ax=path).lines[1].get_xdata()
    np.testing.assert_allclose(drawn, selection.signature().path["explained"][:3])
    assert "FAILED" in plots.selection(stuck, ax=failed).get_xlabel()
    plt.close(figure)
    with pytest.raises(gb.InputError, match="must be a Selection"):
        plots.selection(selection.posterior)
