import json
from dataclasses import replace

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpyro.infer.util import log_density
from scipy import sparse

import ggdbayes as gb

pytestmark = pytest.mark.arviz


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(3, 2, size=(120, 4)), columns=["$a_{$", "_b", "c", "d"])
    return X, np.where(X["$a_{$"] - X["_b"] + rng.logistic(size=120) / 2 > 0, "yes", "no")


@pytest.fixture(scope="module")
def result(data):
    return gb.analyze(*data)


@pytest.mark.parametrize("q", [0.3, 1.0])
def test_the_map_objective_is_the_models_negative_log_density(wdbc, q):
    X, y = wdbc
    gaps = []
    for lam_fitted in (1, 4, 30):
        fit = gb.fit_map(X, y, q=q, lam=lam_fitted)
        site = {"coef": fit.coef, "intercept": fit.intercept}
        with jax.enable_x64(True):
            total, trace = log_density(gb.logistic_model, (X, y), {"q": q, "lam": lam_fitted}, site)
            total = float(total - trace["intercept"]["fn"].log_prob(fit.intercept))
            normaliser = 30 * float(gb.GGD(q=q, lam=lam_fitted).log_prob(0.0))
        gaps.append(total - normaliser + fit.objective)
    np.testing.assert_allclose(gaps, 0, atol=1e-9)


def test_the_main_job_fits_samples_checks_and_certifies(result, data):
    X, y = data
    assert result.map.coef[0] > 0 > result.map.coef[1] and result.posterior.diagnostics.ok
    assert result.posterior.feature_names == result.map.feature_names == tuple(X.columns)
    assert {"tuned", "fitted", "draws"} <= set(result.checks.table["Q"])
    assert list(result.certificates) == ["paper", "tight", "occam", "holdout"]
    assert all(gb.verify(c, X, y) for c in result.certificates.values())
    assert (result.posterior.predict(result.transform(X)) != y).mean() < 0.2


def test_the_selection_answers_which_features_matter_and_predicts(result, data):
    assert set(result.selection.features) == {"$a_{$", "_b"}
    assert np.array_equal(result.predict_proba(data[0]), result.selection.predict_proba(data[0]))
    assert np.mean(result.predict(data[0]) != data[1]) < 0.2
    assert "WHICH FEATURES MATTER? 2 of 4 features" in str(result)
    assert (result.posterior.q, result.posterior.lam) == (result.map.q, result.map.lam)


def test_a_stage_gives_the_same_alone_and_the_rest_are_left_out(result, data):
    alone = gb.analyze(*data, lam=result.map.lam, stages="evaluation")
    assert [alone.selection, alone.posterior, alone.checks, alone.certificates] == [None] * 4
    assert "Left out, as asked: selection, posterior, checks, certificates." in str(alone)
    assert np.array_equal(alone.map.coef, result.map.coef)
    assert np.array_equal(alone.predict(data[0]), alone.map.predict(alone.transform(data[0])))
    assert alone.to_dict().keys() == result.to_dict().keys()
    assert alone.to_frame()["parameter"].equals(result.to_frame()["parameter"])
    model = gb.LqLogisticRegression(q=0.5, lam=result.map.lam)
    expected = gb.evaluate(*data, model=model).probabilities
    np.testing.assert_allclose(alone.evaluation.probabilities, expected, atol=1e-6)
    # A lam that was tuned on every row must not reach the folds.
    assert np.abs(result.evaluation.probabilities - expected).max() > 1e-3


def test_a_class_too_small_to_cross_validate_leaves_out_only_the_evaluation(data):
    result = gb.analyze(data[0], np.arange(120) < 2, lam=1, stages=["evaluation"])
    assert result.evaluation is None and "because a class occurs in only 2 rows" in str(result)


def test_the_paper_certificate_is_of_the_map_fit_itself(result, data):
    scores = result.map.decision_function(result.transform(data[0]))
    np.testing.assert_allclose(result.certificates["paper"].decision_function(data[0]), scores)


def test_the_cross_validated_lam_never_reaches_the_holdout_model(result, data):
    alone = gb.certify(*data, method="holdout")
    assert np.array_equal(result.certificates["holdout"].weights, alone.weights)


def test_the_summary_fits_the_screen_s_width_and_its_json_is_strict(result):
    lines = str(result).splitlines()
    assert len(lines) <= 120 and max(map(len, lines)) <= 100 and "failed" not in str(result)
    content = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert content["certificates"]["occam"]["bound"] == result.certificates["occam"].bound
    assert result.to_frame()["map"].tolist() == [*result.map.coef, result.map.intercept]
    assert result._repr_html_().count("<table") == 6
    assert "a positive one favours 'yes'" in " ".join(lines)


def test_every_stage_exports_its_tables_and_figures(result, data, tmp_path):
    from ggdbayes._app.report.export import EVERY_FILE

    names = {path.name for path in result.export(tmp_path, figures="svg")}
    expected = {name for name in EVERY_FILE if not name.endswith(("pdf", "png"))}
    assert names ^ expected == {
        "captions.txt",
        "methods.txt",
        "class-bounds.csv",
        "class-bounds.tex",
    }
    odds = pd.read_csv(tmp_path / "odds-ratios.csv", index_col="feature").loc["_b"]
    draws = result.selection.posterior.coef[..., 1] / data[0]["_b"].std(ddof=0)
    ends = np.exp(np.quantile(draws, [0.05, 0.5, 0.95]))
    np.testing.assert_allclose(odds[["lower", "odds_ratio", "upper"]].astype(float), ends)
    assert (odds["comparison"], odds["odds_of"]) == ("per 1", "yes")
    assert "4 chains of 500 draws, which passed" in result.methods


