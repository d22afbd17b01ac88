"""Bounds under `jax.grad`, `jit` and `vmap`.

The value comes from the same float64 code as a plain call, run on the host, and is rounded up to
JAX's precision. So it is still a bound. Only the derivatives are computed in JAX.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._ggd.formulas import Numeric


def traced_bound(
    bound: Callable[..., float], formula: Callable[..., jax.Array], arguments: dict[str, Numeric]
) -> jax.Array:
    """``bound(**arguments)``, with the derivatives of ``formula(value, **arguments)``.

    `bound` checks its arguments. Where it refuses traced ones, the value is NaN.
    """
    traced = {k: v for k, v in arguments.items() if isinstance(v, jax.core.Tracer)}
    for name, tracer in traced.items():
        if tracer.ndim:
            raise InputError(f"{name} has shape {tracer.shape}; give one number, or use jax.vmap")
    dtype = jnp.result_type(*traced.values(), float)
    kinds = [np.dtype(value.dtype) for value in traced.values()]

    def one(*numbers: float) -> float:
        try:
            return bound(**arguments | dict(zip(names, numbers, strict=True)))
        except InputError:
            return np.nan

    def host(*raw: Array) -> np.ndarray:
        values = [np.array(r, order="C").view(k)[..., 0] for r, k in zip(raw, kinds, strict=True)]
        exact = np.vectorize(one, otypes=[float])(*values)
        nearest = exact.astype(dtype)
        above = np.where(nearest < exact, np.nextafter(nearest, dtype.type(np.inf)), nearest)
        return np.ascontiguousarray(above[..., None]).view(np.uint8)

    names, given = list(traced), dict(arguments)
    arguments = {k: v for k, v in arguments.items() if k not in traced}  # The host holds no tracer.
    # Numbers travel as bytes, because JAX's own threads do not see a caller's `enable_x64`.
    raw = [
        jax.lax.bitcast_convert_type(jax.lax.stop_gradient(v), np.uint8) for v in traced.values()
    ]
    shape = jax.ShapeDtypeStruct((dtype.itemsize,), np.uint8)
    answer = jax.pure_callback(host, shape, *raw, vmap_method="broadcast_all")
    value = jax.lax.bitcast_convert_type(answer, dtype)
    numbers = {name: jnp.asarray(number, dtype) for name, number in given.items()}
    return _with_slope_of(value, formula(value, **numbers))


@jax.custom_jvp
def _with_slope_of(value: jax.Array, formula: jax.Array) -> jax.Array:
    return value


@_with_slope_of.defjvp
def _slope(
    primals: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
    return _with_slope_of(*primals), tangents[1] * jnp.where(jnp.isnan(primals[0]), jnp.nan, 1)


@jax.custom_jvp
def kl_root(u: jax.Array, p: jax.Array, c: jax.Array) -> jax.Array:
    """u, known to solve kl(p‖u) = c, as a function of p and c by the implicit function theorem.

    The slope in p is infinite at p = 0, where the least normal number stands in for p. The slope
    in c is infinite at c = 0, and is reported as 0 there. Both are 0 once u has reached 1.
    """
    return u


@kl_root.defjvp
def _implicit_slope(
    primals: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
    root, p = kl_root(*primals), primals[1]
    inside = (root > p) & (root < 1)
    u, p = jnp.where(inside, root, 0.75), jnp.where(inside, p, 0.25)
    p = jnp.maximum(p, jnp.finfo(p.dtype).tiny)
    gap = u - p
    by_c = u * (1 - u) / gap
    by_p = by_c * (jnp.log1p(gap / p) + jnp.log1p(gap / (1 - u)))
    by_p, by_c = jnp.where(inside, by_p, root < 1), jnp.where(inside, by_c, 0)
    return root, by_p * tangents[1] + by_c * tangents[2]
