"""When the jumping sweep is used, how its chains start, and how long they run."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from scipy import special

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._data.matrices import dense
from ggdbayes._model.prior import COVARIATE_SD, NormPrior, Prior
from ggdbayes._model.typical_norm import NORM_SPREAD, TypicalNorm, log_typical_norm
from ggdbayes._sampler.chains import Chains, Draws, Settings, check_draws_fit, running
from ggdbayes._sampler.gibbs import leapfrog, quantiles
from ggdbayes._sampler.gibbs.columns import SparseColumns, as_columns
from ggdbayes._sampler.gibbs.each_weight import Batches
from ggdbayes._sampler.gibbs.hyperparameters import Hyperprior, Point
from ggdbayes._sampler.gibbs.jumping import JumpArguments, JumpingSweep, Plan, State
from ggdbayes._sampler.gibbs.large_weights import Ranking
from ggdbayes._sampler.gibbs.lines import Free
from ggdbayes._sampler.gibbs.sampler import WIDE_ROWS, start_sizes, warm_up

SPARSE_Q = 0.2  # Below this, draws can be sparse, and chains must jump between supports.
# A fixed prior whose typical scores exceed this makes every row a wall, which the billiard suits.
WALL_SCORES = 1e3
FEW_ROWS = 100  # Up to here, moves of a few weights at a time suffice even on tall data.
LEAST_BLOCKS, MOST_BLOCKS = 64, 256  # Of small weights; between these, one for each row.
# The jumps in a sweep cost about as much as the rest of it: so many rows' worth, within limits.
JUMP_ROWS, LEAST_JUMPS, MOST_JUMPS, FEATURES_A_JUMP = 8000, 6, 64, 4
MOST_JUMP_ROWS = 24_000  # Among thousands of rows a jump seldom succeeds, so there are fewer still.
# Where the weights stay sparse, the jumps are what is slow to mix. Otherwise it is q, which then
# gets more rounds for half the jumps. Warm-up tells which, by the share of q above DENSE_Q.
SPARSE_ROUNDS, EARLY_ROUNDS, DENSE_ROUNDS = 2, 3, 8
IN_TURN_ROUNDS = 6  # Beside a pass over each weight, which leaves the jumps little to do.
DENSE_Q, DENSE_SHARE = 0.2, 0.05
MOST_LEAPFROG_STEPS = 48  # Where a path needs more, the other moves do the work.
LARGEST_START = 3.0  # No weight starts by moving the scores more than this.
SWEEPS = 3  # For each draw, and for each iteration of warm-up.


def value_range(parameter: Any) -> tuple[float, float]:
    """The least and the greatest value that q or lam may take."""
    if not isinstance(parameter, dist.Distribution):
        return parameter, parameter
    return getattr(parameter.support, "lower_bound", 0.0), getattr(
        parameter.support, "upper_bound", np.inf
    )


def needs_jumps(X: Matrix, prior: Prior) -> bool:
    """Whether the prior lets a few weights carry scores of an ordinary size."""
    if not isinstance(prior.q, float) or prior.q >= SPARSE_Q or not isinstance(prior.lam, float):
        return bool(value_range(prior.q)[0] < SPARSE_Q)
    log_norm = log_typical_norm(prior.q, X.shape[1]) - np.log(prior.lam) / prior.q
    return bool(log_norm + np.log(_column_size(X)) < np.log(WALL_SCORES))


def run_jumping(
    rows: Matrix, row_weights: Array, prior: Prior, settings: Settings
) -> Iterator[Draws]:
    """Draws of every site, and then on each request as many from a run twice as long.

    ``rows @ (coef, intercept)`` is the margins.
    """
    count, size = rows.shape
    check_draws_fit(settings, size)
    sds = [COVARIATE_SD] * len(prior.covariates)
    if prior.intercept is not None:
        sds.append(float(prior.intercept.scale))
    coefs, features = size - (prior.intercept is not None), size - len(sds)
    order = np.argsort(np.isin(np.arange(size), [*prior.covariates, coefs]), kind="stable")
    rows = rows[:, order] if prior.covariates else rows

    thin, unit = settings.thin or SWEEPS, _column_size(rows[:, :features])
    free = Free.of(dense(rows[:, features:]), np.array(sds), row_weights)
    hyperprior = Hyperprior(prior.q, prior.lam, TypicalNorm.of(features))
    columns = as_columns(rows, int(np.clip(count, LEAST_BLOCKS, MOST_BLOCKS)))
    smooth = count > max(FEW_ROWS, min(size, WIDE_ROWS))
    in_turn = smooth and isinstance(columns, SparseColumns) and not isinstance(prior.lam, NormPrior)
    data = JumpArguments(
        columns=columns,
        row_weights=row_weights,
        free=free,
        places=np.argsort(order)[:coefs],
        prior=jax.tree.map(lambda leaf: np.asarray(leaf, dtype=np.float64), hyperprior),
        ranking=Ranking.by(_promise(rows[:, :features], row_weights, free)),
        unit=np.array(unit),
        warm_sweeps=np.array(settings.warmup * thin),
        batches=Batches.of(rows[:, :features], row_weights) if in_turn else None,
    )
    jumps = max(min(JUMP_ROWS // count, features // FEATURES_A_JUMP, MOST_JUMPS), LEAST_JUMPS)
    jumps = min(jumps, -(-MOST_JUMP_ROWS // count))
    sweep = JumpingSweep(Plan(EARLY_ROUNDS, jumps), smooth and not in_turn, settings.together)
    starts = _starts(rows, features, hyperprior, unit, settings)
    with running(sweep, starts, data, settings) as chains:
        tuning: Plan | leapfrog.Tuning
        if in_turn:
            tuning = Plan(np.array(IN_TURN_ROUNDS), np.array(1))
            chains.run(tuning, settings.warmup, thin)
        elif smooth:
            tuning = warm_up(chains, rows, settings, thin, MOST_LEAPFROG_STEPS)[0]
        else:
            tuning = _plan(chains, jumps, settings.warmup, thin)
        yield from chains.lengthening(tuning, thin)


def _plan(chains: Chains, jumps: int, warmup: int, thin: int) -> Plan:
    """Warm up, and share out the work by where q has been in the second half."""
    early, dense = Plan(np.array(EARLY_ROUNDS), np.array(jumps // 2)), []
    for _ in range(warmup):
        sites = chains.run(early, 1, thin).sites
        dense.append(np.mean(sites.get("q", 0.0) > DENSE_Q))
    if np.mean(dense[warmup // 2 :]) > DENSE_SHARE:
        return early._replace(rounds=np.array(DENSE_ROUNDS))
    return Plan(np.array(SPARSE_ROUNDS), np.array(jumps))


def _column_size(X: Matrix) -> float:
    """The root mean square of the entries."""
    return float(np.sqrt((X**2).sum() / (X.shape[0] * X.shape[1]))) or 1.0


def _promise(rows: Matrix, row_weights: Array, free: Free) -> Array:
    """Each feature's score statistic, beside a least-squares fit of the free columns."""
    roots = np.sqrt(row_weights)
    basis = free.columns.T * roots[:, None]
    residuals = roots - basis @ np.linalg.lstsq(basis, roots)[0]
    return np.asarray((roots * residuals) @ rows / np.sqrt(row_weights @ rows**2 + 1e-300))


