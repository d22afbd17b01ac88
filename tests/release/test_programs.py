"""Short programs that ran against the release, using its results as the manual does."""

import json
import pickle

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpyro import handlers
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ggdbayes as gb

from .common import FILES, METHODS, expected, labelled
from .observe import certificate, data, numeric, results

KINDS = [kind for kind in expected("interface") if kind != "exports"]
RESULTS = [kind for kind in KINDS if not kind.startswith(("GGD", "Lq"))]


@pytest.mark.parametrize("kind", RESULTS)
def test_a_result_prints_tabulates_and_survives_pickling(kind):
    result = results()[kind]
    copy = pickle.loads(pickle.dumps(result))
    assert str(copy) == str(result) != ""
    assert "<" in result._repr_html_()  # Jupyter's protocol.
    pd.testing.assert_frame_equal(copy.to_frame(), result.to_frame())


@pytest.mark.parametrize(
    ("kind", "name"),
    [("Certificate", "bound"), ("MapFit", "coef"), ("Posterior", "coef"), ("Analysis", "map")],
)
def test_a_result_is_frozen(kind, name):
    result = results()[kind]
    with pytest.raises(AttributeError):
        setattr(result, name, getattr(result, name))


@pytest.mark.parametrize(
    "kind", ["MapFit", "Posterior", "LqLogisticRegression", "LqLogisticRegressionCV"]
)
def test_a_model_predicts_from_frames_arrays_and_sparse_matrices_and_after_pickling(kind):
    model, (X, y) = results()[kind], numeric()
    chances = model.predict_proba(X)
    assert_allclose(chances.sum(axis=1), 1)
    assert_array_equal(model.predict(X), np.array(["no", "yes"])[chances.argmax(axis=1)])
    assert (model.predict(X) == y).mean() > 0.85
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(X), chances)
    if not kind.startswith("Lq"):  # scikit-learn warns when the names go missing.
        assert_allclose(model.predict_proba(X.to_numpy()), chances)
        assert_allclose(model.predict_proba(sparse.csr_array(X.to_numpy())), chances)


def test_a_map_fit_is_a_linear_model_in_the_units_given_and_can_start_another():
    fit, (X, y) = results()["MapFit"], numeric()
    assert fit.feature_names == ("a", "b", "c", "d")
    assert_allclose(fit.decision_function(X), X.to_numpy() @ fit.coef + fit.intercept)
    again = gb.fit_map(X, y, q=fit.q, lam=fit.lam, warm_start=fit)
    assert again.objective == pytest.approx(fit.objective)


def test_a_path_is_a_sequence_of_fits_along_falling_lam():
    path, (X, _) = results()["MapPath"], numeric()
    assert [fit.lam for fit in path] == sorted(path.lams, reverse=True)
    assert path.coef.shape == (len(path), 4)
    assert isinstance(path[-1], gb.MapFit)
    assert path[-1].predict_proba(X).shape == (80, 2)


def test_the_estimators_work_in_pipelines_and_select_features():
    X, y = numeric()
    search = gb.LqLogisticRegressionCV(qs=(0.5, 1), n_lams=3, cv=3, progress=False)
    model = make_pipeline(StandardScaler(), clone(search)).fit(X, y)
    assert model[-1].scores_.shape == (2, 3, 3)
    assert model[-1].lam_ in model[-1].lams_
    assert model[-1].coef_.shape == (1, 4)
    assert model.score(X, y) > 0.85
    selector = SelectFromModel(gb.LqLogisticRegression(0.5, 3), threshold=np.finfo(float).tiny)
    assert list(selector.fit(X, y).get_feature_names_out()) == ["a", "b", "d"]


