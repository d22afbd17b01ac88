"""Which starts and which moves make up one fit."""

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._solver.exchanges import LARGEST_SUPPORT, exchange
from ggdbayes._solver.jumps import jump
from ggdbayes._solver.newton import Point, descend
from ggdbayes._solver.objective import Expansion, Objective
from ggdbayes._solver.rescaling import Rescaled

# A move must lower the objective by this share of it, which is far above rounding.
LEAST_GAIN = 1e-9
# Residuals for a fit that only seeds another, and for one that moves are judged against.
SEED_TOL, SEARCH_TOL = 3e-2, 1e-4
# A final descent that gains a larger share of the objective has left the point at which moves
# were judged. This is a hundred times the gain that SEARCH_TOL leaves to be had.
POLISH_GAIN = 1e-6
# Each start is the lasso at one of these multiples of lam, refitted at a q halfway to the target.
# The weaker lasso keeps features that are useful only together.
START_MULTIPLES = (1.0, 1 / 3)
# The second start is skipped if the first ends with more weights than this. On large supports it
# gains a fraction of a percent for twice the time.
LARGEST_RESTARTED = 50
# From this q on, and with more rows than weights, the weaker lasso is the only start. In 80 fits to
# five such data sets it did as well as both. On two sets of genes it was up to 23% worse.
MILD_Q = 0.5
# From more than this multiple of the objective at zero, Newton steps only crawl.
ABSURD_START = 10.0
START_SHRINKAGE = 10  # Such a start is divided by this until it is within reach.
# A starting weight below this moves no score, and its penalty's curvature could overflow.
NEGLIGIBLE_START = 1e-16
# On a support too large for exchanges, jumps get their turn after this many Newton steps.
STEPS_BETWEEN_JUMPS = 4


def solve(
    rescaled: Rescaled, q: float, lam: float, start: Array | None, max_iter: int, tol: float
) -> Point:
    """One fit, from `start` or else from the solver's own starts."""
    objective = rescaled.objective(q, lam)
    zero = np.zeros(len(objective.penalty_weights))
    if q >= 1:
        return descend(objective, zero if start is None else start, max_iter, tol)
    search = LocalSearch(objective, max_iter)
    if start is None:
        lasso, found = zero, [search.descend(objective, zero, SEARCH_TOL)]
        is_mild = q >= MILD_Q and len(objective.family.weights) > len(zero)
        for multiple in START_MULTIPLES[-1:] if is_mild else START_MULTIPLES:
            lasso = search.descend(rescaled.objective(1.0, multiple * lam), lasso, SEED_TOL).w
            w = search.descend(rescaled.objective((1 + q) / 2, multiple * lam), lasso, SEED_TOL).w
            found.append(search.improve(w, with_jumps=False))
            if np.count_nonzero(found[-1].w) > LARGEST_RESTARTED:
                break
        start = min(found, key=lambda point: point.objective).w
    for _ in range(max_iter):
        best = search.improve(start)
        final = search.descend(objective, best.w, tol)
        # Moves were judged at `best`, so they are judged again if polishing went far from it.
        settled = final.objective >= best.objective * (1 - POLISH_GAIN)
        if settled or not (best.converged and final.converged):
            break
        start = final.w
    converged = settled and best.converged and final.converged
    return final._replace(converged=converged, steps=search.steps)


class LocalSearch:
    """Local search at one q < 1 and lam, which remembers where exchanges led nowhere."""

    def __init__(self, objective: Objective, max_iter: int) -> None:
        self.objective, self.max_iter = objective, max_iter
        self.steps = 0
        self.dead_ends: set[bytes] = set()

    def descend(self, objective: Objective, w: Array, tol: float, most: int | None = None) -> Point:
        """`newton.descend`, with its iterations counted."""
        point = descend(objective, w, min(most or self.max_iter, self.max_iter), tol)
        self.steps += point.steps
        return point

    def improve(self, w: Array, *, with_jumps: bool = True) -> Point:
        """Alternate descents and moves until no move pays."""
        objective = self.objective
        for _ in range(self.max_iter):
            if np.count_nonzero(w) > LARGEST_SUPPORT and with_jumps:
                point = self.descend(objective, w, SEARCH_TOL, STEPS_BETWEEN_JUMPS)
                at = Expansion.of(objective, point.w)
                moved = jump(objective, at, LEAST_GAIN * point.objective)
                w = point.w if moved is None else moved
                if moved is not None:
                    continue
            point = self.descend(objective, w, SEARCH_TOL)
            least_gain, support = LEAST_GAIN * point.objective, point.w.nonzero()[0].tobytes()
            if support in self.dead_ends and not with_jumps:
                return point
            at, moved = Expansion.of(objective, point.w), None
            if support not in self.dead_ends:
                moved = exchange(objective, at, point.objective - least_gain)
            if moved is None:
                self.dead_ends.add(support)
                moved = jump(objective, at, least_gain) if with_jumps else None
            if moved is None:
                return point
            w = moved
        return point._replace(converged=False)


def within_reach(objective: Objective, start: Array) -> Array:
    """A caller's start, shrunk until its objective is not absurdly above that of zero weights."""
    ceiling = ABSURD_START * objective.value(np.zeros(len(start)))
    start = np.nan_to_num(start)
    with np.errstate(all="ignore"):
        while not objective.value(start) <= ceiling:
            start = start / START_SHRINKAGE
    return np.where(np.abs(start) < NEGLIGIBLE_START, 0.0, start)