def _starts(
    rows: Matrix, features: int, prior: Hyperprior, unit: float, settings: Settings
) -> list[State]:
    """Draws from the prior that run from sparse to dense, and have scores near 1 if it allows."""
    qs = np.geomspace(*value_range(prior.q), 203)[1:-1] if prior.learns_q else np.array([prior.q])
    qs = np.clip(qs, quantiles.LEAST_Q, quantiles.MOST_Q)
    log_norms = log_typical_norm(qs, features) + np.log(unit)
    log_lams = qs * log_norms
    if not isinstance(prior.lam, NormPrior):
        with np.errstate(divide="ignore"):
            least, most = np.log(np.array(value_range(prior.lam), dtype=float))
        margin = min(0.01, (most - least) / 2)
        log_lams = np.clip(log_lams, least + margin, most - margin)
    # A fixed lam suits only some q. Otherwise these chances are equal.
    chances = special.softmax(-(((log_norms - log_lams / qs) / NORM_SPREAD) ** 2) / 2)
    shares = (np.arange(settings.chains) + 0.5) / settings.chains
    rng, limits, starts = np.random.default_rng(settings.seed), start_sizes(rows), []
    for at in np.searchsorted(np.cumsum(chances), shares):
        q, log_scale = qs[at], -log_lams[at] / qs[at]
        sizes = np.ones(rows.shape[1])
        log_sizes = log_scale + np.log(rng.gamma(1 + 1 / q, size=features)) / q
        sizes[:features] = np.exp(np.minimum(log_sizes, np.log(LARGEST_START / unit)))
        sizes[features:] = limits[features:]
        weights = rng.uniform(-1, 1, len(sizes)) * sizes
        starts.append(State.at(Point(weights, rows @ weights, q, log_scale)))
    return starts