def test_a_posterior_gives_draws_intervals_and_arviz_groups():
    posterior, (X, _) = results()["Posterior"], numeric()
    assert (posterior.coef.shape, posterior.intercept.shape) == ((2, 100, 4), (2, 100))
    lower, upper = posterior.predict_interval(X[:3], prob=0.9).T
    assert (lower < upper).all()
    assert_allclose(posterior.prob_exceeds(1.0), (abs(posterior.coef) > 1).mean(axis=(0, 1)))
    assert list(posterior.to_frame().index) == ["a", "b", "c", "d", "intercept"]
    groups = posterior.to_arviz()
    assert list(groups.posterior["feature"].values) == ["a", "b", "c", "d"]
    assert groups.log_likelihood["y"].shape == (2, 100, 80)
    assert "diverging" in groups.sample_stats


def test_the_numpyro_model_keeps_its_sites_under_the_reparameterisation():
    X, y = numeric()
    model = handlers.reparam(gb.logistic_model, config={"coef": gb.GGDReparam()})

    def values(key):
        sites = handlers.trace(handlers.seed(model, key)).get_trace(X, y == "yes", q=0.5, lam=2)
        return {name: sites[name]["value"] for name in ("coef", "coef_base", "intercept", "y")}

    shapes = {name: x.shape for name, x in jax.eval_shape(values, jax.random.key(0)).items()}
    assert shapes == {"coef": (4,), "coef_base": (4,), "intercept": (), "y": (80,)}


def test_estimates_convert_to_floats_and_a_comparison_is_indexed_by_model():
    found = results()
    for kind in ("Evidence", "gibbs_error()", "kl()"):
        assert found[kind].lower <= float(found[kind]) == found[kind].value <= found[kind].upper
    comparison = found["Comparison"]
    assert set(comparison.table.index) == {"bridge", "lasso"}
    assert_allclose(comparison.pointwise.sum()[comparison.table.index], comparison.table["elpd"])


def test_checks_are_selected_by_term():
    checks = results()["Checks"]
    assert set(checks.table["term"]) == {"error", "KL"}
    assert len(checks.sweep.query("term == 'error'")) == 1
    assert isinstance(checks.distributions["tuned"], gb.GGD)


def test_an_analysis_transforms_rows_for_its_fit_and_its_certificates_take_them_raw():
    r, (X, y) = results()["Analysis"], data("table")
    Z = r.transform(X)
    assert Z.shape == (160, len(r.map.coef))
    assert {"dose", "city=London", "ward=02", "visit"} <= set(r.map.feature_names)
    assert (r.map.predict(Z) == y).mean() > 0.9
    assert (r.posterior.predict(Z) == y).mean() > 0.9
    assert_allclose(r.map.decision_function(Z), Z @ r.map.coef + r.map.intercept)
    assert set(METHODS) <= set(r.certificates)
    assert all(gb.verify(c, X, y) for c in r.certificates.values())
    assert json.loads(json.dumps(r.to_dict(), allow_nan=False))["lam"] == r.map.lam


@pytest.mark.parametrize("method", METHODS)
def test_a_new_certificate_scores_by_its_weights_and_survives_saving(method, tmp_path):
    c, (X, y) = certificate("table", method, 0), data("table")
    scores = c.transform(X) @ c.weights
    assert len(c.weights) == len(c.feature_names) + 1
    assert_array_equal(c.predict(X), c.classes[(scores > 0).astype(int)])
    c.save(tmp_path / "c.json")
    for copy in (c, gb.Certificate.load(tmp_path / "c.json"), pickle.loads(pickle.dumps(c))):
        assert_allclose(copy.decision_function(X[X.columns[::-1]].assign(extra=1)), scores)
    assert gb.verify(str(tmp_path / "c.json"), X, y)
    assert not gb.verify(c, X[1:], y[1:])


def test_a_scorecard_can_be_applied_by_hand():
    c, (X, _) = certificate("cancer", "occam", 0), data("cancer")
    X = X.assign(**{"(intercept)": 1.0})
    rows = c.to_frame().itertuples()
    by_hand = sum(row.weight * (X[row.feature] - row.centre) / row.scale for row in rows)
    assert_allclose(by_hand, c.decision_function(X), atol=1e-9)


