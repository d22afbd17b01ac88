"""Moves of one weight to or from zero, judged on the true objective.

For q < 1 the penalty's slope is infinite at zero, so derivatives cannot see these moves.
"""

import numpy as np
from scipy import sparse

from ggdbayes._base.inputs import Array, Matrix
from ggdbayes._solver.newton import Point
from ggdbayes._solver.problem import Problem, log_loss, log_loss_derivatives

# Cells handled at once: enough to hide NumPy's fixed costs, few enough to stay in cache.
CHUNK_CELLS = 60_000
# The search along a weight moves on by at least this factor, which is its resolution.
LEAST_GROWTH = 1.02
# A smaller weight moves no margin by more than this, so its gain is lost in rounding.
LEAST_WEIGHT = 1e-8
# Once a weight is known to pay, its size is refined until this share of its gain is left.
GAIN_ACCURACY = 0.05
# Each probe skips a stretch that cannot pay, and few weights need more than five.
MOST_PROBES = 60
CROSSING_ITERATIONS = 6  # Any number is safe; more skip further.


def jump(problem: Problem, point: Point, least_gain: float) -> Array | None:
    """Weights that are better by more than `least_gain`, if a jump of one weight gains that."""
    w = point.w
    margins = problem.margins(w)
    leaving = ((w != 0) & (problem.prices > 0)).nonzero()[0]
    refund = problem.prices[leaving] * np.abs(w[leaving]) ** problem.q
    leaving_gains = refund + _probe(problem, margins, leaving, -w[leaving])[0]
    entering, sizes, entering_gains = _entries(problem, w, margins)

    index = np.concatenate([leaving, entering])
    values = np.concatenate([np.zeros(len(leaving)), sizes])
    gains = np.concatenate([leaving_gains, entering_gains])
    chosen = (-gains).argsort(kind="stable")[: np.count_nonzero(gains > least_gain)]
    # Jumps interfere, so halve the batch for as long as that helps; the best alone always pays.
    best, lowest = None, point.objective - least_gain
    while len(chosen):
        trial = w.copy()
        trial[index[chosen]] = values[chosen]
        value = problem.objective(trial)
        if value < lowest:
            best, lowest = trial, value
        elif best is not None:
            break
        chosen = chosen[: len(chosen) // 2]
    return best


def _entries(problem: Problem, w: Array, margins: Array) -> tuple[Array, Array, Array]:
    """The zero weights that might pay, with the best value found for each and its gain.

    Along one weight the fall in loss is concave, so it lies below each of its tangents. No size
    pays before the tangent overtakes the penalty, and the search skips to that point.
    """
    q = problem.q
    pull, curvature = problem.derivatives(margins)
    index = ((w == 0) & (problem.prices > 0) & (pull != 0)).nonzero()[0]
    log_ceiling = np.log(max(problem.loss(margins), np.finfo(float).tiny))
    log_prices = np.log(problem.prices[index])
    log_sizes = (log_prices - np.log(np.abs(pull[index]))) / (1 - q)
    affordable = log_prices + q * log_sizes < log_ceiling
    index, sizes = index[affordable], np.maximum(np.exp(log_sizes[affordable]), LEAST_WEIGHT)
    # As |A| ≤ 1, curvature decays no faster than exp(−size), which bounds the slope left there.
    slope_left = np.abs(pull[index]) + (problem.squares @ curvature)[index] * np.expm1(-sizes)
    hopeful = (slope_left > 0) | (sizes == LEAST_WEIGHT)
    index, sizes = index[hopeful], sizes[hopeful]

    sides, prices = np.sign(pull[index]), problem.prices[index]
    best_sizes, best_gains = np.zeros((2, len(index)))
    live = np.arange(len(index))
    for _ in range(MOST_PROBES):
        if not len(live):
            break
        fall, slope, bend = _probe(problem, margins, index[live], sides[live] * sizes)
        slope, price = slope * sides[live], prices[live]
        gain = fall - price * sizes**q
        better = gain > best_gains[live]
        best_sizes[live[better]], best_gains[live[better]] = sizes[better], gain[better]
        with np.errstate(all="ignore"):
            excess = slope - q * price * sizes ** (q - 1)
            refined = sizes + np.clip(excess / bend, -sizes / 2, 3 * sizes + 2)
            crossing = sizes
            for _ in range(CROSSING_ITERATIONS):
                crossing = sizes + (price * crossing**q - fall) / slope
            go_on = np.where(
                best_gains[live] > 0,
                better & (excess**2 > 2 * GAIN_ACCURACY * gain * bend),
                (slope > 0) & (np.log(price) + q * np.log(crossing) < log_ceiling),
            )
        sizes = np.where(better, refined, np.maximum(crossing, LEAST_GROWTH * sizes))[go_on]
        live = live[go_on]
    return index, sides * best_sizes, best_gains


def _probe(problem: Problem, margins: Array, index: Array, steps: Array) -> Array:
    """For each weight moved alone: the fall in loss, that fall's slope, and minus its curvature."""
    A, losses = problem.A, log_loss(margins)
    result = np.empty((3, len(index)))
    cells = A.indptr[index + 1] - A.indptr[index] if sparse.issparse(A) else A.shape[1]
    chunk = max(1, int(CHUNK_CELLS * len(index) / max(1, np.broadcast_to(cells, len(index)).sum())))
    for start in range(0, len(index), chunk):
        part = slice(start, start + chunk)
        result[:, part] = _probe_block(A[index[part]], problem.counts, margins, losses, steps[part])
    return result


def _probe_block(
    block: Matrix, counts: Array, margins: Array, losses: Array, steps: Array
) -> list[Array]:
    if sparse.issparse(block):
        cells, rows = block.data, block.indices
        moved = margins[rows] + cells * np.repeat(steps, np.diff(block.indptr))
        losses, counts = losses[rows], counts[rows]
    else:
        cells, moved = block, margins + block * steps[:, None]
    misfit, curvature = log_loss_derivatives(moved)
    terms = [losses - log_loss(moved), misfit * cells, curvature * cells**2]
    if sparse.issparse(block):
        return [np.add.reduceat(term * counts, block.indptr[:-1]) for term in terms]
    return [term @ counts for term in terms]