def test_a_fit_that_keeps_no_feature_is_still_summarised(result, tmp_path):
    empty = replace(result, selection=None, map=replace(result.map, coef=0 * result.map.coef))
    assert "It keeps 0 features." in " ".join(str(empty).split()) and empty.odds_ratios().empty
    empty.export(tmp_path, figures=[])
    assert pd.read_csv(tmp_path / "paper-weights.csv").empty


def test_a_failed_sampler_is_named_beside_every_number_that_rests_on_it(data):
    X = sparse.csr_array(data[0].to_numpy())
    settings = {"lam": 1, "draws": 50, "fit_intercept": False, "stages": ["posterior", "checks"]}
    result = gb.analyze(X, data[1], evidence=True, **settings)
    resting = [
        line
        for line in str(result).splitlines()
        if " ".join(line.split()).startswith(("x0 ", "x1 ", "fitted to draws", "the draws error"))
        and " per 1 " not in line  # The MAP fit's odds ratios rest on no sampler.
    ]
    assert len(resting) == 5 and all(line.endswith("sampler failed") for line in resting)
    assert not result.to_frame()["run_ok"].any() and not result.to_dict()["posterior"]["ok"]
    assert "posterior's own KL" in str(result).replace("\n", " ")
    assert "FAILED" in gb.plots.weights(result.map, result.posterior).get_xlabel()
    plt.close("all")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"q": 2}, "q must"),
        ({"delta": 0}, "delta"),
        ({"X": np.full((120, 1), np.nan)}, "NaN"),
        ({"stages": ["bounds"]}, "stages must be one of"),
        ({"stages": ["map"], "evidence": True}, "add posterior"),
        ({"stages": ["map"], "per_class": True}, "add certificates"),
    ],
)
def test_bad_input_is_refused(data, change, message):
    with pytest.raises(gb.InputError, match=message):
        gb.analyze(**{"X": data[0], "y": data[1]} | change)


PLOTS = {
    "prior": lambda r, X, y: (),
    "penalty": lambda r, X, y: (),
    "path": lambda r, X, y: (gb.fit_path(X, y, q=0.5, n_lams=6),),
    "weights": lambda r, X, y: (r.map, r.posterior),
    "selection": lambda r, X, y: (r.selection,),
    "sparsity_posterior": lambda r, X, y: (r.selection,),
    "signature": lambda r, X, y: (r.selection,),
    "roc": lambda r, X, y: (r.evaluation,),
    "calibration": lambda r, X, y: (r.evaluation,),
    "checks": lambda r, X, y: (r.checks,),
    "row_errors": lambda r, X, y: (r.checks,),
    "certificates": lambda r, X, y: (r.certificates,),
    "sparsity": lambda r, X, y: (r.certificates.values(), X, y),
    "bound_surface": lambda r, X, y: (r.certificates["paper"], X, y),
    "comparison": lambda r, X, y: (
        gb.compare(X, y, {"$a_{$": {"q": 0.5, "lam": 1}, "b": {"q": 0.5, "lam": 30}}),
    ),
}


@pytest.mark.parametrize("name", gb.plots.__all__)
def test_every_plot_draws_on_the_given_axes_with_labels(result, data, name):
    figure, ax = plt.subplots()
    assert getattr(gb.plots, name)(*PLOTS[name](result, *data), ax=ax) is ax
    figure.canvas.draw()  # Fails if a name such as "$a_{$" is taken for mathematics.
    assert ax.get_xlabel() and ax.get_ylabel() and ax.has_data()
    assert plt.get_fignums() == [figure.number]
    plt.close(figure)


def test_plots_show_the_results_own_numbers(result, data):
    ax = gb.plots.certificates(result.certificates)
    ends = [bar.get_x() + bar.get_width() for bar in ax.containers[-1]]
    np.testing.assert_allclose(ends, [c.bound for c in result.certificates.values()])
    w, density = gb.plots.prior([1], lam=2).lines[0].get_data()
    np.testing.assert_allclose(density, np.exp(-2 * np.abs(w)))
    names = gb.plots.path(gb.fit_path(*data, q=1), top=2).get_legend().get_texts()
    assert {text.get_text() for text in names} == {"$a_{$", "_b"}
    plt.close("all")


def test_the_bound_surface_passes_through_the_certificate(data):
    from ggdbayes._study.certificates.surface import width_surface

    c = gb.certify(*data, method="paper", prior_q=0.5)
    surface = width_surface(c, *data, 3)
    assert surface.bounds[1, 1] == pytest.approx(c.gibbs_bound, rel=1e-9)
    assert surface.tuned == pytest.approx((surface.lams[1, 1], surface.qs[1, 1]))
    with pytest.raises(gb.InputError, match="not the data"):
        gb.plots.bound_surface(replace(c, data_hash=""), *data)
