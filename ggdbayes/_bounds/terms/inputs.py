"""Users' distributions, checked and turned into `Coordinates` or a `Gaussian` where they can be.

NumPyro and JAX are imported only once a distribution has been given.
"""

import sys
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._bounds.terms.multivariate import Gaussian
from ggdbayes._model.coordinates import Coordinates

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

Analytic = Coordinates | Gaussian


def is_traced(*values: object) -> bool:
    """Whether any value, or any parameter of a distribution, is under `grad`, `jit` or `vmap`."""
    jax = sys.modules.get("jax")
    return jax is not None and any(
        isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values)
    )


def require_in_range(name: str, coordinates: Coordinates) -> None:
    """Refuse parameters that no GGD has, such as those of an edited file."""
    if not (all(np.isfinite(values).all() for values in coordinates) and (coordinates.q > 0).all()):
        raise InputError(f"{name} has a parameter out of range; give finite values and q > 0")


def unwrapped(distribution: "Distribution") -> "Distribution":
    """A distribution as it was before `expand` and `to_event`."""
    from numpyro.distributions import ExpandedDistribution, Independent

    while isinstance(distribution, ExpandedDistribution | Independent):
        distribution = distribution.base_dist
    return distribution


def is_ggd(distribution: "Distribution") -> bool:
    """Whether it is a GGD, which may have been through `expand` and `to_event`."""
    from ggdbayes._ggd.ggd import GGD

    return isinstance(unwrapped(distribution), GGD)


def is_product(distribution: "Distribution") -> bool:
    """Whether it is a product of GGDs: a GGD, a Normal or a Laplace."""
    from numpyro.distributions import Laplace, Normal

    return is_ggd(distribution) or type(unwrapped(distribution)) in (Normal, Laplace)


def known_shape(distribution: "Distribution") -> Array | None:
    """The q of each coordinate; None if it is traced, or if they are not GGDs."""
    from numpyro.distributions import Laplace, MultivariateNormal, Normal

    base = unwrapped(distribution)
    q = base.q if is_ggd(base) else {Normal: 2, MultivariateNormal: 2, Laplace: 1}.get(type(base))
    return None if q is None or is_traced(q) else np.asarray(q)


def check_ggd(name: str, distribution: "Distribution") -> Coordinates:
    """The coordinates of a GGD, Normal or Laplace. They are JAX arrays if it is traced."""
    from ggdbayes._ggd import ggd, kernels

    base = unwrapped(distribution)
    if not is_product(base):
        raise InputError(
            f"{name} must be a GGD, Normal or Laplace, not {type(base).__name__}; "
            "use GGD(loc, q=..., lam=...)"
        )
    if is_traced(base):
        result = Coordinates(*kernels.floats(*ggd.parameters(base)))  # type: ignore[arg-type]
    else:
        with np.errstate(divide="ignore", invalid="ignore"):
            result = Coordinates(*(np.asarray(v, np.float64) for v in ggd.parameters(base, np)))
        require_in_range(name, result)  # A GGD built under jit, or unflattened, was never checked.
    return result.broadcast(np.broadcast_shapes(distribution.shape(), *(v.shape for v in result)))


def _wrong_width(name: str, shape: tuple[int, ...], columns: int) -> InputError:
    return InputError(
        f"{name} has shape {shape} but X has {columns} columns; give one coordinate "
        "for each column, with a column of ones for an intercept"
    )


def check_columns(name: str, distribution: "Distribution", columns: int) -> Coordinates:
    """The coordinates of a product that has one for each column of X."""
    result = check_ggd(name, distribution)
    if result.q.shape not in ((), (1,), (columns,)):
        raise _wrong_width(name, result.q.shape, columns)
    return result.broadcast((columns,))


def check_analytic(name: str, distribution: "Distribution", columns: int | None = None) -> Analytic:
    """A distribution whose terms need no sampling, over the columns of X if they are given."""
    from numpyro.distributions import MultivariateNormal

    if is_product(distribution):
        if columns is None:
            return check_ggd(name, distribution)
        return check_columns(name, distribution, columns)
    if not isinstance(distribution, MultivariateNormal):
        raise InputError(
            f"{name} is a {type(unwrapped(distribution)).__name__}, and only a GGD, Normal, "
            'Laplace or MultivariateNormal has formulas; use method="sampled"'
        )
    loc, factor = distribution.loc, distribution.scale_tril
    if loc.ndim != 1 or factor.ndim != 2:
        raise InputError(f"{name} is a batch of MultivariateNormals; give one, or use jax.vmap")
    if columns not in (None, len(factor)):
        raise _wrong_width(name, (len(factor),), columns or 0)
    if is_traced(distribution):
        import jax.numpy as jnp

        return Gaussian(jnp.broadcast_to(loc, len(factor)), jnp.tril(factor))  # type: ignore[arg-type]
    loc, factor = np.broadcast_to(np.asarray(loc, float), len(factor)), np.asarray(factor, float)
    finite = np.isfinite(loc).all() and np.isfinite(factor).all()
    if not finite or not factor.diagonal().all() or np.triu(factor, 1).any():
        raise InputError(
            f"{name} has a parameter out of range; give a finite loc, and a positive definite "
            "covariance or a lower triangular scale_tril"
        )
    return Gaussian(loc, factor)


def check_draws(Q: object, widths: Collection[int]) -> Array:
    """Users' draws of the weights, as (draw, weight)."""
    draws = np.asarray(Q)
    if draws.ndim not in (2, 3) or draws.shape[-1] not in widths or draws[..., 0].size < 2:
        raise InputError(
            f"Q is an array of shape {draws.shape}; give a GGD or another distribution, or two or "
            "more draws as (draw, weight) or (chain, draw, weight), with "
            f"{' or '.join(map(str, widths))} weights and any intercept last"
        )
    if draws.dtype.kind not in "iuf" or not np.isfinite(draws).all():
        raise InputError("the draws in Q must be finite numbers")
    return draws.reshape(-1, draws.shape[-1])


def require_distribution(name: str, value: object, others: str = "") -> None:
    """Refuse what is no NumPyro distribution. `others` names what else would do."""
    from numpyro.distributions import Distribution

    if not isinstance(value, Distribution):
        raise InputError(
            f"{name} must be a GGD or another NumPyro distribution{others}, not "
            f"{type(value).__name__}; use GGD(loc, q=..., lam=...)"
        )


def over_weights(name: str, distribution: "Distribution", shape: tuple[int, ...]) -> "Distribution":
    """Any distribution, with one coordinate for each entry of `shape` and no needless event."""
    from numpyro.distributions import Independent

    while isinstance(distribution, Independent):
        distribution = distribution.base_dist
    if distribution.shape() == shape:
        return distribution
    if distribution.event_shape or distribution.shape() not in ((), (1,)):
        raise InputError(
            f"{name} has shape {distribution.shape()} but the weights have shape {shape}; give one "
            "coordinate for each weight, with a column of ones in X for an intercept"
        )
    return distribution.expand(shape)


def has_density(distribution: "Distribution") -> bool:
    """Whether it has a density over all of its coordinates."""
    import jax
    from numpyro.distributions import Delta, biject_to

    parts = jax.tree.leaves(distribution, is_leaf=lambda part: isinstance(part, Delta))
    if distribution.support.is_discrete or any(isinstance(part, Delta) for part in parts):
        return False
    try:
        free = biject_to(distribution.support).inverse_shape(distribution.shape())
    except NotImplementedError:
        return False
    return tuple(free) == distribution.shape()
