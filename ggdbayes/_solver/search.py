"""Which starts and which moves make up one fit, and where a path begins."""

import numpy as np

from ggdbayes._base.inputs import Array
from ggdbayes._solver.design import Design
from ggdbayes._solver.exchanges import exchange
from ggdbayes._solver.jumps import jump
from ggdbayes._solver.newton import Point, descend
from ggdbayes._solver.problem import Problem

# A move must lower the objective by this share of it, which is far above rounding.
LEAST_GAIN = 1e-9
# Residuals for a fit that only seeds another, and for one that moves are judged against.
SEED_TOL, SEARCH_TOL = 1e-2, 1e-4
# A route fits the lasso at a multiple of lam, then lowers q in stages, given as shares of the
# way left to go. A weaker lasso keeps features that pay only in company.
ROUTES = ((1.0, (1.0, 2 / 3, 1 / 3)), (1 / 3, (1.0, 0.5)))
# Later routes are tried while the best support is no larger than this. On larger ones the
# routes' luck averages out, and a second gains a fraction of a percent for twice the time.
LARGEST_RESTARTED = 50
# A path starts this far above the first entry, so that rounding cannot admit the feature.
ENTRY_MARGIN = 1 + 1e-6
MOST_ENTRY_ROUNDS = 40  # The search for that lam converges superlinearly, in about five.
# For q > 1 nothing enters, so a path starts where no feature moves a margin by more than this.
SMALL_EFFECT = 0.01
# A gradient below this share of the rows' total weight is rounding, not signal.
LEAST_PULL = 1e-12


def solve(
    design: Design, q: float, lam: float, start: Array | None, max_iter: int, tol: float
) -> Point:
    """One fit, from `start` or else from the solver's own starts."""
    problem = design.problem(q, lam)
    zero = np.zeros(len(problem.prices))
    if q >= 1:
        return descend(problem, zero if start is None else start, max_iter, tol)
    if start is not None:
        return _finish(problem, _search(problem, start, max_iter), max_iter, tol)
    found: list[Point] = []
    steps = 0
    for multiple, stages in ROUTES:
        w = zero
        for share in stages:
            stage = design.problem(1 - (1 - share) * (1 - q), multiple * lam)
            seed = descend(stage, w, max_iter, SEED_TOL)
            w, steps = seed.w, steps + seed.steps
        found.append(_search(problem, w, max_iter))
        steps += found[-1].steps
        if np.count_nonzero(found[-1].w) > LARGEST_RESTARTED:
            break
    best = min(found, key=lambda point: point.objective)
    empty = descend(problem, zero, max_iter, SEARCH_TOL)
    if empty.objective < best.objective * (1 - LEAST_GAIN):
        best = _search(problem, empty.w, max_iter)
    return _finish(problem, best._replace(steps=steps), max_iter, tol)


def _search(problem: Problem, w: Array, max_iter: int) -> Point:
    """Alternate descents and moves until no move pays."""
    steps = 0
    for _ in range(max_iter):
        point = descend(problem, w, max_iter, SEARCH_TOL)
        steps += point.steps
        least_gain = LEAST_GAIN * point.objective
        moved = exchange(problem, point, least_gain)
        if moved is None:
            moved = jump(problem, point, least_gain)
        if moved is None:
            return point._replace(steps=steps)
        w = moved
    return Point(w, problem.objective(w), False, steps)


def _finish(problem: Problem, point: Point, max_iter: int, tol: float) -> Point:
    final = descend(problem, point.w, max_iter, tol)
    return Point(
        final.w, final.objective, final.converged and point.converged, final.steps + point.steps
    )


def entry_lam(design: Design, q: float, max_iter: int, tol: float) -> tuple[float, Array]:
    """The lam below which the first penalised feature enters, and the weights above it.

    At q = 1 this is the largest pull over price. For q < 1 it is the largest ratio of fall in
    loss to penalty, found by Dinkelbach's method: set lam to the ratio of whatever enters, until
    nothing does. If no feature has any pull, every lam gives the same fit and 1 is returned.
    """
    unit = design.problem(q, 1.0)
    paid = unit.prices > 0
    null = np.zeros(len(paid))
    rest = descend(unit.restrict((~paid).nonzero()[0]), null[~paid], max_iter, tol)
    null[~paid] = rest.w
    pull, curvature = unit.derivatives(unit.margins(null))
    paid &= np.abs(pull) > LEAST_PULL * unit.counts.sum()
    if not paid.any():
        return 1.0, null
    ratios = np.abs(pull[paid]) / unit.prices[paid]
    if q >= 1:
        return float(ratios.max()) * ENTRY_MARGIN / (q * SMALL_EFFECT ** (q - 1)), null

    sizes = 2 * (1 - q) / (2 - q) * np.abs(pull[paid]) / (unit.squares @ curvature)[paid]
    lam, bracketed = float((ratios * sizes ** (1 - q)).max()) / (2 - q), False
    for _ in range(MOST_ENTRY_ROUNDS):
        w = _search(design.problem(q, lam), null, max_iter).w
        if penalty := unit.penalty(w):
            ratio = (rest.objective - unit.loss(unit.margins(w))) / penalty
            lam, bracketed = max(lam, ratio) * ENTRY_MARGIN, True
        elif bracketed:
            break
        else:
            lam /= 2
    return lam, null
