import math

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse, stats
from sklearn.svm import LinearSVC

import ggdbayes as gb
from ggdbayes.plots._bounds import width_surface

METHODS = ["paper", "tight", "occam", "holdout"]
GIBBS = ["paper", "tight"]


def margins(c, X, y):
    return (np.where(y == c.positive, 1, -1)[:, None] * c.transform(X))[c.rows]


def test_the_reported_parts_recompute_the_bound(certificate, data):
    c, n = certificate, len(certificate.rows)
    assert sum(c.delta_shares.values()) == pytest.approx(c.delta)
    if c.method in GIBBS:
        confidence = math.log((n + 1 if c.method == "paper" else 2 * math.sqrt(n)) / c.delta)
        budget = (c.kl + confidence + math.log(len(c.prior_q))) / n
        p, u = c.empirical_error, c.gibbs_bound
        assert stats.entropy([p, 1 - p], [u, 1 - u]) == pytest.approx(budget, rel=1e-9)
        assert c.bound == min(1, 2 * u)
    else:
        errors = int((margins(c, *data) @ c.weights <= 0).sum())
        assert c.empirical_error == errors / n
        tail = stats.binom.logcdf(errors, n, c.bound)
        assert -1e-6 < tail + sum(c.nats.values()) <= 0
        assert (c.gibbs_bound, c.prior, c.posterior, c.kl) == (None,) * 4


@pytest.mark.parametrize("certificate", GIBBS, indirect=True)
def test_the_error_and_kl_in_the_bound_are_not_below_scipys_sampling(certificate, data):
    c, P, Q, draws = certificate, certificate.prior, certificate.posterior, 20_000
    law = stats.gennorm(Q.q, Q.loc, Q.scale)
    w = law.rvs((draws, len(c.weights)), random_state=0)
    rates = (margins(c, *data) @ w.T <= 0).mean(axis=0)
    assert abs(c.empirical_error - rates.mean()) < 4 * stats.sem(rates)
    ratios = (law.logpdf(w) - stats.gennorm(P.q, P.loc, P.scale).logpdf(w)).sum(axis=1)
    excess = (c.kl - ratios.mean()) / stats.sem(ratios)
    assert -4 < excess < (4 if c.method == "tight" else math.inf)
    assert np.array_equal(Q.loc, c.weights)
    assert not P.loc.any() and np.ptp(P.scale) == 0 and P.q[0] in c.prior_q


def test_the_model_finds_the_signal_and_speaks_the_callers_labels(certificate, data):
    X, y = data
    assert {"x0", "x1"} <= set(certificate.features)
    assert (certificate.predict(X) != y).mean() < 0.15
    assert (certificate.transform(X)[:, -1] == 1).all()


def test_tight_is_tighter_than_the_paper_and_occam_beats_guessing(wdbc):
    paper, tight, occam = (gb.certify(*wdbc, method=m, standardize=False) for m in METHODS[:3])
    assert tight.gibbs_bound < 0.12 < paper.gibbs_bound
    assert occam.bound < 0.1 and occam.beats_majority
    assert len(occam.rows) == 569
    assert occam.to_frame()["weight"].dtype.kind == "i"


@pytest.mark.parametrize("method", METHODS)
def test_max_features_caps_a_sparse_model_without_densifying(data, method, monkeypatch):
    X = sparse.hstack([sparse.csr_array(data[0]), sparse.csr_array((150, 5000))], format="csr")
    for kind in (sparse.csr_array, sparse.csc_array):

        def guarded(self, *args, original=kind.toarray, **kwargs):
            assert self.shape[1] < 5000
            return original(self, *args, **kwargs)

        monkeypatch.setattr(kind, "toarray", guarded)
    c = gb.certify(X, data[1], method=method, max_features=1, fit_intercept=False)
    assert len(c.features) <= 1 and len(c.weights) == 5008
    assert sparse.issparse(c.transform(X)) and len(c.rows) == (75 if method == "holdout" else 143)


@pytest.mark.parametrize("method", GIBBS)
@pytest.mark.parametrize("form", ["fit_map", "sklearn", "pair", "vector", "no intercept"])
def test_a_users_model_keeps_its_scores_through_the_scaling(data, method, form):
    X, y = data
    intercept = form != "no intercept"
    fit = gb.fit_map(X, y, q=0.5, lam=3, fit_intercept=intercept)
    model = {"pair": (fit.coef, fit.intercept), "vector": [*fit.coef, fit.intercept]}.get(form, fit)
    if form == "sklearn":
        model = fit = LinearSVC().fit(X, y)
    c = gb.certify(X, y, method=method, model=model, prior_q=[0.5, 1], fit_intercept=intercept)
    np.testing.assert_allclose(c.decision_function(X), fit.decision_function(X), atol=1e-9)
    assert c.gibbs_bound < 0.5 and c.prior_q == (0.5, 1) and gb.verify(c, X, y)


def test_the_same_seed_gives_the_same_certificate(certificate, data):
    again = gb.certify(*data, method=certificate.method)
    assert again.bound == certificate.bound and np.array_equal(again.weights, certificate.weights)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    "X", [[[-2], [-1], [1], [2]], [[0], [0], [0], [0]], [[1e-9, 1e9]] * 3 + [[0, 0]], [[1], [2]]]
)
def test_degenerate_data_give_a_bound_that_says_it_is_useless(X, method, fit_intercept):
    y = [0, 0, 1, 1][1:3] if len(X) == 2 else [0, 0, 1, 1]
    c = gb.certify(X, y, method=method, fit_intercept=fit_intercept)
    assert 0.5 < c.bound <= 1 and "no better than guessing" in str(c)
    assert gb.verify(c, X, y)


