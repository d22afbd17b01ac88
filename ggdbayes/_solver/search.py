"""Which starts and which moves make up one fit."""

import numpy as np

from ggdbayes._base.inputs import Array
from ggdbayes._solver.design import Design
from ggdbayes._solver.jumps import jump
from ggdbayes._solver.newton import Point, descend
from ggdbayes._solver.problem import Problem

LEAST_GAIN = 1e-9


def solve(
    design: Design, q: float, lam: float, start: Array | None, max_iter: int, tol: float
) -> Point:
    """One fit."""
    problem = design.problem(q, lam)
    if start is None:
        start = np.zeros(len(problem.prices))
        if q < 1:
            start = descend(design.problem(1.0, lam), start, max_iter, 1e-3).w
    return _improve(problem, start, max_iter, tol)


def _improve(problem: Problem, w: Array, max_iter: int, tol: float) -> Point:
    for _ in range(max_iter):
        point = descend(problem, w, max_iter, tol)
        if problem.q >= 1 or (moved := jump(problem, point, LEAST_GAIN * point.objective)) is None:
            return point
        w = moved
    return point._replace(converged=False)


def entry_lam(design: Design, q: float, max_iter: int, tol: float) -> tuple[float, Array]:
    """The lam at which the first feature enters, and the weights there."""
    unit = design.problem(min(q, 1.0), 1.0)
    null = descend(design.problem(0.5, 1.0), np.zeros(len(unit.prices)), max_iter, tol)
    pull, curvature = unit.derivatives(unit.margins(null.w))
    paid = unit.prices > 0
    pull, prices, q = np.abs(pull[paid]), unit.prices[paid], unit.q
    sizes = 2 * (1 - q) / (2 - q) * pull / (unit.squares @ curvature)[paid]
    return float((pull * sizes ** (1 - q) / (2 - q) / prices).max(initial=0)) * 1.001 or 1.0, null.w
