"""Moves of one weight to or from zero, judged on the true objective.

For q < 1 the penalty's slope is infinite at zero, so derivatives cannot see these moves.
"""

import numpy as np
from scipy import sparse

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._model.families.binomial import log_loss, log_loss_derivatives
from ggdbayes._solver.newton import Point
from ggdbayes._solver.objective import Objective

# Cells handled at once: enough to hide NumPy's fixed costs, few enough to stay in cache.
CHUNK_CELLS = 60_000
# The search along a weight moves on by at least this factor, which is its resolution.
LEAST_GROWTH = 1.02
# A smaller weight moves no margin by more than this, so its gain is lost in rounding.
LEAST_WEIGHT = 1e-8
# Once a weight is known to pay, its size is refined until this share of its gain is left.
GAIN_ACCURACY = 0.05
# A refinement adds at most this multiple of the size, plus a step that lets a tiny size grow.
LONGEST_REFINEMENT, FIRST_REFINEMENT = 3, 2
# Each probe skips a stretch that cannot pay, and few weights need more than five.
MOST_PROBES = 60
# After this many jumps in a row have been spoilt by earlier ones, the list is out of date.
MOST_REFUSALS = 100
# Rounds of ruling weights out by bounds, and of finding where a tangent meets the penalty. Any
# number is safe: more rounds only save probes.
SCREENING_ROUNDS, CROSSING_ITERATIONS = 4, 6
MOST_LOG_SIZE = 600.0  # A larger weight would overflow.


def jump(objective: Objective, point: Point, least_gain: float) -> Array | None:
    """Weights that are better by more than `least_gain`, if a jump of one weight gains that."""
    w = point.w
    margins = objective.margins(w)
    gradient, curvature = objective.derivatives(margins)
    diagonal = objective.matrix.squares @ curvature  # Of the Hessian.
    leaving, leaving_gains = _exits(objective, w, margins, gradient, diagonal)
    entering, sizes, entering_gains = _entries(objective, w, margins, gradient, diagonal)

    index = np.concatenate([leaving, entering])
    values = np.concatenate([np.zeros(len(leaving)), sizes])
    gains = np.concatenate([leaving_gains, entering_gains])
    chosen = (-gains).argsort(kind="stable")[: np.count_nonzero(gains > least_gain)]
    moved = _take_in_turn(objective, w, margins, index[chosen], values[chosen], least_gain)
    return None if np.array_equal(moved, w) else moved


def _take_in_turn(
    objective: Objective, w: Array, margins: Array, index: Array, values: Array, least_gain: float
) -> Array:
    """Make each jump that still pays after those before it."""
    A, q, is_sparse = objective.A, objective.q, sparse.issparse(objective.A)
    w, margins, losses = w.copy(), margins.copy(), log_loss(margins)
    penalty_changes = objective.penalty_weights[index] * (
        np.abs(values) ** q - np.abs(w[index]) ** q
    )
    refusals = 0
    for j, value, penalty_change in zip(index, values, penalty_changes, strict=True):
        if is_sparse:
            stored = slice(A.indptr[j], A.indptr[j + 1])
            rows, cells = A.indices[stored].astype(np.intp), A.data[stored]
        else:
            rows, cells = slice(None), A[j]
        moved = margins[rows] + (value - w[j]) * cells
        moved_losses = log_loss(moved)
        if objective.counts[rows] @ (losses[rows] - moved_losses) - penalty_change > least_gain:
            w[j], margins[rows], losses[rows], refusals = value, moved, moved_losses, 0
        elif (refusals := refusals + 1) > MOST_REFUSALS:
            break
    return w


def _most_fall(slope: Array, curvature: Array, size: Array) -> Array:
    """An upper bound on the fall in loss when one weight moves by `size`.

    `slope` and `curvature` are the fall's slope and the loss's curvature at the start. As |A| ≤ 1,
    curvature decays no faster than exp(−size) (the logistic loss is self-concordant).
    """
    return slope * size - curvature * (np.expm1(-size) + size)


