"""Users' distributions as `Coordinates` or a `Gaussian`, and draws of their noise."""

from typing import Any

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._bounds.terms.multivariate import Gaussian
from ggdbayes._bounds.terms.tracers import is_traced
from ggdbayes._model.coordinates import Coordinates

BLOCK_VALUES = 2**20  # Numbers that a sampled method holds in one array: 8 MB.

Analytic = Coordinates | Gaussian


def require_in_range(name: str, coordinates: Coordinates) -> None:
    """Refuse parameters that no GGD has, such as those of an edited file."""
    if not (all(np.isfinite(values).all() for values in coordinates) and (coordinates.q > 0).all()):
        raise InputError(f"{name} has a parameter out of range; give finite values and q > 0")


def _unwrapped(distribution: Any) -> Any:
    """A distribution as it was before `expand` and `to_event`."""
    from numpyro.distributions import ExpandedDistribution, Independent

    while isinstance(distribution, ExpandedDistribution | Independent):
        distribution = distribution.base_dist
    return distribution


def is_ggd(distribution: Any) -> bool:
    """Whether it is a GGD, which may have been through `expand` and `to_event`."""
    from ggdbayes._ggd.ggd import GGD

    return isinstance(_unwrapped(distribution), GGD)


def is_product(distribution: Any) -> bool:
    """Whether it is a product of GGDs: a GGD, a Normal or a Laplace."""
    from numpyro.distributions import Laplace, Normal

    return is_ggd(distribution) or type(_unwrapped(distribution)) in (Normal, Laplace)


def known_shape(distribution: Any) -> Array | None:
    """The q of each coordinate; None if it is traced, or if they are not GGDs."""
    from numpyro.distributions import Laplace, MultivariateNormal, Normal

    base = _unwrapped(distribution)
    q = base.q if is_ggd(base) else {Normal: 2, MultivariateNormal: 2, Laplace: 1}.get(type(base))
    return None if q is None or is_traced(q) else np.asarray(q)


def check_ggd(name: str, distribution: Any) -> Coordinates:
    """The coordinates of a GGD, Normal or Laplace. They are JAX arrays if it is traced."""
    from ggdbayes._ggd import ggd, kernels

    base = _unwrapped(distribution)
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


def check_columns(name: str, distribution: Any, columns: int) -> Coordinates:
    """The coordinates of a product that has one for each column of X."""
    result = check_ggd(name, distribution)
    if result.q.shape not in ((), (1,), (columns,)):
        raise _wrong_width(name, result.q.shape, columns)
    return result.broadcast((columns,))


def check_analytic(name: str, distribution: Any, columns: int | None = None) -> Analytic:
    """A distribution whose terms need no sampling, over the columns of X if they are given."""
    from numpyro.distributions import MultivariateNormal

    if is_product(distribution):
        if columns is None:
            return check_ggd(name, distribution)
        return check_columns(name, distribution, columns)
    if not isinstance(distribution, MultivariateNormal):
        raise InputError(
            f"{name} is a {type(_unwrapped(distribution)).__name__}, and only a GGD, Normal, "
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


def require_distribution(name: str, value: Any, others: str = "") -> None:
    """Refuse what is no NumPyro distribution. `others` names what else would do."""
    from numpyro.distributions import Distribution

    if not isinstance(value, Distribution):
        raise InputError(
            f"{name} must be a GGD or another NumPyro distribution{others}, not "
            f"{type(value).__name__}; use GGD(loc, q=..., lam=...)"
        )


def draw_noise(rng: np.random.Generator, q: Array, draws: int) -> tuple[Array, Array]:
    """(draw, coordinate) arrays U and L, where U·e^L is a GGD variable of scale 1.

    U is uniform on (−1, 1), and L = ln(G)/q with G ~ Gamma(1 + 1/q).
    """
    shape = (draws, len(q))
    return rng.uniform(-1, 1, shape), np.log(rng.standard_gamma(1 + 1 / q, shape)) / q


def draw_blocks(draws: int, width: int) -> list[int]:
    """Sizes that add up to `draws` and keep a (size, width) array within the memory limit."""
    size = max(1, BLOCK_VALUES // max(width, 1))
    return [min(size, draws - start) for start in range(0, draws, size)]
