"""XLA's options for a sampler's sweep on a CPU, which is thousands of small operations.

They apply to one compilation each, and change no setting of the process. They were measured under
JAX 0.10, and a version of XLA that lacks one goes without it.
"""

from functools import cache
from typing import Any

import jax
import numpy as np

Option = tuple[str, Any]

# The first pass would spread each lookup in a large matrix over threads, which the chains already
# use. The second would drop `optimization_barrier`, and so repeat work in loops that do not
# vectorise. The third would make a tiny loop one kernel, which cannot hold such a barrier.
PASSES = "cpu-parallel-task-assigner,cse_barrier_expander,small-while-loop-hoisting"
FOR_LARGE_ARRAYS: tuple[Option, ...] = (("xla_disable_hlo_passes", PASSES),)
# On small arrays, compiling is much of the wait, and each operation's overhead is most of the rest.
FOR_SMALL_ARRAYS: tuple[Option, ...] = (
    ("xla_disable_hlo_passes", f"{PASSES},tree_reduction_rewriter"),  # A sum stays one operation.
    ("xla_cpu_use_fusion_emitters", False),  # The older code generator takes half the time.
    ("xla_backend_optimization_level", 1),  # This takes a third less, for code as fast.
    ("xla_cpu_experimental_ynn_fusion_type", ""),  # No library call for a small product.
)


def compiler_options(place: jax.sharding.Sharding, small: bool) -> dict[str, Any]:
    """The options that suit this device and size, and that this version of XLA takes."""
    devices: set[Any] = place.device_set
    if any(device.platform != "cpu" for device in devices):
        return {}
    wanted = FOR_SMALL_ARRAYS if small else FOR_LARGE_ARRAYS
    return dict(
        wanted if _are_taken(wanted, place) else (o for o in wanted if _are_taken((o,), place))
    )


@cache
def _are_taken(options: tuple[Option, ...], place: jax.sharding.Sharding) -> bool:
    probe = jax.jit(lambda x: jax.lax.optimization_barrier(x + 1) * x)
    try:
        probe.lower(jax.ShapeDtypeStruct((2,), np.float32, sharding=place)).compile(dict(options))
    except jax.errors.JaxRuntimeError:
        return False
    return True
