"""`compare` with the real samplers, and its checks of input."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.model_selection import GroupKFold, KFold

import ggdbayes as gb
from ggdbayes._data.design import check_design
from ggdbayes._model.families.binomial import Binomial
from ggdbayes._model.prior import check_prior
from ggdbayes._sampler import chains
from ggdbayes._sampler.convergence import mcse_mean
from ggdbayes._study.comparison.candidates import check_models, matched_lam_prior, notes_on_priors
from ggdbayes._study.comparison.rows import MaskedRows

pytestmark = pytest.mark.arviz
AS_GIVEN = {"standardize": False, "fit_intercept": False, "progress": False}


def test_elpd_and_bayes_factors_match_quadrature(grid_model, line):
    X, y = line
    sds = {"wide": 2.0, "narrow": 0.1}
    models = {name: {"q": 2, "lam": 1 / (2 * sd**2)} for name, sd in sds.items()}
    result = gb.compare(X, np.where(y > 0, "yes", "no"), models, evidence=True, **AS_GIVEN)
    for name, row in result.table.iterrows():
        exact = grid_model(sds[name])
        assert abs(row.elpd - exact.exact_loo(X, y).sum()) < 4 * row.mcse
        evidence = special.expit(np.outer(exact.nodes, X[:, 0] * y)).prod(axis=1).mean()
        assert abs(row.log_evidence - np.log(evidence)) < 4 * row.evidence_se < 0.05
    assert result.verdict.startswith("'wide' predicts best")
    assert result.table.log_bayes_factor["wide"] == 0 > result.table.log_bayes_factor["narrow"]
    assert list(result.table.columns) == [
        *("elpd", "se", "elpd_diff", "diff_se", "diff_lower", "diff_upper", "weight", "method"),
        *("reliable", "prior", "high_k", "refits", "mcse", "r_hat", "ess", "divergences"),
        *("log_evidence", "evidence_se", "log_bayes_factor", "evidence_reliable"),
    ]
    assert max(map(len, repr(result).splitlines())) <= 100


def test_further_folds_and_priors_compile_nothing(line):
    gb.compare(*line, {"a": {"q": 2, "lam": 1}}, cv=2, **AS_GIVEN)
    before = chains._compile.cache_info().misses
    gb.compare(*line, {"a": {"q": 0.5, "lam": 3}}, cv=4, **AS_GIVEN)
    assert chains._compile.cache_info().misses == before


@pytest.mark.parametrize(("relevant", "best"), [(1, "small"), (40, "large")])
def test_a_sparse_truth_prefers_small_q_and_a_dense_one_large(relevant, best):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 40))
    y = X[:, :relevant].sum(axis=1) * 3 / np.sqrt(relevant) > rng.logistic(size=600)
    split = [(np.arange(120), np.arange(120, 600))]
    models = {"small": {"q": 0.25}, "large": {"q": 2}}
    result = gb.compare(X, y, models, cv=split, draws=300, progress=False)
    assert result.table.index[0] == best and result.table.reliable.all()
    assert "lam has a prior, matched across q" in result.notes[1]


def test_the_matched_prior_gives_the_scores_their_size_in_any_units():
    X = 7 * np.random.default_rng(0).normal(size=(60, 500))
    X[:, 0], X[50:] = 1e6, 1e6  # A covariate and held-out rows have no say.
    rows = MaskedRows(X, np.ones(60), Binomial.of(np.ones(60), np.arange(60) < 50), covariates=(0,))
    assert matched_lam_prior(rows).scale == pytest.approx(5 / 7, rel=0.02)


def test_the_learnt_prior_is_select_s_with_each_fold_s_own_covariate_columns(line):
    frame = pd.DataFrame(
        {"x": line[0][:, 0], "sex": ["f", "m", "m"] * 10, "id": np.arange(30) // 2}
    )
    design = check_design(frame, line[1], standardize=True, covariates=["sex"], groups="id")
    rows = MaskedRows.of(design, np.arange(20))
    expected = check_prior(q=None, lam=None, columns=2, covariates=[1])
    for model in check_models({"a": "learnt", "b": {}}, MaskedRows.of(design), True).values():
        assert model.target(rows).prior.difference(expected) is None
        assert list(model.target(rows).family.weights) == [0.5] * 20 + [0] * 10


def test_copies_in_a_group_add_nothing_to_a_kept_fit_or_its_evidence(grid_model, line):
    X, y = line[0][:15], line[1][:15]
    frame = pd.DataFrame({"x": np.tile(X[:, 0], 2), "patient": np.arange(30) % 15})
    options = {"groups": "patient", "positive": -1, "evidence": True, "keep_fits": True, "cv": 2}
    result = gb.compare(frame, np.tile(y, 2), {"a": {"q": 2, "lam": 1 / 8}}, **options, **AS_GIVEN)
    nodes, row, fit = grid_model(2.0).nodes, result.table.loc["a"], result.fits["a"]
    likelihood = special.expit(np.outer(nodes, X[:, 0] * -y)).prod(axis=1)
    assert abs(row.log_evidence - np.log(likelihood.mean())) < 4 * row.evidence_se < 0.05
    draws = fit["posterior"]["coef"].sel(feature="x").to_numpy()
    assert abs(draws.mean() - np.average(nodes, weights=likelihood)) < 4 * mcse_mean(draws)
    assert not hasattr(fit, "log_likelihood") and fit["posterior_predictive"]["y"].shape[2] == 30
    np.testing.assert_allclose(fit["log_prior"]["coef"], stats.norm.logpdf(draws, 0, 2), atol=1e-6)


def test_an_identifier_that_repeats_gives_the_groups(compare_candidates, grid_model, line):
    frame, model = (
        pd.DataFrame({"x": line[0][:, 0], "patient_id": np.arange(30) // 2}),
        grid_model(1),
    )
    result = compare_candidates(frame, line[1], {"a": model})
    assert result.table.method["a"] == "10-fold" and any("patient_id" in x for x in result.notes)
    assert all((rows.training[::2] == rows.training[1::2]).all() for rows, _ in model.runs)


@pytest.mark.parametrize(("lam", "warned"), [(2, True), (3, False)])
def test_equal_lam_across_q_is_pointed_out(line, lam, warned):
    specs = {"a": {"q": 0.5, "lam": 2}, "b": {"q": 1, "lam": lam}}
    notes = notes_on_priors(
        check_models(specs, MaskedRows(*line, Binomial(line[1], np.ones(30))), True), scale=1.0
    )
    assert ["Equal lam" in note for note in notes] == [True] * warned


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"models": {}}, "models must map names"),
        ({"models": [{"q": 1}]}, "models must map names"),
        ({"models": {"a": 0.5}}, "model 'a': give a dict"),
        ({"models": {"a": {"q": 0}}}, "model 'a': q must"),
        ({"models": {"a": {"q": 1, "lam": -1}}}, "model 'a': lam must"),
        ({"models": {"a": {"q": 1, "lambda": 1}}}, "'lambda' is not a setting"),
        ({"models": {"a": {"lam": 1}}}, "model 'a': give a dict"),
        ({"positive": 7}, "positive"),
        ({"y": np.ones(30)}, "one class"),
        ({"cv": 1}, "cv must be"),
        ({"cv": 2.5}, "cv must be"),
        ({"cv": 31}, "only 30 rows"),
        ({"cv": "loo"}, "cv gave no folds"),
        ({"cv": []}, "cv gave no folds"),
        ({"cv": GroupKFold(2)}, "groups"),
        ({"cv": [([0, 1], [1, 2])]}, "trains on a row that it also tests"),
        ({"cv": [([0, 1], [30])]}, "from 0 to 29"),
        ({"cv": [([], [1])]}, "from 0 to 29"),
        ({"cv": KFold(2), "groups": np.arange(30) % 3}, "splits a group"),
        ({"groups": np.arange(29)}, "one for each of 30 rows"),
        ({"groups": [None] + ["a", "b"] * 14 + ["a"]}, "missing at row 0"),
        ({"groups": np.zeros(30)}, "same group"),
        ({"chains": 1}, "chains"),
        ({"draws": 5}, "draws"),
        ({"seed": -1}, "seed"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_bad_input_is_named_in_one_line(line, change, message):
    with pytest.raises(gb.InputError, match=message) as caught:
        gb.compare(**{"X": line[0], "y": line[1]} | change)
    assert "\n" not in str(caught.value)
