"""Which starts and which moves make up one fit, and where a path begins."""

import numpy as np

from ggdbayes._data.inputs import Array
from ggdbayes._solver.design import Design
from ggdbayes._solver.exchanges import LARGEST_SUPPORT, exchange
from ggdbayes._solver.jumps import jump
from ggdbayes._solver.newton import Point, descend
from ggdbayes._solver.problem import Problem

# A move must lower the objective by this share of it, which is far above rounding.
LEAST_GAIN = 1e-9
# Residuals for a fit that only seeds another, and for one that moves are judged against.
SEED_TOL, SEARCH_TOL = 3e-2, 1e-4
POLISH_GAIN = 1e-6  # A hundred times the share of the objective that SEARCH_TOL leaves.
# A route fits the lasso at a multiple of lam, then lowers q in stages, given as shares of the
# way from 1. A weaker lasso keeps features that pay only in company.
ROUTES = ((1.0, (0.5,)), (1 / 3, (0.5,)))
# Later routes are tried while the best support is no larger than this. On larger ones the
# routes' luck averages out, and a second gains a fraction of a percent for twice the time.
LARGEST_RESTARTED = 50
# From more than this multiple of the objective at zero, Newton steps only crawl.
ABSURD_START = 10.0
# A starting weight below this moves no margin, and its penalty's curvature could overflow.
NEGLIGIBLE_START = 1e-16
# On a support too large for exchanges, jumps get their turn after this many Newton steps.
HURRIED_STEPS = 4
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
    search = _Search(problem, max_iter)
    if start is None:
        lasso, found = zero, [search.descend(problem, zero, SEARCH_TOL)]
        for multiple, stages in ROUTES:
            w = lasso = search.descend(design.problem(1.0, multiple * lam), lasso, SEED_TOL).w
            for share in stages:
                w = search.descend(
                    design.problem(1 - share * (1 - q), multiple * lam), w, SEED_TOL
                ).w
            found.append(search.improve(w, with_jumps=False))
            if np.count_nonzero(found[-1].w) > LARGEST_RESTARTED:
                break
        start = min(found, key=lambda point: point.objective).w
    for _ in range(max_iter):
        best = search.improve(start)
        final = search.descend(problem, best.w, tol)
        # Moves were judged at `best`, so they are judged again if polishing went far from it.
        settled = final.objective >= best.objective * (1 - POLISH_GAIN)
        if settled or not (best.converged and final.converged):
            break
        start = final.w
    converged = settled and best.converged and final.converged
    return final._replace(converged=converged, steps=search.steps)


class _Search:
    """Local search at one q < 1 and lam, which remembers where exchanges led nowhere."""

    def __init__(self, problem: Problem, max_iter: int) -> None:
        self.problem, self.max_iter = problem, max_iter
        self.steps = 0
        self.dead_ends: set[bytes] = set()

    def descend(self, problem: Problem, w: Array, tol: float, most: int | None = None) -> Point:
        """`newton.descend`, with its iterations counted."""
        point = descend(problem, w, min(most or self.max_iter, self.max_iter), tol)
        self.steps += point.steps
        return point

    def improve(self, w: Array, *, with_jumps: bool = True) -> Point:
        """Alternate descents and moves until no move pays."""
        for _ in range(self.max_iter):
            if np.count_nonzero(w) > LARGEST_SUPPORT and with_jumps:
                point = self.descend(self.problem, w, SEARCH_TOL, HURRIED_STEPS)
                moved = jump(self.problem, point, LEAST_GAIN * point.objective)
                w = point.w if moved is None else moved
                if moved is not None:
                    continue
            point = self.descend(self.problem, w, SEARCH_TOL)
            least_gain, support = LEAST_GAIN * point.objective, point.w.nonzero()[0].tobytes()
            moved = None if support in self.dead_ends else exchange(self.problem, point, least_gain)
            if moved is None:
                self.dead_ends.add(support)
                moved = jump(self.problem, point, least_gain) if with_jumps else None
            if moved is None:
                return point
            w = moved
        return point._replace(converged=False)


def within_reach(problem: Problem, start: Array) -> Array:
    """A caller's start, shrunk until its objective is not absurdly above that of zero weights."""
    ceiling = ABSURD_START * problem.objective(np.zeros(len(start)))
    start = np.nan_to_num(start)
    with np.errstate(all="ignore"):
        while not problem.objective(start) <= ceiling:
            start = start / 10
    return np.where(np.abs(start) < NEGLIGIBLE_START, 0.0, start)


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

    sizes = 2 * (1 - q) / (2 - q) * np.abs(pull[paid]) / (unit.data.squares @ curvature)[paid]
    lam, bracketed = float((ratios * sizes ** (1 - q)).max()) / (2 - q), False
    for _ in range(MOST_ENTRY_ROUNDS):
        w = _Search(design.problem(q, lam), max_iter).improve(null).w
        if penalty := unit.penalty(w):
            ratio = (rest.objective - unit.loss(unit.margins(w))) / penalty
            lam, bracketed = max(lam, ratio) * ENTRY_MARGIN, True
        elif bracketed:
            break
        else:
            lam /= 2
    return lam, null
