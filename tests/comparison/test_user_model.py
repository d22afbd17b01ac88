"""Users' own NumPyro models."""

import pickle
import runpy
from functools import partial
from pathlib import Path

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from joblib.externals.loky.backend.reduction import dumps
from numpyro.infer.util import log_density
from scipy import special, stats
from sklearn.model_selection import LeaveOneOut

import ggdbayes as gb
from ggdbayes._model.families.binomial import Binomial
from ggdbayes._sampler import chains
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
