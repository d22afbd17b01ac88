"""Damped Newton steps that keep each weight on its side of zero, or set it to exactly zero.

The step counts and factors below are rules of thumb. They affect the speed, and not the minimum's
accuracy, which `tol` sets.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._solver.objective import Objective
from ggdbayes._solver.systems import Factorised, Iterated, newton_system

# At q = 1 a step admits this many new weights, or as many as are in use if that is more.
LEAST_ENTRANTS = 10
# Data with many rows carry larger supports. There a step may admit one weight for every
# ROWS_PER_ENTRANT rows, up to LONG_ENTRANTS.
ROWS_PER_ENTRANT, LONG_ENTRANTS = 20, 100
# Levenberg-Marquardt damping, as a share of the Hessian's diagonal. The floor keeps
# collinear columns factorisable.
FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 1e-3, 1e-12, 1e12
# Damping falls after a full step, rises after a shortened one, and rises most when none helps.
FULL_STEP_DIVISOR, SHORT_STEP_FACTOR, FAILED_STEP_FACTOR = 10, 4, 100
# A step is solved at most this often. Each time, the weights that crossed zero are pinned there.
MOST_PINNING_ROUNDS = 4
# An iterated solve cuts its residual to this share, and further near the minimum, which makes
# convergence superlinear.
LOOSEST_SOLVE = 0.3
# A step is halved at most this often before more damping is tried instead.
MOST_HALVINGS = 8
# Armijo's share of the predicted fall, and the relative rise that rounding can fake.
SUFFICIENT_FALL, ROUNDING = 1e-4, 1e-14
# From this q on, the penalty is smooth enough at zero for a step to pass through it.
SMOOTH_Q = 1.5
# Caps the penalty's curvature, which is infinite at zero for q < 2.
MOST_CURVATURE = 1e250

Moved: TypeAlias = tuple[Array, Array, float, float]
"""New weights, scores and objective, and the share of the step that was taken."""


class Point(NamedTuple):
    """Weights, their objective, whether the work ran to its end, and its Newton iterations."""

    w: Array
    objective: float
    converged: bool
    steps: int


def descend(objective: Objective, w: Array, max_iter: int, tol: float) -> Point:
    """Go downhill from w to a local minimum. For q < 1, zero weights stay zero.

    The residual is max_j |∂F/∂w_j| / √(F·c_j), where F is the objective and c_j its convex
    curvature in w_j: the root of twice the share of F that a Newton step in one weight would
    remove. It does not depend on the units of the features or of the sample weights.
    """
    w = w.copy()
    index = objective.in_use(w) if objective.q < 1 else np.arange(len(w))
    block = objective.restrict(index) if objective.q < 1 else objective
    scores = block.scores(w[index])
    value = block.loss(scores) + block.penalty(w[index])
    damping = FIRST_DAMPING
    for steps in range(1, max_iter + 1):
        if objective.q == 1:
            gradient, curvature = objective.derivatives(scores)
            previous, index = index, _working_set(objective, w, gradient)
            if not np.array_equal(previous, index):
                block = objective.restrict(index)
            gradient = gradient[index]
        else:
            if objective.q < 1 and len(kept := block.in_use(w[index])) < len(index):
                block, index = block.restrict(kept), index[kept]
            gradient, curvature = block.derivatives(scores)
        if not len(index):
            return Point(w, value, True, steps)
        model = _QuadraticModel(block, w[index], gradient, newton_system(block, curvature))
        residual = model.residual(value)
        if residual <= tol:
            if not (moved := model.leave_saddle(scores, value)):
                return Point(w, value, True, steps)
            w[index], scores, value, _ = moved
            continue
        if steps == 1:
            damping = max(min(damping, residual), LEAST_DAMPING)
        while not (moved := model.advance(scores, value, damping, residual, tol)):
            damping *= FAILED_STEP_FACTOR
            if damping > MOST_DAMPING:
                return Point(w, value, False, steps)
        w[index], scores, value, length = moved
        if length == 1:
            damping = max(damping / FULL_STEP_DIVISOR, LEAST_DAMPING)
        else:
            damping = min(damping * SHORT_STEP_FACTOR / length, MOST_DAMPING)
    return Point(w, value, False, max_iter)


def _working_set(objective: Objective, w: Array, gradient: Array) -> Array:
    """The weights in use, and the zero ones whose gradient most exceeds their penalty weight."""
    used = objective.in_use(w)
    wanted = np.abs(gradient) > objective.penalty_weights
    wanted[used] = False
    entrants = wanted.nonzero()[0]
    rows = len(objective.family.weights)
    room = max(LEAST_ENTRANTS, len(used), min(rows // ROWS_PER_ENTRANT, LONG_ENTRANTS))
    if len(entrants) > room:
        ratio = objective.penalty_weights[entrants] / np.abs(gradient[entrants])
        entrants = entrants[ratio.argpartition(room)[:room]]
    return np.sort(np.concatenate([used, entrants]))


class _QuadraticModel:
    """The objective to second order around w, within one orthant."""

    def __init__(
        self, block: Objective, w: Array, gradient: Array, system: Factorised | Iterated
    ) -> None:
        self.block, self.w, self.system = block, w, system
        q, penalised = block.q, block.penalty_weights > 0
        self.sides = np.sign(np.where(w == 0, -gradient, w)) * penalised
        sizes = np.where(penalised, np.abs(w), 1.0)
        penalty_slope = q * block.penalty_weights * sizes ** (q - 1)
        self.slope = self.sides * penalty_slope + gradient
        if q < 1:
            self.penalty_curvature = (q - 1) * penalty_slope / sizes
        elif q == 1:
            self.penalty_curvature = np.zeros(len(w))
        else:
            self.penalty_curvature = _secant_curvature(block, w, gradient, self.slope)
        if q >= SMOOTH_Q:
            self.sides = np.zeros(len(w))
        if block.precisions is not None:
            self.slope += block.precisions * w
            self.penalty_curvature += block.precisions

    def residual(self, value: float) -> float:
        """The residual that `descend` defines."""
        curvature = self.system.diagonal + np.maximum(self.penalty_curvature, 0)
        return float((np.abs(self.slope) / np.sqrt(curvature)).max()) / math.sqrt(value or 1.0)

    def advance(
        self, scores: Array, value: float, damping: float, residual: float, tol: float
    ) -> Moved | None:
        """One Newton step, or None if none helps at this damping."""
        # Where saturated rows leave no curvature, the slope's term keeps the step finite.
        shift = damping * (self.system.diagonal + np.abs(self.slope) / (1 + np.abs(self.w)))
        if extra := self.system.extra_damping(residual):
            shift += extra * self.system.diagonal
        accuracy = min(LOOSEST_SOLVE, max(residual**0.25, LOOSEST_SOLVE * tol / residual))
        step = self._step(shift + self.penalty_curvature, accuracy)
        if step is None and self.block.q < 1:
            # Without the concave term this is a step of reweighted L1, whose model is convex.
            step = self._step(shift + np.maximum(self.penalty_curvature, 0), accuracy)
        if step is None or not (fall := -float(self.slope @ step)) > 0:
            return None
        return self._line_search(scores, step, value * (1 + ROUNDING), fall)

    def leave_saddle(self, scores: Array, value: float) -> Moved | None:
        """A step along negative curvature, if there is any. Symmetric data lead to saddles."""
        direction = (
            self.system.concave_direction(self.penalty_curvature) if self.block.q < 1 else None
        )
        if direction is None:
            return None
        penalised = self.sides != 0
        step = direction / np.abs(direction[penalised] / self.w[penalised]).max() / 2
        return self._line_search(scores, step, value * (1 - ROUNDING), 0.0)

    def _line_search(self, scores: Array, step: Array, ceiling: float, fall: float) -> Moved | None:
        change = self.block.matrix.scores(step)
        for halvings in range(MOST_HALVINGS):
            length = 0.5**halvings
            w, moved = self.w + step, scores + change
            trial = self.block.loss(moved) + self.block.penalty(w)
            if trial <= ceiling - SUFFICIENT_FALL * length * fall:
                return w, moved, trial, length
            step, change = step / 2, change / 2
        return None

    def _step(self, shift: Array, accuracy: float) -> Array | None:
        step = np.zeros(len(self.w))
        free = step == 0
        for _ in range(MOST_PINNING_ROUNDS):
            solved = self.system.solve(shift, self.slope, step, free, accuracy)
            if solved is None:
                return None
            crossed = self.sides * (self.w + solved) < 0
            if not np.count_nonzero(crossed):
                return solved
            step = np.where(crossed, -self.w, solved)
            free &= ~crossed
        return step


def _secant_curvature(block: Objective, w: Array, gradient: Array, slope: Array) -> Array:
    """For q > 1, the penalty's mean curvature from w to where its slope would cancel the loss's.

    The curvature at w itself is infinite at zero and misleading near it.
    """
    q, penalty_weights = block.q, block.penalty_weights
    with np.errstate(all="ignore"):
        gap = w + np.sign(gradient) * (np.abs(gradient) / (q * penalty_weights)) ** (1 / (q - 1))
        tangent = q * (q - 1) * penalty_weights * np.abs(w) ** (q - 2)
        apart = np.abs(gap) > math.sqrt(ROUNDING) * np.abs(w)
        curvature = np.where(apart, np.abs(slope / gap), tangent)
    return np.where(penalty_weights > 0, np.minimum(curvature, MOST_CURVATURE), 0.0)
