"""The moves for sparse posteriors, each against importance sampling from the prior.

A move that leaves the posterior as it is changes no importance-weighted mean.
"""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.diagnostics import effective_sample_size
from scipy import integrate, sparse, special, stats

import ggdbayes as gb
from ggdbayes._data.design import check_design
from ggdbayes._model.prior import check_prior, learnt_q
from ggdbayes._model.typical_norm import TypicalNorm, carrying_features, log_typical_norm
from ggdbayes._sampler import chains, matrices
from ggdbayes._sampler.chains import Settings
from ggdbayes._sampler.gibbs import (
    each_weight,
    jumping_run,
    large_weights,
    lines,
    noise,
    small_weights,
)
from ggdbayes._sampler.gibbs.columns import SparseColumns, as_columns
from ggdbayes._sampler.gibbs.hyperparameters import Hyperprior, Point, transport
from ggdbayes._sampler.gibbs.local_scales import draw_log_stable
from ggdbayes._sampler.sampling import draw_posterior
from ggdbayes._sampler.target import Target

MOST_ERRORS = 4.5  # Standard errors. With about 100 comparisons, a false alarm has chance 1e-3.
FEATURES, INTERCEPT_SD = 6, 1.5
X = np.random.default_rng(0).normal(size=(5, FEATURES))
SIGNS = np.array([1.0, -1, 1, 1, -1])
ROWS = SIGNS[:, None] * np.column_stack([X, np.ones(5)])
ROW_WEIGHTS = np.array([1, 0.5, 0.5, 1, 1])


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


def from_prior(count, features=FEATURES):
    """Draws under the default prior, by SciPy: the GGD's weights, q and ln scale."""
    rng, grid = np.random.default_rng(1), np.geomspace(0.02, 2, 400)
    q = stats.loguniform.rvs(0.02, 2, size=count, random_state=rng)
    levels = (np.arange(features) + 0.5) / features
    logs = np.log(stats.gamma.isf(levels, 1 / grid[:, None])) / grid[:, None]
    log_norms = np.interp(np.log(q), np.log(grid), grid * special.logsumexp(2 * logs, axis=1) / 2)
    log_scale = rng.normal(np.log(3), 1.5, count) - log_norms / q
    sizes = np.log(rng.gamma(1 / q[:, None], size=(count, features))) / q[:, None]
    return rng.choice([-1, 1], sizes.shape) * np.exp(sizes + log_scale[:, None]), q, log_scale


def summaries(weights, q, log_scale):
    logs = np.log(np.abs(weights))
    relative = q[..., None] * (logs[..., :2] - log_scale[..., None])
    parts = [np.log(q), q * log_scale, logs[..., :-1].max(axis=-1), logs[..., :-1].mean(axis=-1)]
    return np.concatenate([np.stack(parts, -1), relative, np.arcsinh(weights), logs[..., -1:]], -1)


@pytest.fixture(scope="module")
def sample():
    coef, q, log_scale = from_prior(120_000)
    weights = np.column_stack([coef, np.random.default_rng(2).normal(0, INTERCEPT_SD, len(q))])
    return Point(weights, weights @ ROWS.T, q, log_scale)


def make_move(name):
    columns, norm = as_columns(ROWS, 3), TypicalNorm.of(FEATURES)
    prior = Hyperprior(learnt_q(FEATURES), norm, norm)
    free = lines.Free.of(ROWS[:, -1:], np.array([INTERCEPT_SD]), ROW_WEIGHTS)
    ranking = jax.device_put(large_weights.Ranking.by(np.arange(FEATURES) - 2.5))

    batches = each_weight.Batches.of(ROWS[:, :-1], ROW_WEIGHTS)

    def move(point, seed, row_weights):
        steps, (cut, kind, accept) = noise.uniforms(noise.child(seed, 0), (2,), (3,))
        if name == "transport":
            log_cut = jax.numpy.where(kind < 0.5, np.inf, 4 * cut - 2)
            arguments = row_weights, prior, 2 * steps - 1, log_cut, accept
            return transport(point, FEATURES, columns, *arguments)[0]
        if name == "small":
            return small_weights.refresh(point, FEATURES, columns, row_weights, 3 * cut, seed)[0]
        if name == "each":
            tiers = [
                tier._replace(row_weights=jax.numpy.append(row_weights, 0)[tier.rows])
                for tier in batches.tiers
            ]
            return each_weight.update(point, batches._replace(tiers=tiers), seed)[0]
        if name == "large":
            return large_weights.move(point, columns, row_weights, cut, ranking, seed, 2, 2)
        return lines.move(point, columns, row_weights, free, prior, seed)

    return jax.jit(jax.vmap(move, (0, 0, None)))