def _exits(
    objective: Objective, w: Array, margins: Array, gradient: Array, diagonal: Array
) -> tuple[Array, Array]:
    """The non-zero weights that might be better at zero, and the gain from each."""
    index = ((w != 0) & (objective.penalty_weights > 0)).nonzero()[0]
    sizes = np.abs(w[index])
    penalty_savings = objective.penalty_weights[index] * sizes**objective.q
    hopeful = (
        penalty_savings + _most_fall(np.sign(w[index]) * gradient[index], diagonal[index], sizes)
        > 0
    )
    index = index[hopeful]
    return index, penalty_savings[hopeful] + _probe(objective, margins, index, -w[index])[0]


def _hopeful_entries(
    objective: Objective, w: Array, gradient: Array, diagonal: Array, ceilings: Array
) -> tuple[Array, Array]:
    """The zero weights that bounds alone cannot rule out, and the least size that could pay.

    The mean rate of fall only drops as a weight grows, and the penalty's must be below it.
    """
    q = objective.q
    index = (
        (w == 0) & (objective.penalty_weights > 0) & (ceilings > 0) & (gradient != 0)
    ).nonzero()[0]
    rates = np.abs(gradient[index])
    for _ in range(SCREENING_ROUNDS):
        log_penalty_weights = np.log(objective.penalty_weights[index])
        log_sizes = (log_penalty_weights - np.log(rates)) / (1 - q)
        keep = (log_penalty_weights + q * log_sizes < np.log(ceilings[index])) & (
            log_sizes < MOST_LOG_SIZE
        )
        index, sizes = index[keep], np.maximum(np.exp(log_sizes[keep]), LEAST_WEIGHT)
        rates = _most_fall(np.abs(gradient[index]), diagonal[index], sizes) / sizes
        index, sizes, rates = index[rates > 0], sizes[rates > 0], rates[rates > 0]
    return index, sizes


def _entries(
    objective: Objective, w: Array, margins: Array, gradient: Array, diagonal: Array
) -> tuple[Array, Array, Array]:
    """The zero weights that might pay, with the best value found for each and its gain.

    Along one weight the fall in loss is concave, so it lies below each of its tangents. No size
    pays before the tangent overtakes the penalty, and the search skips to that point.
    """
    q, ceilings = objective.q, objective.reachable_loss(margins)
    index, sizes = _hopeful_entries(objective, w, gradient, diagonal, ceilings)
    sides, penalty_weights = -np.sign(gradient[index]), objective.penalty_weights[index]
    best_sizes, best_gains = np.zeros((2, len(index)))
    live = np.arange(len(index))
    for _ in range(MOST_PROBES):
        if not len(live):
            break
        fall, slope, curvature = _probe(objective, margins, index[live], sides[live] * sizes)
        slope, penalty_weight = slope * sides[live], penalty_weights[live]
        gain = fall - penalty_weight * sizes**q
        better = gain > best_gains[live]
        best_sizes[live[better]], best_gains[live[better]] = sizes[better], gain[better]
        with np.errstate(all="ignore"):
            excess = slope - q * penalty_weight * sizes ** (q - 1)
            refined = sizes + np.clip(
                excess / curvature, -sizes / 2, LONGEST_REFINEMENT * sizes + FIRST_REFINEMENT
            )
            crossing = sizes
            for _ in range(CROSSING_ITERATIONS):
                crossing = sizes + (penalty_weight * crossing**q - fall) / slope
            go_on = np.where(
                best_gains[live] > 0,
                better & (excess**2 > 2 * GAIN_ACCURACY * gain * curvature),
                (slope > 0) & (penalty_weight * crossing**q < ceilings[index[live]]),
            )
        sizes = np.where(better, refined, np.maximum(crossing, LEAST_GROWTH * sizes))[go_on]
        live = live[go_on]
    return index, sides * best_sizes, best_gains


def _probe(objective: Objective, margins: Array, index: Array, steps: Array) -> Array:
    """For each weight moved alone: the fall in loss, that fall's slope, and minus its curvature."""
    A, losses = objective.A, log_loss(margins)
    result = np.empty((3, len(index)))
    cells = A.indptr[index + 1] - A.indptr[index] if sparse.issparse(A) else A.shape[1]
    chunk = max(1, int(CHUNK_CELLS * len(index) / max(1, np.broadcast_to(cells, len(index)).sum())))
    for start in range(0, len(index), chunk):
        part = slice(start, start + chunk)
        result[:, part] = _probe_block(
            A[index[part]], objective.counts, margins, losses, steps[part]
        )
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
