"""XLA's options for a sampler's sweep on a CPU, which is thousands of small operations.

They apply to one compilation each, and change no setting of the process.
"""

from functools import cache
from typing import Any

import jax
import numpy as np

# The first pass would spread each lookup in a large matrix over threads, which the chains already
# use. The second would drop `optimization_barrier`, and so repeat work in loops that do not
# vectorise. Without them, a sweep takes about half the time.
SKIPPED_PASSES = ("xla_disable_hlo_passes", "cpu-parallel-task-assigner,cse_barrier_expander")
# The older code generator compiles in half the time, which on small data is most of the wait.
QUICK_COMPILE = ("xla_cpu_use_fusion_emitters", False)
MOST_QUICK_CELLS = 200_000


def is_small(data: Any) -> bool:
    """Whether to compile quickly. A sparse matrix counts by its shape, as it would run slowly."""
    parts = jax.tree.leaves(data, is_leaf=lambda part: hasattr(part, "shape"))
    sizes = (np.prod(x.shape) for x in parts if isinstance(getattr(x, "shape", 0), tuple))
    return bool(sum(sizes) <= MOST_QUICK_CELLS)


def compiler_options(place: Any, small: bool) -> dict[str, Any]:
    """The options that suit this device and size, and that this version of XLA takes."""
    if any(device.platform != "cpu" for device in place.device_set):
        return {}
    wanted = (SKIPPED_PASSES, QUICK_COMPILE) if small else (SKIPPED_PASSES,)
    return dict(option for option in wanted if _is_taken(option, place))


@cache
def _is_taken(option: tuple[str, Any], place: Any) -> bool:
    probe = jax.jit(lambda x: jax.lax.optimization_barrier(x + 1) * x)
    try:
        probe.lower(jax.ShapeDtypeStruct((2,), np.float32, sharding=place)).compile(dict([option]))
    except jax.errors.JaxRuntimeError:
        return False
    return True