def test_a_certificates_terms_can_be_recomputed_from_its_prior_and_posterior():
    c, (X, y) = certificate("table", "tight", 0), data("table")
    error = gb.gibbs_error(c.transform(X)[c.rows], y[c.rows] == "relapse", c.posterior)
    assert error.value == pytest.approx(c.empirical_error, abs=1e-4)
    assert gb.kl(c.posterior, c.prior).value == pytest.approx(c.kl, rel=1e-4)
    assert c.bound == pytest.approx(2 * c.gibbs_bound)


def test_certify_takes_a_users_own_model_in_each_form():
    X, y = numeric()
    fit, theirs = results()["MapFit"], LogisticRegression().fit(X, y)
    for model, original in [
        (fit, fit),
        (theirs, theirs),
        ((fit.coef, fit.intercept), fit),
        (np.append(fit.coef, fit.intercept), fit),
    ]:
        c = gb.certify(X, y, method="paper", model=model, prior_q=0.5, progress=False)
        assert_array_equal(c.predict(X), original.predict(X))


def test_the_papers_bound_can_be_assembled_by_hand():
    X, y = numeric()
    fit, P = gb.fit_map(X, y, q=0.5, lam=1, fit_intercept=False), gb.GGD(q=0.5, lam=1)
    Q = gb.tune_pac_posterior(X, y == "yes", fit.coef, P)
    error, kl = gb.gibbs_error(X, y == "yes", Q).value, gb.kl(Q, P, method="bound").value
    assert error < gb.pac_bayes_bound(error, kl, len(y)) < 0.6


def test_read_data_gives_floats_and_categories_or_a_sparse_matrix():
    d = results()["Dataset"]
    names = ("dose", "marker", "city", "ward", "smoker", "insured", "visit", "born")
    assert d.feature_names == tuple(d.X.columns) == names
    assert list(d.X.select_dtypes("category")) == ["city", "ward", "smoker"]
    assert list(d.X["ward"].cat.categories) == ["01", "02", "10"]
    assert len(d.X["smoker"].cat.categories) == 3
    assert d.X["dose"].isna().sum() == 16
    assert (d.target, d.class_names) == ("outcome", ("healthy", "relapse"))
    raw = pd.read_csv(FILES["table-occam"][0])
    days = pd.to_datetime(raw["born"], format="%d/%m/%Y") - pd.Timestamp("1899-12-30")
    assert_array_equal(d.X["born"], days.dt.days)
    assert_array_equal(d.X["insured"], raw["insured"].astype(float))
    X, _ = labelled("sparse")
    assert (X.format, X.shape) == ("csr", (100, 12))


def test_users_can_build_a_dataset():
    X, y = numeric()
    d = gb.Dataset(X, y, tuple(X.columns), "answer", ("no", "yes"), True, ("Mine.",))
    assert "Mine." in d.summary()
    assert list(d.to_frame()["answer"]) == list(y)


def test_bad_input_raises_a_value_error_and_a_short_fit_warns():
    X, y = numeric()
    assert issubclass(gb.InputError, ValueError)
    assert issubclass(gb.ConvergenceWarning, UserWarning)
    with pytest.raises(gb.InputError):
        gb.certify(X, y[1:])
    with pytest.warns(gb.ConvergenceWarning):
        assert not gb.fit_map(X, y, q=1, lam=0.01, max_iter=1).converged


def test_each_plot_draws_on_the_axes_given_and_returns_them():
    found, (X, y) = results(), data("table")
    r = found["Analysis"]
    for name, arguments, options in [
        ("prior", (), {}),
        ("penalty", (), {}),
        ("path", (found["MapPath"],), {}),
        ("weights", (r.map, r.posterior), {}),
        ("checks", (r.checks,), {}),
        ("row_errors", (found["Checks"],), {}),
        ("bound_surface", (r.certificates["paper"], X, y), {"points": 3}),
        ("sparsity", (list(r.certificates.values()), X, y), {}),
        ("certificates", (r.certificates,), {}),
        ("comparison", (found["Comparison"],), {}),
    ]:
        figure, ax = plt.subplots()
        try:
            assert getattr(gb.plots, name)(*arguments, **options, ax=ax) is ax
            assert ax.has_data(), name
        finally:
            plt.close(figure)
