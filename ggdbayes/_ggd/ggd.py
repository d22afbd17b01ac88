"""The generalised Gaussian distribution, for NumPyro."""

from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special
from numpyro.distributions import Distribution, Laplace, Normal, constraints, kl_divergence
from numpyro.distributions.util import promote_shapes, validate_sample

from ggdbayes._base.errors import InputError
from ggdbayes._ggd import kernels
from ggdbayes._ggd.formulas import NORMAL_LOG_SCALE, Numeric, log_sd


class GGD(Distribution):
    """The generalised Gaussian distribution, with density

        p(w) = exp(−lam·|w − loc|^q) / (2·scale·Γ(1 + 1/q)),    scale = lam^(−1/q).

    q = 1 is the Laplace distribution, and q = 2 the normal with variance scale²/2. Samples are
    differentiable in every parameter, and `numpyro.distributions.kl_divergence` is exact between
    a GGD and a GGD, `Normal` or `Laplace`, in either order.

    Parameters
    ----------
    loc : float or array
        The centre. The parameters broadcast together to the batch shape.
    q : float or array
        The shape, above 0. Smaller values give a sharper peak and heavier tails.
    lam, scale, log_scale, sd : float or array
        The width; give exactly one. `sd` is the standard deviation, scale·√(Γ(3/q)/Γ(1/q)). The
        width is stored as `log_scale`, because `scale` underflows or overflows at small q.
    validate_args : bool, optional
        NumPyro's switch for checking the values given to `log_prob`. Parameters are checked
        whatever it says, unless JAX is tracing them.

    Notes
    -----
    Parameters that are not JAX arrays are held in NumPy float64, whatever JAX's precision.
    Methods compute in JAX's precision, and are tested for q from 0.05 to 50.

    float32 must still hold the values themselves. At q = 0.05 and lam = 1, draws reach 1e30 and the
    variance overflows; ``lam = 1 / q`` keeps draws within range. float32 also loses up to about 3
    of its 7 digits at that q.

    JAX cannot wrap NumPyro's KL dispatcher itself, so call it inside a function:
    ``jax.jit(lambda a, b: kl_divergence(a, b))``.

    Examples
    --------
    >>> import ggdbayes as gb
    >>> laplace = gb.GGD(0.0, q=1.0, lam=2.0)
    >>> round(float(laplace.log_prob(1.0)), 4), round(float(laplace.variance), 4)
    (-2.0, 0.5)
    """

    arg_constraints = {  # noqa: RUF012
        "loc": constraints.real,
        "log_scale": constraints.real,
        "q": constraints.positive,
    }
    support = constraints.real
    reparametrized_params = ["loc", "log_scale", "q"]  # noqa: RUF012

    def __init__(
        self,
        loc: Any = 0.0,
        *,
        q: Any,
        lam: Any = None,
        scale: Any = None,
        log_scale: Any = None,
        sd: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        widths = {"lam": lam, "scale": scale, "log_scale": log_scale, "sd": sd}
        given = [name for name, value in widths.items() if value is not None]
        if len(given) != 1:
            raise InputError(
                "give exactly one of lam, scale, log_scale and sd, "
                f"not {' and '.join(given) or 'none'}"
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
        if sd is not None:
            width = width - _log_unit_sd(q)
        self.loc, self.log_scale, self.q = promote_shapes(loc, width, q)
        super().__init__(batch_shape=batch_shape, validate_args=validate_args)

    def validate_args(self, strict: bool = True) -> None:
        """Check the parameters. The lenient check has been made by the constructor, in NumPy."""
        if strict:
            super().validate_args(strict)

    @classmethod
    def infer_shapes(cls, *args: Any, **kwargs: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The batch and event shapes, given the shapes of the constructor's arguments."""
        shapes = (shape for shape in (*args, *kwargs.values()) if shape is not None)
        return np.broadcast_shapes(*shapes), ()

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The parameters' common shape, which gains an axis when `vmap` returns the GGD."""
        return np.broadcast_shapes(*map(np.shape, (self.loc, self.log_scale, self.q)))

    @property
    def scale(self) -> Numeric:
        """lam^(−1/q). Where that leaves the floating-point range, use `log_scale`."""
        return _library(self.log_scale).exp(self.log_scale)

    @property
    def lam(self) -> Numeric:
        """scale^(−q), the weight of the penalty |w − loc|^q."""
        return _library(self.log_scale, self.q).exp(-self.q * self.log_scale)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        """loc + scale·U·G^(1/q), with U uniform on (−1, 1) and G ~ Gamma(1 + 1/q)."""
        loc, log_scale, q = kernels.floats(self.loc, self.log_scale, self.q)
        return loc + kernels.noise(key, log_scale, q, (*sample_shape, *self.batch_shape))

    @validate_sample
    def log_prob(self, value: Numeric) -> jax.Array:
        """−lam·|value − loc|^q − ln(2·scale·Γ(1 + 1/q)). Its slope at loc is taken to be 0."""
        value, loc, log_scale, q = kernels.floats(value, self.loc, self.log_scale, self.q)
        return kernels.log_density(value - loc, log_scale, q)

    def log_cdf(self, value: Numeric) -> jax.Array:
        """ln `cdf`, accurate where `cdf` underflows and where it rounds to 1."""
        value, loc, log_scale, q = kernels.floats(value, self.loc, self.log_scale, self.q)
        return kernels.log_cdf(value - loc, log_scale, q)

    def cdf(self, value: Numeric) -> jax.Array:
        """½ + ½·sign(value − loc)·P(1/q, lam·|value − loc|^q), with P the incomplete gamma."""
        return jnp.exp(self.log_cdf(value))

    def icdf(self, q: Numeric) -> jax.Array:
        """The quantile at probability `q` (NumPyro's name, not the shape); NaN outside [0, 1]."""
        p, loc, log_scale, shape = kernels.floats(q, self.loc, self.log_scale, self.q)
        return loc + kernels.quantile_gap(p, log_scale, shape)

    @property
    def mean(self) -> jax.Array:
        """loc."""
        return jnp.broadcast_to(self.loc, self.batch_shape)

    @property
    def mode(self) -> jax.Array:
        """loc."""
        return self.mean

    @property
    def variance(self) -> jax.Array:
        """scale²·Γ(3/q)/Γ(1/q)."""
        log_scale, q = kernels.floats(self.log_scale, self.q)
        log_variance = 2 * (log_scale + _log_unit_sd(q))
        return jnp.broadcast_to(jnp.exp(log_variance), self.batch_shape)

    def entropy(self) -> jax.Array:
        """1/q + ln(2·scale·Γ(1 + 1/q)), in nats."""
        log_scale, q = kernels.floats(self.log_scale, self.q)
        return jnp.broadcast_to(1 / q + kernels.log_normaliser(log_scale, q), self.batch_shape)

    def __repr__(self) -> str:
        with np.printoptions(precision=4, threshold=6, edgeitems=2):
            return f"GGD(loc={self.loc}, q={self.q}, log_scale={self.log_scale})"


def _library(*values: Numeric) -> ModuleType:
    """NumPy, unless some value is already in JAX."""
    return jnp if any(isinstance(value, jax.Array) for value in values) else np


def _log_unit_sd(q: Numeric) -> Numeric:
    """ln of the standard deviation at scale 1, in JAX only if q is."""
    return log_sd(q, 0.0, jnp, special) if isinstance(q, jax.Array) else log_sd(q, 0.0)


def _checked(name: str, value: Any, *, positive: bool = False) -> Any:
    """A parameter as a JAX array if it was one, and otherwise as a float64 NumPy copy."""
    if isinstance(value, jax.core.Tracer):
        return value
    try:
        array = np.asarray(value)
    except jax.errors.TracerArrayConversionError:
        return jnp.asarray(value)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "iuf" and not isinstance(value, jax.Array):
        raise InputError(f"{name} must be a real number or an array of them, not {value!r:.40}")
    array = array.astype(np.float64)
    bad = ~np.isfinite(array) | (positive & (array <= 0))
    if bad.any():
        wanted = "positive and finite" if positive else "finite"
        raise InputError(f"{name} must be {wanted}, not {array[bad][0]:g}")
    return value if isinstance(value, jax.Array) else array[()]


def parameters(
    distribution: Distribution, xp: ModuleType = jnp
) -> tuple[Numeric, Numeric, Numeric]:
    """The loc, log scale and q of a GGD, or of the GGD that equals a Normal or Laplace."""
    if isinstance(distribution, GGD):
        return distribution.loc, distribution.log_scale, distribution.q
    log_scale = xp.log(xp.asarray(distribution.scale, dtype=float if xp is np else None))
    if isinstance(distribution, Normal):
        return distribution.loc, log_scale + NORMAL_LOG_SCALE, 2.0
    return distribution.loc, log_scale, 1.0


def _exact_kl(Q: Distribution, P: Distribution) -> jax.Array:
    """KL(Q‖P) for each member of the batch. Never eq. (4): NumPyro trusts it to be exact."""
    loc_q, log_scale_q, q, loc_p, log_scale_p, p = kernels.floats(*parameters(Q), *parameters(P))
    return kernels.divergence(loc_q - loc_p, log_scale_q, q, log_scale_p, p)


for _pair in ((GGD, GGD), (GGD, Normal), (GGD, Laplace), (Normal, GGD), (Laplace, GGD)):
    kl_divergence.add(_pair, _exact_kl)