def test_the_summary_states_the_guarantee_and_keeps_names_as_text(data):
    X = pd.DataFrame(data[0]).rename(columns={0: "<b>x</b>", 1: "\x1b[2J"})
    c = gb.certify(X, data[1])
    assert "95% confidence" in c.statement and "i.i.d." in c.statement
    assert float(c.statement.split("at most ")[1].split("%")[0]) >= 100 * c.bound
    assert "&lt;b&gt;x" in c._repr_html_() and "<b>" not in c._repr_html_()
    assert "\x1b" not in str(c)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best"}, "method must be one of"),
        ({"delta": 1.5}, "delta"),
        ({"q": 0}, "q must"),
        ({"lam": -1}, "lam must"),
        ({"seed": -1}, "seed"),
        ({"method": "paper", "prior_q": [0.5, 2]}, "prior_q must be in"),
        ({"method": "tight", "prior_q": []}, "empty"),
        ({"prior_q": 1}, "no GGD prior"),
        ({"method": "holdout", "model": np.ones(8)}, "builds its own"),
        ({"method": "tight", "model": np.ones(3)}, "give 8 finite"),
        ({"method": "tight", "model": LinearSVC()}, "fitted linear classifier"),
        ({"method": "tight", "model": np.ones(8), "max_features": 2}, "max_features"),
        ({"lam": 0.01, "max_features": 1}, "max_features"),
    ],
)
def test_bad_arguments_are_named(data, options, message):
    with pytest.raises(gb.InputError, match=message):
        gb.certify(*data, **options)


def test_the_printed_scorecard_is_the_certified_classifier(data):
    X = 51.495 + data[0] / 1000
    c, scores = gb.certify(X, data[1]), 0.0
    for line in str(c).split("scale\n")[-1].splitlines():
        name, *numbers = line.split()
        weight, centre, scale = map(float, numbers)
        scores += (
            weight * ((1.0 if name == "(intercept)" else X[:, int(name[1:])]) - centre) / scale
        )
    np.testing.assert_allclose(scores, c.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("max_features", [0, 1, None])
@pytest.mark.parametrize("method", ["occam", "holdout"])
def test_the_equation_in_the_data_s_own_units_is_the_certified_classifier(
    data, method, max_features
):
    X = pd.DataFrame(51.495 + data[0] / 1000).add_prefix("x")
    c = gb.certify(X, data[1], method=method, max_features=max_features, positive="no")
    card = c.scorecard().set_index("feature")["points"]
    by_hand = X.assign(**{"(constant)": 1.0})[card.index] @ card
    np.testing.assert_allclose(by_hand, c.decision_function(X), atol=1e-8)
    if not c.features:
        assert repr(str(c.predict(X)[0])) in c.equation
        return
    rule = c.equation.split(" if ")[1].split(",")[0].replace("×", "*").replace("−", "-")
    assert np.array_equal(X.eval(rule), c.predict(X) == "no")


def test_classes_are_sorted_and_each_rate_goes_by_its_class(data):
    X, y = data
    c = gb.certify(X, y, method="holdout", lam=1, positive="no", max_class_error={"no": 0.3})
    assert c.classes.tolist() == c.to_dict()["classes"] == ["no", "yes"]
    assert (c.positive, c.negative, c.sensitivity) == ("no", "yes", 0.7)
    assert c.specificity == 1 - c.class_bounds["yes"] != c.sensitivity
    assert np.array_equal(c.decision_function(X) > 0, c.predict(X) == "no")
    assert gb.verify(c, X, y).class_bounds == c.class_bounds


@pytest.mark.parametrize("certificate", ["tight"], indirect=True)
def test_the_public_terms_recompute_a_certificate_from_its_prior_and_posterior(certificate, data):
    c, (X, y) = certificate, data
    error = gb.gibbs_error(c.transform(X)[c.rows], y[c.rows] == c.positive, c.posterior)
    assert error.value == pytest.approx(c.empirical_error, abs=1e-5)
    assert gb.kl(c.posterior, c.prior).value == pytest.approx(c.kl, rel=1e-6)


@pytest.mark.parametrize("certificate", ["paper"], indirect=True)
def test_the_plots_draw_the_certificate_s_own_numbers(certificate, data):
    c, (X, y) = certificate, data
    surface = width_surface(c, X, y, 3)
    assert surface.bounds[1, 1] == pytest.approx(c.gibbs_bound, rel=1e-9)
    assert surface.tuned == pytest.approx((surface.lams[1, 1], surface.qs[1, 1]))
    with pytest.raises(gb.InputError, match="not the data"):
        gb.plots.bound_surface(c, X + 1, y)
    bars = gb.plots.certificates(c, ax=Figure().subplots()).patches
    assert sum(bar.get_width() for bar in bars) == pytest.approx(c.bound)
    lines = gb.plots.sparsity(c, X, y, ax=Figure().subplots()).lines
    assert [line.get_ydata()[0] for line in lines[:2]] == [c.bound, np.mean(c.predict(X) != y)]


def test_numbered_columns_are_matched_by_their_labels(data):
    X = pd.DataFrame(data[0])
    c = gb.certify(X, data[1])
    assert np.array_equal(c.predict(X.iloc[:, ::-1]), c.predict(X))


@pytest.mark.parametrize("size", [1e160, 1e-170])
def test_features_of_extreme_size_need_scaling(data, size):
    X, y = data[0] * size, data[1]
    with pytest.raises(gb.InputError, match="rescale"):
        gb.certify(X, y, standardize=False)
    assert gb.certify(X, y).bound == gb.certify(*data).bound