@pytest.mark.parametrize("name", ["transport", "small", "each", "large", "lines"])
def test_each_move_keeps_the_posterior_and_no_other(float64, sample, name):
    importance = np.exp(special.log_expit(sample.margins) @ ROW_WEIGHTS)
    kept = np.random.default_rng(3).random(len(importance)) < importance  # Rejection sampling.
    start, move = jax.tree.map(lambda x: x[kept], sample), make_move(name)

    def worst_error(row_weights):
        point, rng = start, np.random.default_rng(4)
        for _ in range(6):
            point = move(point, rng.integers(2**63, size=kept.sum(), dtype=np.uint64), row_weights)
        point = jax.tree.map(np.asarray, point)
        assert np.isfinite(point.weights).all()
        np.testing.assert_allclose(point.margins, point.weights @ ROWS.T, atol=1e-6)
        assert (point.weights != start.weights).any(axis=1).mean() > 0.5
        changes = summaries(point.weights, *point[2:]) - summaries(start.weights, *start[2:])
        fits = [special.log_expit(p.margins).clip(-20) @ ROW_WEIGHTS for p in (point, start)]
        changes = np.column_stack([changes, fits[0] - fits[1]])
        changes = changes[:, changes.std(axis=0) > 1e-9]
        return np.abs(changes.mean(axis=0) / stats.sem(changes)).max()

    assert worst_error(ROW_WEIGHTS) < MOST_ERRORS < worst_error(0.3 * ROW_WEIGHTS)


def test_prior_draws_follow_scipy(float64):
    for q in (0.02, 0.3, 2.0):
        (uniforms,) = noise.uniforms(np.uint64(7), (3, 20_000))
        draws = np.asarray(noise.prior_weights(q, -1 / q, uniforms)) * np.exp(1 / q)
        assert np.isfinite(draws).mean() > 0.7
        assert stats.kstest(draws[np.isfinite(draws)], stats.gennorm(q).cdf).pvalue > 1e-3


def test_variances_given_a_weight_have_the_laplace_transform_of_the_mixture(float64):
    """As exp(−|x|^q) = E exp(−S·x²), E[exp(−S·s) | x] = exp(|x|^q − (x² + s)^(q/2))."""
    draw = jax.jit(draw_log_stable)
    for q in (0.02, 0.5, 1.2, 1.9):
        for power in (0.3, 1.05, 4.0, 90.0):
            log_x = np.log(power) / q
            log_s = np.asarray(draw(np.uint64(5), np.full(8000, log_x), q))
            for rise in (0.3, 2.0):
                log_extra = 2 * log_x + np.log(np.expm1(2 / q * np.log1p(rise / power)))
                values = np.exp(-np.exp(log_s + log_extra))
                assert abs(values.mean() - np.exp(-rise)) < MOST_ERRORS * stats.sem(values)
    np.testing.assert_allclose(draw(np.uint64(5), np.linspace(-3, 3, 8000), 2.0), 0, atol=1e-3)


def test_batches_hold_each_column_once_and_share_no_row():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 400)) * (rng.random((300, 400)) < np.geomspace(1e-3, 0.5, 400))
    rebuilt, seen = np.zeros((301, 401)), []
    tiers = each_weight.Batches.of(sparse.csr_array(rows), np.ones(300)).tiers
    for tier in tiers:
        np.add.at(rebuilt, (tier.rows, tier.columns[..., None]), tier.values)
        seen += tier.columns[tier.columns < 400].tolist()
        assert all(np.bincount(batch[batch < 300], minlength=1).max() <= 1 for batch in tier.rows)
    assert sorted(seen) == list(range(400)) and tiers[0].columns.shape[1] > 8
    np.testing.assert_array_equal(rebuilt[:300, :400], rows)


