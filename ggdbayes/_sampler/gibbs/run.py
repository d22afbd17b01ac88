"""Which moves make up a sweep of the exact sampler, how its chains start, and how long they run.

Every move leaves the posterior exactly as it is, so the choice affects only the speed.

Where q is fixed and the weights are not sparse, one move takes them all: `leapfrog` where the
likelihood is smooth, and `billiard` where the rows act as hard walls.

Where q is small or inferred, chains must jump between sets of features. A sweep then moves q and
the scale (`hyperparameters`) and redraws the `small_weights`, for some rounds, since q can move on
only once the weights have. Where many rows bind the weights together, it adds a `leapfrog` move,
or for sparse rows a pass over `each_weight` and some `swaps`. It ends with the `large_weights` and
the `lines`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import special
from scipy.sparse.linalg import lsqr

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._data.matrices import dense
from ggdbayes._model.families import Family
from ggdbayes._model.prior import COVARIATE_SD, NormPrior, Prior, value_range
from ggdbayes._model.typical_norm import log_typical_norm
from ggdbayes._sampler import noise
from ggdbayes._sampler.chains import Chains, Draws, Move, Settings, Sweep, check_draws_fit, running
from ggdbayes._sampler.gibbs import (
    billiard,
    each_weight,
    hyperparameters,
    large_weights,
    leapfrog,
    lines,
    quantiles,
    small_weights,
    swaps,
)
from ggdbayes._sampler.gibbs.local_scales import is_halved
from ggdbayes._sampler.gibbs.state import Data, Free, Moved, State, Tuning
from ggdbayes._sampler.matrices import DenseMatrix, SparseMatrix, device_matrix

# The limits below are rules of thumb. benchmarks/sampler_mixing.py runs each kind of sweep.
SPARSE_Q = 0.2  # Below this, draws can be sparse, and chains must jump between sets of features.
# Below this q, a feature that occurs in one class only can take a weight far out in the prior's
# tail. A leapfrog path crosses that tail in tiny steps, and `large_weights` by factors.
HEAVY_Q = 0.5
WALL_SCORES = 1e3  # A fixed prior whose typical scores exceed this makes every row a wall.
SPARSEST_Q = 0.08  # Below this, a few weights dwarf the rest, and a billiard's flights never end.
FITTED_SCORE = 20.0  # Far beyond the scores, near 1, by which the chains' starts differ.
FEW_ROWS = 100  # Up to here, moves of a few weights at a time suffice even on tall data.
# A billiard sweep costs rows² × features, and needs X dense. It is the first choice for wide data
# within the first two limits, and takes over from a leapfrog that meets walls within the others.
WIDE_ROWS, WIDE_CELLS, WALL_ROWS, WALL_COST = 500, 5e7, 3000, 5e7
# A flight changes the weights' sizes slowly. With this many features for each row, a few passes of
# `small_weights` cost less than a flight and do three times as much. About half of their blocks are
# accepted if there is one for each so many squared rows. These were tuned on the leukemia data.
REDRAW_RATIO, REDRAWS, SQUARED_ROWS_A_BLOCK = 64, 3, 7
# The signs of walls: a short leapfrog step; a share of divergent draws; or few rows near the
# boundary, either for each weight or both in number and as a share of the rows.
WALL_STEP, WALL_DIVERGENCES, WALL_SHARE, SEPARABLE_ROWS, SEPARABLE_SHARE = 0.05, 0.01, 0.25, 8, 0.1
# Walls that meet at a sharp angle, as near-equal rows of opposite class do, make long flights.
# Warm-up keeps a running total of the bounces beyond a budget for each sweep (a CUSUM), and gives
# up on the billiard once that passes this many budgets.
BOUNCE_BUDGET, BOUNCE_PATIENCE = 4000, 5
# The steps of `large_weights` in a sweep should cost about as much as the rest of it. Each passes
# over every row, and among thousands of rows one seldom succeeds.
JUMP_ROWS, FEATURES_A_JUMP, LEAST_JUMPS, MOST_JUMPS, MOST_JUMP_ROWS = 8000, 4, 6, 64, 24_000
ROUNDS, ROUNDS_WITH_LEAPFROG = 6, 3
# The sweeps for each draw; over q where one move takes all the weights, since the autocorrelation
# time of a weight's size is then about 2/q. That keeps the largest R-hat of thousands of weights
# below 1.01. Warm-up, and a run that its caller will lengthen if need be, take 1/q.
SWEEPS = 3
LONG_ROWS = 2000  # So many rows fix the weights, and one sweep with jumps is enough for a draw.
NARROW_WEIGHTS = 200  # So few are compiled as small arrays, which on 50,000 × 50 is also faster.
TARGET_ACCEPT = 0.9


@dataclass(frozen=True)
class Repeated:
    """A move that makes some moves in turn, `times` over. Their statistics are averaged."""

    moves: tuple[Move, ...]
    times: int

    def __call__(
        self, state: State, key: jax.Array, family: Family, data: Data, tuning: Tuning
    ) -> Moved:
        def once(state: State, index: jax.Array) -> Moved:
            sweep = Sweep(self.moves, lambda *_: {})
            state, info = sweep(state, noise.fold_in(key, index), tuning, (family, data))
            return state, info.stats

        state, stats = jax.lax.scan(once, state, jnp.arange(self.times))
        return state, {name: values.mean() for name, values in stats.items()}


def obstacle(prior: Prior) -> str:
    """What this sampler needs and the prior lacks, or ""."""
    least, most = value_range(prior.q)
    if least < quantiles.LEAST_Q or most > quantiles.MOST_Q:
        return f"a q of at least {quantiles.LEAST_Q:g} and at most {quantiles.MOST_Q:g}"
    intercept = prior.intercept
    if intercept is not None and not (isinstance(intercept, dist.Normal) and intercept.loc == 0):
        return "an intercept prior that is a Normal centred at 0"
    return ""


def needs_jumps(X: Matrix, prior: Prior) -> bool:
    """Whether the prior lets a few weights carry scores of an ordinary size."""
    if not isinstance(prior.q, float) or prior.q >= SPARSE_Q or not isinstance(prior.lam, float):
        return bool(value_range(prior.q)[0] < SPARSE_Q)
    return prior.q < SPARSEST_Q or not _makes_walls(X, prior)


def _makes_walls(X: Matrix, prior: Prior) -> bool:
    """Whether the prior is fixed, and its typical scores are so large that every row is a wall."""
    if not (isinstance(prior.q, float) and isinstance(prior.lam, float)):
        return False
    log_norm = log_typical_norm(prior.q, X.shape[1]) - np.log(prior.lam) / prior.q
    return bool(log_norm + np.log(_entry_size(X)) >= np.log(WALL_SCORES))


def run_gibbs(X: Matrix, family: Family, prior: Prior, settings: Settings) -> Iterator[Draws]:
    """Draws of every site, and then on each request as many from a longer run."""
    rows, size = X.shape[0], X.shape[1] + (prior.intercept is not None)
    check_draws_fit(settings, family.width * size)
    # If every column is a covariate, the prior's q and lam describe their normal prior.
    normal = len(prior.covariates) == X.shape[1]
    problem = Problem.of(X, family, replace(prior, covariates=()) if normal else prior)
    if _must_jump(problem, normal):
        yield from _run_jumps(problem, settings)

    q = value_range(prior.q)[0]
    thin = settings.thin or math.ceil((1 if settings.judged else SWEEPS) / q)
    if wide := not normal and problem.wide and rows * size <= WIDE_CELLS:
        yield from _run_billiard(problem, settings, thin)
    elif settings.judged and q >= HEAVY_Q:  # Many rows hold the weights' sizes, whatever q is.
        thin = settings.thin or 1
    warm_thin = math.ceil(thin / SWEEPS)
    sweep, data, _ = sweep_for(problem, normal)
    tuning, last = tuning_for(settings, warm_thin), -(-settings.warmup // 4)
    with running(sweep, problem.starts(data, settings), (family, data), settings) as chains:
        chains.run(tuning, settings.warmup - last, warm_thin)
        late = chains.run(tuning, last, warm_thin)
        affordable = rows <= WALL_ROWS and rows**2 * size <= WALL_COST
        untried = affordable and not (wide or normal) and billiard.serves(family)
        if untried and _met_walls(X, family, late):
            yield from _run_billiard(problem, settings, thin)
        yield from chains.lengthening(tuning, thin)


@dataclass(frozen=True, eq=False)
class Problem:
    """A posterior with its columns parted into `features`, under the GGD, and the `free` ones.

    `slopes` and `curvatures` are the likelihood's derivatives where every score is 0.
    """

    features: Matrix
    free: Free
    places: Array
    family: Family
    prior: Prior
    slopes: Array
    curvatures: Array

    @classmethod
    def of(cls, X: Matrix, family: Family, prior: Prior) -> "Problem":
        (rows, count), width, covariates = X.shape, family.width, list(prior.covariates)
        slopes, curvatures = family.derivatives(np.zeros(width * rows))
        curvatures, copies = np.maximum(curvatures, 0), np.eye(width)
        columns = np.kron(copies, dense(X[:, covariates]).T)
        sds = np.full(len(columns), COVARIATE_SD)
        if prior.intercept is not None:
            columns = np.vstack([columns, np.kron(copies, np.ones(rows))])
            sds = np.append(sds, np.full(width, float(prior.intercept.scale)))
        is_covariate = np.isin(np.arange(count), covariates)
        places = np.argsort(np.argsort(np.tile(is_covariate, width), kind="stable"))
        features = X[:, np.flatnonzero(~is_covariate)] if covariates else X
        free = lines.free_weights(np.ascontiguousarray(columns), sds, curvatures)
        return cls(features, free, places, family, prior, np.asarray(slopes), curvatures)

    @property
    def wide(self) -> bool:
        """Whether there are few rows, and no more than the weights on each of their scores."""
        rows, features = self.features.shape
        return bool(rows <= min(features + len(self.free.sds) // self.family.width, WIDE_ROWS))

    def data(self, *, ranked: bool = False, walls: bool = False) -> Data:
        """For compiled code: `ranked` for `large_weights`, or for the billiard's `walls`."""
        X, width = dense(self.features) if walls else self.features, self.family.width
        single = not (ranked and _makes_walls(X, self.prior))
        if walls:
            single = self.wide and billiard.tolerates_single(X, self.free, self.prior)
        blocks = X.shape[0] ** 2 // SQUARED_ROWS_A_BLOCK + 1 if walls else None
        return Data(
            X=device_matrix(X, width, single=single, blocks=blocks),
            free=self.free,
            prior=self.prior.in_float64(),
            places=self.places,
            correlated=leapfrog.correlated_weights(X, width),
            ranking=large_weights.ranking_by(self._score_statistics()) if ranked else None,
        )

    def jumps(self) -> large_weights.Jumps:
        rows, features = self.features.shape
        steps = max(min(JUMP_ROWS // rows, features // FEATURES_A_JUMP, MOST_JUMPS), LEAST_JUMPS)
        return large_weights.Jumps(min(steps, -(-MOST_JUMP_ROWS // rows)))

    def starts(self, data: Data, settings: Settings, smooth: bool = True) -> list[State]:
        """Prior draws from sparse to dense, shrunk to scores near 1. `smooth` is for `leapfrog`."""
        rng, free, starts = np.random.default_rng(settings.seed), self.free, []
        learnt = leapfrog.first_adaptation(data, self.curvatures) if smooth else None
        widths = np.minimum(free.sds, start_sizes(free.columns.T))
        # No jump gets past a wall, so such chains start where every row is fitted, if they can.
        fitted = np.zeros(())
        if _makes_walls(self.features, self.prior) and needs_jumps(self.features, self.prior):
            wanted = FITTED_SCORE * np.sign(self.slopes).reshape(self.family.width, -1)
            fitted = np.array([lsqr(self.features, scores)[0] for scores in wanted])
        for q, log_scale in zip(*self._first_hyperparameters(settings.chains), strict=True):
            shape = self.family.width, self.features.shape[1]
            log_sizes = log_scale + np.log(rng.gamma(1 + 1 / q, size=shape)) / q
            limits = math.sqrt(shape[1]) * start_sizes(self.features)
            coef = rng.uniform(-1, 1, shape) * np.exp(np.minimum(log_sizes, np.log(limits)))
            coef = fitted + coef / max(np.linalg.norm(coef / limits), 1)
            weights = widths * rng.uniform(-1, 1, len(widths))
            scores = np.ravel((self.features @ coef.T).T) + weights @ free.columns
            steps = hyperparameters.first_log_steps()
            parts = jax.tree.map(
                np.asarray, (coef.ravel(), weights, scores, q, log_scale, 0, steps)
            )
            starts.append(State(*parts)._replace(leapfrog=learnt))
        return starts

    def _first_hyperparameters(self, chains: int) -> tuple[Array, Array]:
        """Each chain's q and ln scale, with typical scores near 1 if the prior allows."""
        prior, features = self.prior, self.family.width * self.features.shape[1]
        qs = np.geomspace(*value_range(prior.q), 203 if prior.learns_q else 3)[1:-1]
        qs, norm = qs if prior.learns_q else np.array([prior.q]), 1 / _entry_size(self.features)
        if isinstance(prior.lam, NormPrior):
            norm, least, most = min(norm, prior.lam.scale), -np.inf, np.inf
        else:
            with np.errstate(divide="ignore"):
                least, most = np.log(np.array(value_range(prior.lam), dtype=float))
        wanted, margin = (
            np.log(norm) - log_typical_norm(qs, features),
            min(0.01, (most - least) / 2),
        )
        log_scales = -np.clip(-qs * wanted, least + margin, most - margin) / qs
        # A fixed lam suits only some q. Otherwise these chances are equal.
        chances = special.softmax(-((log_scales - wanted) ** 2) / 4)
        chosen = np.searchsorted(np.cumsum(chances), (np.arange(chains) + 0.5) / chains)
        return qs[chosen], log_scales[chosen]

    def _score_statistics(self) -> Array:
        """Each weight's score statistic, after one Newton step in the free weights."""
        free, by_class = self.free.columns, (self.family.width, -1)
        step = np.linalg.lstsq((free * self.curvatures) @ free.T, free @ self.slopes)[0]
        residuals = self.slopes - self.curvatures * (step @ free)
        information = self.curvatures.reshape(by_class) @ self.features**2
        slopes = residuals.reshape(by_class) @ self.features
        return np.ravel(slopes / np.sqrt(information + np.finfo(float).tiny))


def start_sizes(X: Matrix) -> Array:
    """For each column, a weight that keeps scores near 1, where the likelihood is smooth."""
    norms = np.sqrt(np.asarray((X**2).sum(axis=0)) * X.shape[1] / X.shape[0])
    return 1 / np.where(norms > 0, norms, 1)


def sweep_for(problem: Problem, normal: bool = False) -> tuple[Sweep, Data, bool]:
    """The sweep that needs no billiard, its data, and whether it has a `leapfrog` move.

    `normal` says that every weight has a normal prior.
    """
    family, prior = problem.family, problem.prior
    moves: list[Move]
    if not _must_jump(problem, normal):
        heavy = value_range(prior.q)[0] < HEAVY_Q
        moves = [leapfrog.Leapfrog(halved=is_halved(prior.q))]
        moves += [problem.jumps()] * heavy + [lines.move] * prior.learns_lam
        data = problem.data(ranked=heavy)
        return _sweep(moves, data), data, True
    data = problem.data(ranked=True)
    tall = problem.features.shape[0] > FEW_ROWS and not problem.wide
    rounds: tuple[Move, ...] = (hyperparameters.move,) * (prior.learns_q or prior.learns_lam)
    in_turn = tall and isinstance(data.X, SparseMatrix) and each_weight.serves(family)
    if in_turn:  # The pass leaves the jumps little to do.
        batches = each_weight.batches_of(problem.features, family)
        data = data._replace(batches=batches, matchings=swaps.matchings_of(problem.features))
        moves = [Repeated(rounds, ROUNDS), each_weight.move, swaps.move, large_weights.Jumps(1)]
    elif tall:
        small = Repeated((*rounds, small_weights.move), ROUNDS_WITH_LEAPFROG)
        moves = [small, leapfrog.Leapfrog(alone=False), problem.jumps()]
    else:
        moves = [Repeated((*rounds, small_weights.move), ROUNDS), problem.jumps()]
    return _sweep([*moves, lines.move], data), data, tall and not in_turn


def _must_jump(problem: Problem, normal: bool) -> bool:
    if problem.prior.learns_q or needs_jumps(problem.features, problem.prior):
        return True
    return not normal and problem.wide and not billiard.serves(problem.family)


def _run_jumps(problem: Problem, settings: Settings) -> Iterator[Draws]:
    sweep, data, smooth = sweep_for(problem)
    starts = problem.starts(data, settings, smooth)
    thin = settings.thin or (1 if data.X.rows >= LONG_ROWS else SWEEPS)
    with running(sweep, starts, (problem.family, data), settings) as chains:
        tuning = tuning_for(settings, thin)
        chains.run(tuning, settings.warmup, thin)
        yield from chains.lengthening(tuning, thin)


def _run_billiard(problem: Problem, settings: Settings, thin: int) -> Iterator[Draws]:
    """Draws by the billiard move, or none if warm-up shows that its flights are too long."""
    prior, (rows, features) = problem.prior, problem.features.shape
    moves: list[Move] = [billiard.Billiard(is_halved(prior.q)), *[lines.move] * prior.learns_lam]
    if features >= REDRAW_RATIO * rows and HEAVY_Q <= value_range(prior.q)[0] < 1:
        moves.insert(0, Repeated((small_weights.move,), REDRAWS))
        thin = settings.thin or math.ceil(thin / REDRAWS)
    data, sweep, warm_thin = problem.data(walls=True), _sweep(moves), math.ceil(thin / SWEEPS)
    tuning = tuning_for(settings, warm_thin)
    starts = problem.starts(data, settings, smooth=False)
    with running(sweep, starts, (problem.family, data), settings) as chains:
        if _flights_are_short(chains, tuning, settings.warmup, warm_thin):
            yield from chains.lengthening(tuning, thin)


def _flights_are_short(chains: Chains, tuning: Tuning, warmup: int, thin: int) -> bool:
    """Warm up for as long as they are."""
    excess = 0.0
    for _ in range(warmup):
        bounces = chains.run(tuning, 1, thin).stats["n_steps"].mean() / thin
        excess = max(excess + bounces - BOUNCE_BUDGET, 0)
        if excess > BOUNCE_PATIENCE * BOUNCE_BUDGET:
            return False
    return True


def _met_walls(X: Matrix, family: Family, late: Draws) -> bool:
    """Whether the last draws of the leapfrog's warm-up show that the rows act as walls."""
    curvatures = family.derivatives(late.scores(X))[1].mean(axis=(0, 1))
    greatest = family.derivatives(np.zeros(X.shape[0]))[1]  # That of a row on the boundary.
    counted = (greatest > 0) & ((abs(X).sum(axis=1) > 0) | ("intercept" in late.sites))
    near_boundary = np.sum(curvatures[counted] / greatest[counted])
    separable = min(SEPARABLE_ROWS, SEPARABLE_SHARE * counted.sum())
    return bool(
        near_boundary < max(WALL_SHARE * X.shape[1], separable)
        or np.median(late.stats["step_size"]) < WALL_STEP
        or late.diverging.mean() > WALL_DIVERGENCES
    )


def _sweep(moves: list[Move], data: Data | None = None) -> Sweep:
    narrow = data and isinstance(data.X, DenseMatrix) and data.X.shape[1] <= NARROW_WEIGHTS
    return Sweep((*moves, _count_sweep), _record, data.X.values.size if data and narrow else None)


def _count_sweep(state: State, *_: object) -> Moved:
    return state._replace(age=state.age + 1), {}


def _record(state: State, data: Data) -> dict[str, jax.Array]:
    weights, prior = jnp.append(state.coef, state.free), data.prior
    sites = {"coef": weights[data.places] if prior.covariates else state.coef}
    if prior.intercept is not None:
        sites["intercept"] = jnp.squeeze(weights[len(data.places) :])
    if prior.learns_q:
        sites["q"] = state.q
    if prior.learns_lam:
        sites["lam"] = jnp.exp(-state.q * state.log_scale)
    return sites


def tuning_for(settings: Settings, warm_thin: int) -> Tuning:
    """The tuning of a run whose warm-up makes `warm_thin` sweeps for each draw."""
    accept = settings.target_accept or TARGET_ACCEPT
    return Tuning(np.array(settings.warmup * warm_thin), np.array(accept))


def _entry_size(X: Matrix) -> float:
    """The root mean square of the entries."""
    return float(np.sqrt((X**2).sum() / (X.shape[0] * X.shape[1]))) or 1.0
