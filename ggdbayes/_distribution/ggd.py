"""The generalised Gaussian distribution, for NumPyro."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import promote_shapes, validate_sample

from ggdbayes._base.errors import InputError


class GGD(Distribution):
    """The generalised Gaussian distribution."""

    arg_constraints = {  # noqa: RUF012
        "loc": constraints.real,
        "log_scale": constraints.real,
        "q": constraints.positive,
    }
    support = constraints.real
    reparametrized_params = ["loc", "log_scale", "q"]  # noqa: RUF012
    pytree_data_fields = ("loc", "log_scale", "q")

    def __init__(
        self,
        loc: Any = 0.0,
        *,
        q: Any,
        lam: Any = None,
        scale: Any = None,
        log_scale: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        widths = {"lam": lam, "scale": scale, "log_scale": log_scale}
        given = [name for name, value in widths.items() if value is not None]
        if len(given) != 1:
            raise InputError(
                f"give exactly one of lam, scale and log_scale, not {' and '.join(given) or 'none'}"
            )
        loc, q = _checked("loc", loc), _checked("q", q, positive=True)
        width = _checked(given[0], widths[given[0]], positive=log_scale is None)
        try:
            batch_shape = np.broadcast_shapes(loc.shape, q.shape, width.shape)
        except ValueError:
            raise InputError(
                f"loc, q and {given[0]} have shapes {loc.shape}, {q.shape} and {width.shape}; "
                "give shapes that broadcast together"
            ) from None
        if log_scale is None:
            width = _library(width).log(width)
        if lam is not None:
            width = -width / q
        self.loc, self.log_scale, self.q = promote_shapes(loc, width, q)
        super().__init__(batch_shape=batch_shape, validate_args=False)
        self._validate_args = (
            Distribution._validate_args if validate_args is None else validate_args
        )

    @property
    def scale(self) -> Any:
        """lam^(−1/q)."""
        return _library(self.log_scale).exp(self.log_scale)

    @property
    def lam(self) -> Any:
        """scale^(−q)."""
        return _library(self.log_scale, self.q).exp(-self.q * self.log_scale)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        """loc + scale·U·G^(1/q)."""
        shape = sample_shape + self.batch_shape
        gamma_key, size_key, sign_key = jax.random.split(key, 3)
        gamma = jax.random.gamma(gamma_key, 1 + 1 / self.q, shape)
        size = 1 - jax.random.uniform(size_key, shape)
        sign = jax.random.rademacher(sign_key, shape)
        return self.loc + sign * size * jnp.exp(self.log_scale + jnp.log(gamma) / self.q)

    @validate_sample
    def log_prob(self, value: Any) -> jax.Array:
        """−lam·|value − loc|^q − ln(2·scale·Γ(1 + 1/q))."""
        gap = jnp.asarray(value) - self.loc
        log_gap = jnp.log(jnp.abs(jnp.where(gap == 0, 1, gap)))
        power = jnp.exp(jnp.where(gap == 0, -jnp.inf, self.q * (log_gap - self.log_scale)))
        return -power - self.log_scale - math.log(2) - gammaln(1 + 1 / self.q)


def _library(*values: Any) -> Any:
    return jnp if any(isinstance(value, jax.Array) for value in values) else np


def _checked(name: str, value: Any, *, positive: bool = False) -> Any:
    if isinstance(value, jax.core.Tracer):
        return value
    array = np.array(value, dtype=np.float64)
    bad = ~np.isfinite(array) | (positive & (array <= 0))
    if bad.any():
        wanted = "positive and finite" if positive else "finite"
        raise InputError(f"{name} must be {wanted}, not {array[bad][0]:g}")
    return value if isinstance(value, jax.Array) else array[()]
