"""Users' own NumPyro models."""

import pickle
import runpy
from functools import partial
from pathlib import Path

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from joblib.externals.loky.backend.reduction import dumps
from numpyro.infer.util import log_density
from scipy import special, stats
from sklearn.model_selection import LeaveOneOut

import ggdbayes as gb
from ggdbayes._data.design import check_design
from ggdbayes._model.families.binomial import Binomial
from ggdbayes._sampler import chains
from ggdbayes._sampler.arviz_adapter import is_legacy, load_arviz
from ggdbayes._study.comparison.rows import MaskedRows
from ggdbayes._study.comparison.user_model import UserModel

pytestmark = pytest.mark.arviz


def slope(X, y=None, observe=lambda scores: dist.Bernoulli(logits=scores)):
    w = numpyro.sample("w", dist.Normal(0, 2))
    with numpyro.plate("row", X.shape[0]):
        numpyro.sample("label", observe(w * X[:, 0]), obs=y)


def as_event(X, y=None):
    probs = jax.nn.sigmoid(numpyro.sample("w", dist.Normal(0, 2)) * X[:, 0])
    numpyro.sample("label", dist.Bernoulli(probs=probs).to_event(1), obs=y)


def needs_values(X, y=None):
    slope(np.asarray(X), y)


def with_factor(X, y=None):
    slope(X, y)
    numpyro.factor("constant", 0.0)


def checked(function, line, training=30):
    rows = MaskedRows(
        line[0], (line[1] > 0).astype(int), Binomial(line[1], np.arange(30) < training)
    )
    return UserModel.checked(function, rows), rows


def test_an_own_model_matches_quadrature_and_compiles_once(grid_model, line):
    X, y = line
    exact, before = grid_model(2.0), chains._compile.cache_info().misses
    folds = list(LeaveOneOut().split(X))[:4]
    options = {"standardize": False, "evidence": True, "draws": 300, "progress": False}
    result = gb.compare(X, y, {"own": slope}, cv=folds, keep_fits=True, **options)
    row, fit = result.table.loc["own"], result.fits["own"]
    assert "energy" in fit["sample_stats"]  # NUTS has what ArviZ's energy plot needs.
    margins = fit["posterior"]["w"].to_numpy()[..., None] * X[:, 0] * y
    np.testing.assert_allclose(fit["log_likelihood"]["y"], special.log_expit(margins), rtol=1e-5)
    assert row.reliable and abs(row.elpd - exact.exact_loo(X, y)[:4].sum()) < 4 * row.mcse < 0.2
    evidence = special.expit(np.outer(exact.nodes, X[:, 0] * y)).prod(axis=1).mean()
    assert abs(row.log_evidence - np.log(evidence)) < 4 * row.evidence_se < 0.05
    assert chains._compile.cache_info().misses == before + 1


@pytest.mark.parametrize("function", [slope, as_event, needs_values, with_factor])
def test_a_refit_drops_the_held_out_rows_and_keeps_the_prior(line, function):
    model, rows = checked(function, line, training=20)
    masked, arguments = model._bound(rows)
    found = jax.jit(lambda: log_density(masked, arguments, {}, {"w": 0.7})[0])()
    likelihood = special.log_expit(0.7 * line[0][:20, 0] * line[1][:20]).sum()
    assert float(found) == pytest.approx(likelihood + stats.norm(0, 2).logpdf(0.7), rel=1e-5)
    assert model.traceable == (function is not needs_values)


def test_a_model_cannot_read_the_held_out_labels(line):
    model, rows = checked(slope, line, training=20)
    flipped = rows._replace(y=np.where(rows.training, rows.y, 1 - rows.y))
    np.testing.assert_array_equal(model._bound(rows)[1][1], model._bound(flipped)[1][1])


def test_a_model_with_a_factor_gets_no_evidence(line):
    model, rows = checked(with_factor, line)
    assert "factor" in model.evidence(rows, None, None).fault


