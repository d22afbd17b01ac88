"""The density that the ranked sampler targets.

Of m weights from a GGD, the K largest are explicit. By Rényi's representation, the k-th largest
has the upper tail probability 1 − exp(−a_k/m), where the "arrival" a_k sums k independent
exponentials, the i-th scaled by m/(m − i + 1). The other weights are taken as normal, with the
variance that the GGD has below the K-th. All are then rescaled to a norm that is half-normal.

The intercept and the covariates are the "free" weights. Each column is held less its least-squares
fit by their columns, so that moving a weight to another column leaves their part of the fit alone.
A column's `effects` are therefore longer than the column: after its change to each row's score
comes its change to each free weight.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from ggdbayes._base.arrays import Array
from ggdbayes._model.families import Family

# The table of sizes. Halving either step moves no tabulated size by as much as 1%.
Q_NODES, ARRIVAL_NODES = 48, 112
LEAST_LOG_ARRIVAL = -16.0  # The first arrival is earlier than this once in ten million draws.
MOST_ARRIVAL_RATIO = 4.0  # The last one is later than this many times its mean more rarely still.


class Model(NamedTuple):
    """The arrays of the density. An "effect" has a number for each row and each free weight.

    Attributes
    ----------
    effects : (column, effect)
        What a weight of 1 on each column does. Padding may follow the real columns.
    free_effects, small_effects : (direction, effect)
        The same for each direction of the free weights, and for each of the small weights'
        normals when their norm is 1.
    free_sds
        The sds of the free weights' normal priors.
    columns
        The number of real columns. The "place" of a weight on score s is column + s·columns.
    spacings : (rank + 1, rank)
        Its product with the exponentials is the arrivals, with the last one repeated.
    sizes : (q, 2·arrival, 4)
        Bilinear patches of ln(size) for one weight, and then for the norm of those below it.
    arrival_step, log_qs, norm_scale
        The table's step in ln(arrival), the ends of ln q, and the scale of the norm's prior.
    """

    effects: Array
    free_effects: Array
    small_effects: Array
    free_sds: Array
    columns: Array
    spacings: Array
    sizes: Array
    arrival_step: Array
    log_qs: Array
    norm_scale: Array

    @property
    def ranks(self) -> int:
        return int(self.spacings.shape[1])

    @property
    def rows(self) -> int:
        return int(self.effects.shape[1] - len(self.free_sds))

    @property
    def directions(self) -> jax.Array:
        """The effects of everything but the large weights."""
        return jnp.vstack([self.free_effects, self.small_effects])

    def dimension(self, width: int) -> int:
        """The length of a position: the norm, q, the exponentials, free weights and normals."""
        return 2 + self.ranks + width * (len(self.free_effects) + len(self.small_effects))


class Parts(NamedTuple):
    """What a position stands for.

    Attributes
    ----------
    sizes, small_norm
        The large weights' sizes, the greatest first, and the norm of the others.
    normals : (score, direction)
        The small weights in the directions that the rows see, in units of their sd.
    log_q, last_arrival, log_prior
        The last is the log density of the position, but for the free weights' prior.
    """

    sizes: jax.Array
    small_norm: jax.Array
    normals: jax.Array
    log_q: jax.Array
    last_arrival: jax.Array
    log_prior: jax.Array


def unpack(
    position: jax.Array, width: int, model: Model, curvatures: Array
) -> tuple[Parts, jax.Array]:
    """The weights at an unconstrained position, and the multiples of `Model.directions`.

    `curvatures` estimates how sharply the likelihood holds each of the small weights' directions
    when their norm is 1. A position holds each normal over its posterior sd under that estimate.
    Any estimate gives the same posterior, and a good one lets the norm and q move freely.
    """
    logs, free, whitened = jnp.split(
        position, np.cumsum([2 + model.ranks, width * len(model.free_effects)])
    )
    values = jnp.exp(logs)
    norm, odds, gaps = values[0], values[1], values[2:]
    arrivals = model.spacings @ gaps
    sizes = jnp.exp(_log_sizes(model, odds / (1 + odds), jnp.log(arrivals)))
    sizes *= norm * jax.lax.rsqrt(sizes @ sizes)
    sds = jax.lax.rsqrt(1 + sizes[-1] ** 2 * curvatures)
    normals = whitened.reshape(width, -1) * sds
    log_prior = (
        logs.sum()
        - (norm / model.norm_scale) ** 2 / 2
        - 2 * jnp.log(1 + odds)
        - gaps.sum()
        + jnp.sum(jnp.log(sds) - normals**2 / 2)
    )
    rest = jnp.hstack([free.reshape(width, -1), sizes[-1] * normals])
    log_q = model.log_qs[0] + odds / (1 + odds) * (model.log_qs[1] - model.log_qs[0])
    return Parts(sizes[:-1], sizes[-1], normals, log_q, arrivals[-1], log_prior), rest


def signed_effects(model: Model, width: int, signed: jax.Array) -> jax.Array:
    """The effects of unit weights, as (weight, score, effect).

    A signed place is 2·place for a positive weight, and one more for a negative one.
    """
    places, signs = signed >> 1, (1 - 2 * (signed & 1)).astype(model.effects.dtype)[:, None]
    if width > 1:
        signs *= (places // model.columns)[:, None] == jnp.arange(width)
        places %= model.columns
    effects = jnp.asarray(model.effects).at[places].get(mode="promise_in_bounds")
    return signs[:, :, None] * effects[:, None]


def log_fit(family: Family, model: Model, effects: jax.Array, sloped: bool = False) -> jax.Array:
    """The log-likelihood plus the free weights' log prior, for effects as (…, score, effect).

    If `sloped`, its gradient comes from the family, which is faster than differentiating it.
    """
    scores, free = effects[..., : model.rows], effects[..., model.rows :] / model.free_sds
    flat = scores.reshape(*scores.shape[:-2], -1)
    fixed = jax.lax.stop_gradient(flat) if sloped else flat
    total = family.log_likelihood(fixed) - jnp.sum(free**2, axis=(-2, -1)) / 2
    return total + jnp.sum(family.derivatives(fixed)[0] * (flat - fixed), -1) if sloped else total


def tail_probabilities(arrivals: Array, count: int) -> Array:
    """For each arrival among `count` weights, the chance that one weight is larger."""
    return -np.expm1(-arrivals / count)


def spacings(count: int, ranks: int) -> Array:
    """`Model.spacings` for `count` weights. A product is faster than XLA's cumulative sum."""
    return np.tri(ranks + 1, ranks) * count / (count - np.arange(ranks))


