"""Whether JAX is tracing a call, found without importing JAX."""

import sys
from typing import Any


def is_traced(*values: Any) -> bool:
    """Whether any value, or any parameter of a distribution, is under `grad`, `jit` or `vmap`."""
    jax = sys.modules.get("jax")
    return jax is not None and any(
        isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values)
    )