def test_ggd_sites_are_reparameterised(line):
    model, _ = checked(partial(gb.logistic_model, q=0.5, lam=2), line)
    assert model.latent == ("coef_base", "intercept")
    assert checked(gb.logistic_model, line)[0].latent == (
        "q",
        "coef_base",
        "coef_norm",
        "intercept",
    )


def test_a_model_sent_to_a_worker_still_finds_its_compiled_code(line):
    model, _ = checked(lambda X, y=None: slope(X, y), line)
    one, two = (pickle.loads(dumps(model)).masked for _ in range(2))
    assert one.function is not two.function and len({one, two}) == 1
    assert one != checked(slope, line)[0].masked


@pytest.mark.parametrize("name", ["lq_logistic", "horseshoe_logistic"])
def test_the_gallerys_classifiers_are_accepted(line, name):
    function = runpy.run_path(str(Path(__file__).parents[2] / "models" / f"{name}.py"))["model"]
    model, _ = checked(function, line)
    assert model.traceable and model.normalised and "intercept" in model.latent


def twice(X, y=None):
    slope(X, y)
    numpyro.sample("again", dist.Bernoulli(0.5), obs=y)


def discrete(X, y=None):
    slope(X * numpyro.sample("on", dist.Bernoulli(0.5)), y)


def broadcast(X, y=None):
    numpyro.sample("label", dist.Bernoulli(logits=X * numpyro.sample("w", dist.Normal())), obs=y)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda X: None, r"model\(X, y\) failed \(TypeError"),
        (lambda X, y=None: slope(X), "observes 0 sites"),
        (lambda X, y=None: slope(X, 1 - y), "as given"),
        (twice, "observes 2 sites"),
        (partial(slope, observe=dist.Normal), "is a Normal"),
        (numpyro.handlers.scale(slope, 0.5), "unweighted"),
        (broadcast, "one unweighted term for each of the 30 rows"),
        (discrete, "discrete site 'on'"),
        (lambda X, y=None: numpyro.sample("y", dist.Bernoulli(0.5), obs=y), "no latent site"),
    ],
)
def test_a_model_that_cannot_be_scored_is_refused(line, function, message):
    with pytest.raises(gb.InputError, match=f"model 'own': .*{message}"):
        gb.compare(*line, {"own": function})


@pytest.mark.parametrize("float64", [False, True])
def test_a_model_that_closes_over_an_index_works_after_the_user_s_own_run(line, float64):
    """JAX keeps the index in the width in which it first saw it."""
    site = np.arange(30) % 3

    def model(X, y=None):
        u = numpyro.sample("u", dist.Normal().expand([3]).to_event(1))
        numpyro.sample("y", dist.Bernoulli(logits=u[site]), obs=y)

    with jax.enable_x64(float64):
        own = jax.jit(lambda u: log_density(model, (line[0], line[1] > 0), {}, {"u": u})[0])
        before = own(np.zeros(3))
        result = gb.compare(*line, {"own": model}, cv=2, draws=200, progress=False)
        assert result.table.reliable["own"] and own(np.zeros(3)) == before


COUNTS = np.array([0, 1, 1, 2, 0, 3, 5, 2, 1, 0, 4, 7, 2, 1, 3, 0])


def counts(X, y=None):
    scores = gb.sparse_scores("coef", X, scale=1.0, q=2)
    with numpyro.plate("patient", X.shape[0]):
        numpyro.sample("visits", dist.Poisson(2 * jax.numpy.exp(scores)), obs=y)