@pytest.mark.parametrize("stored_sparse", [False, True])
def test_the_whole_sweep_matches_importance_sampling(monkeypatch, stored_sparse):
    """With a covariate and groups: by leapfrog in vectorised chains, or by `each_weight`."""
    monkeypatch.setattr(jumping_run, "FEW_ROWS", 0)
    monkeypatch.setattr(jumping_run, "WIDE_ROWS", 0)
    monkeypatch.setattr(matrices, "SINGLE_CELLS", 0)
    monkeypatch.setattr(matrices, "SPARSE_SHARE", 2.0 * stored_sparse)
    assert isinstance(as_columns(sparse.csr_array(ROWS), 3), SparseColumns) == stored_sparse
    features = np.column_stack([[1, 1, 0, 1, 1] * X[:, 0], [1, 1, -1, 0, 0], X[:, 1:]])
    design = check_design(
        sparse.csr_array(features), SIGNS, standardize=False, covariates=[1], groups=[0, 1, 1, 2, 3]
    )
    narrow = dist.Normal(0.0, INTERCEPT_SD)
    prior = check_prior(q=None, lam=None, intercept_prior=narrow, columns=7, covariates=[1])
    run = draw_posterior(
        design,
        prior,
        Settings(4, 1000, 40, thin=1 + 3 * stored_sparse, vectorized=not stored_sparse),
    )
    assert run.kernel == "gibbs" and ("step_size" in run.sample_stats) != stored_sparse
    draws = np.concatenate([run.coef, run.intercept[..., None]], axis=-1)[
        ..., [0, 2, 3, 4, 5, 6, 7, 1]
    ]
    found = summaries(draws, run.q, -np.log(run.lam) / run.q)

    coef, q, log_scale = from_prior(200_000)
    free = np.random.default_rng(2).normal(0, [INTERCEPT_SD, 5.0], (len(q), 2))
    scores = coef @ np.delete(features, 1, 1).T + free @ [np.ones(5), features[:, 1]]
    shares = special.softmax(special.log_expit(SIGNS * scores) @ ROW_WEIGHTS)
    values = summaries(np.column_stack([coef, free]), q, log_scale)
    means = shares @ values
    variances = shares**2 @ (values - means) ** 2 + found.var((0, 1)) / effective_sample_size(found)
    assert (np.abs(found.mean((0, 1)) - means) < MOST_ERRORS * np.sqrt(variances)).all()


def test_the_numpyro_model_has_the_default_prior():
    from numpyro.infer.util import log_density

    point = {"q": 0.1, "lam": 9.0, "coef": np.linspace(-1, 2, FEATURES), "intercept": 0.5}
    with jax.enable_x64(True):
        found = log_density(gb.logistic_model, (X, SIGNS), {}, point)[0]
    log_norm = np.log(np.linalg.norm(stats.gennorm.isf((np.arange(6) + 0.5) / 12, 0.1)))
    expected = (
        stats.loguniform.logpdf(0.1, 0.02, 2)
        + stats.lognorm.logpdf(9.0, 0.15, scale=np.exp(0.1 * (log_norm - np.log(3))))
        + stats.gennorm.logpdf(point["coef"], 0.1, scale=9.0**-10).sum()
        + stats.norm.logpdf(0.5, scale=10)
        + special.log_expit(SIGNS * (X @ point["coef"] + 0.5)).sum()
    )
    assert float(found) == pytest.approx(expected, abs=0.01)


def test_the_typical_norm_of_many_normal_weights_is_their_root_mean_square():
    assert log_typical_norm(2.0, 100_000) == pytest.approx(np.log(100_000 / 2) / 2, abs=1e-3)
    # The largest 44% of normal draws hold 90% of their squares.
    share = integrate.quad(lambda z: 2 * z * z * stats.norm.pdf(z), stats.norm.isf(0.222), 40)[0]
    assert share == pytest.approx(0.9, abs=0.002)
    assert carrying_features(2.0, 100_000) == pytest.approx(44_400, rel=0.04)


@pytest.mark.parametrize(
    ("q", "lam", "kernel", "jumps"),
    [
        (None, None, "gibbs", True),
        (0.05, None, "gibbs", True),
        (0.05, 22.0, "gibbs", True),
        (0.05, 1.0, "gibbs", False),  # Weights of 1e26 make every row a wall.
        (0.5, None, "gibbs", False),
        (dist.Uniform(0.05, 1.0), dist.LogNormal(2.0, 1.0), "gibbs", True),
        (dist.Uniform(0.5, 2.0), 1.0, "nuts", False),
        (dist.LogNormal(0.0, 1.0), None, "nuts", True),
    ],
)
def test_the_kernel_suits_the_prior(q, lam, kernel, jumps):
    prior = check_prior(q=q, lam=lam, columns=FEATURES)
    assert Target(X, SIGNS, prior, np.ones(5)).choose_kernel() == kernel
    assert jumping_run.needs_jumps(X, prior) == jumps


def test_the_compilers_options_change_no_draw(monkeypatch):
    def draws():
        chains._compile.cache_clear()
        return gb.sample_posterior(X, SIGNS, chains=2, draws=3, warmup=1, thin=1).coef

    tuned = draws()
    monkeypatch.setattr(chains, "compiler_options", lambda *_: {})
    plain = draws()
    chains._compile.cache_clear()
    np.testing.assert_allclose(tuned, plain, rtol=1e-4)