def size_table(count: int, ranks: int, log_qs: Array) -> tuple[Array, float]:
    """`Model.sizes` and `Model.arrival_step`.

    At scale 1, |w|^q is Gamma(1/q). Only ratios matter, so each q's row has its own unit.
    """
    most = np.log(MOST_ARRIVAL_RATIO * spacings(count, ranks)[-1].sum())
    log_arrivals, step = np.linspace(LEAST_LOG_ARRIVAL, most, ARRIVAL_NODES + 1, retstep=True)
    shape = np.exp(-np.linspace(log_qs[0], log_qs[1], Q_NODES + 1))[:, None]
    cuts = special.gammainccinv(shape, tail_probabilities(np.exp(log_arrivals), count))
    log_small = (np.log(count - ranks) + log_moment_below(2, shape, cuts)) / 2
    unit = np.maximum(log_small, shape * np.log(cuts))[:, [ARRIVAL_NODES * 3 // 4]]
    nodes = np.stack([shape * np.log(cuts) - unit, log_small - unit], axis=1)
    along = np.diff(nodes, axis=2)
    patches = nodes[:-1, :, :-1], np.diff(nodes, axis=0)[..., :-1], along[:-1], np.diff(along, 1, 0)
    return np.stack(patches, axis=-1).reshape(Q_NODES, -1, 4), float(step)


def log_moment_below(power: int, shape: Array, cuts: Array) -> Array:
    """ln E[|w|^power given |w|^q < cut], for a GGD of scale 1 and q = 1/shape."""
    raised = (power + 1) * shape
    shares = special.gammainc(raised, cuts) / special.gammainc(shape, cuts)
    return np.asarray(np.log(shares) + special.gammaln(raised) - special.gammaln(shape))


def _log_sizes(model: Model, share: jax.Array, log_arrivals: jax.Array) -> jax.Array:
    """ln of each large weight's size and of the small ones' norm, in a unit that depends on q."""
    down, across = share * Q_NODES, (log_arrivals - LEAST_LOG_ARRIVAL) / model.arrival_step
    row = jnp.clip(down.astype(jnp.int32), 0, Q_NODES - 1)
    cells = jnp.clip(across.astype(jnp.int32), 0, ARRIVAL_NODES - 1)
    offsets = (ARRIVAL_NODES * (np.arange(model.ranks + 1) == model.ranks)).astype(np.int32)
    flat = jnp.reshape(jnp.asarray(model.sizes), (-1, 4))
    patch = flat.at[row * (2 * ARRIVAL_NODES) + cells + offsets].get(mode="promise_in_bounds")
    down, across = down - row.astype(down.dtype), across - cells.astype(across.dtype)
    return patch[:, 0] + down * patch[:, 1] + across * (patch[:, 2] + down * patch[:, 3])