def test_counts_under_the_sparse_prior_match_quadrature_and_export_for_arviz_s_checks():
    X = np.log1p(COUNTS)[:, None] - 1 + np.random.default_rng(0).normal(0, 0.5, (16, 1))
    folds, before = [(np.arange(4, 16), np.arange(4))], chains._compile.cache_info().misses
    options = {"standardize": False, "keep_fits": True, "chains": 2, "progress": False}
    result = gb.compare(X, COUNTS, {"own": counts}, cv=folds, **options)
    assert chains._compile.cache_info().misses == before + 1
    nodes = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)  # One weight is a signed norm.
    chances = stats.poisson.pmf(COUNTS, 2 * np.exp(nodes[:, None] * X[:, 0]))
    exact = np.log(np.average(chances[:, :4], 0, chances[:, 4:].prod(axis=1)))
    row, fit = result.table.loc["own"], result.fits["own"]
    assert row.reliable and abs(row.elpd - exact.sum()) < 4 * row.mcse < 0.2
    assert "tree_depth" not in fit["sample_stats"]  # NUTS did not move the weights.
    coef, drawn = fit["posterior"]["coef"].to_numpy(), fit["posterior_predictive"]["y"]
    assert drawn.dims == ("chain", "draw", "patient")
    rates = 2 * np.exp(coef * X[:, 0])
    np.testing.assert_allclose(drawn.mean(("chain", "draw")), rates.mean((0, 1)), atol=0.25)
    expected = stats.halfnorm.logpdf(abs(coef[..., 0]))
    np.testing.assert_allclose(fit["log_prior"]["coef"], expected, atol=1e-5)
    sensitivity = (load_arviz().psens if is_legacy() else load_arviz().psense)(fit)
    assert 0 < sensitivity["coef"].item() < 0.1


def censored(X, y):
    rates = jax.numpy.exp(numpyro.sample("w", dist.Normal()) * X[:, 0])
    lifetimes = dist.RightCensoredDistribution(dist.Exponential(rates), y[:, 1] == 0)
    numpyro.sample("time", lifetimes, obs=y[:, 0])


def by_factor(X, y, unit=lambda y: 1.0):
    rates = jax.numpy.exp(numpyro.sample("w", dist.Normal()) * X[:, 0]) / unit(y)
    numpyro.factor("time", y[:, 1] * jax.numpy.log(rates) - rates * y[:, 0])


def test_survival_is_scored_on_the_held_out_rows_own_times_and_events(line):
    times, events = np.arange(1.0, 31) / 10, np.arange(30) % 4 > 0
    design = check_design(
        line[0], pd.DataFrame({"time": times, "event": events}), family=None, standardize=False
    )
    rows, test = MaskedRows.of(design, np.arange(21)), np.arange(21, 30)
    draws = chains.Draws({"w": np.full((1, 2), 0.7)}, {}, 1)
    rates = np.exp(0.7 * line[0][:, 0])
    expected = (events * np.log(rates) - rates * times)[test]
    for function in (censored, by_factor):
        found = UserModel.checked(function, rows).log_densities(rows, draws, test)
        np.testing.assert_allclose(found[0, 0], expected, rtol=1e-4)
    leaking = UserModel.checked(partial(by_factor, unit=lambda y: y[:, 0].mean()), rows)
    with pytest.raises(gb.InputError, match="other rows' y"):
        leaking.log_densities(rows, draws, test)


def test_grades_are_scored_as_classes(line):
    def grades(X, y=None):
        slope(X, y, lambda scores: dist.OrderedLogistic(scores, np.array([-1.0, 1.0])))

    codes = np.arange(30) % 3
    design = check_design(line[0], np.array(list("abc"))[codes], family=None, standardize=False)
    rows, draws = MaskedRows.of(design, np.arange(20)), chains.Draws({"w": np.ones((1, 2))}, {}, 1)
    found = UserModel.checked(grades, rows).margins(rows, draws, np.arange(30))
    chances = np.diff(special.expit([-np.inf, -1, 1, np.inf] - line[0]))[np.arange(30), codes]
    np.testing.assert_allclose(found[0, 0], special.logit(chances), atol=1e-4)


def test_a_sparse_model_that_the_kernel_cannot_serve_goes_to_nuts(line):
    def model(X, y=None):
        scores = gb.sparse_scores("coef", X, numpyro.sample("scale", dist.LogNormal()))
        numpyro.sample("y", dist.Bernoulli(logits=scores), obs=y)

    own, _ = checked(model, line)
    assert own.program is None and "latent 'scale'" in own.obstacle and "coef_base" in own.latent
