"""What each stage of `analyze` is expected to cost, in seconds of one core, and how to spend less.

The constants are rough fits to benchmarks/main_job.py. They only start the estimate of the time
left, which then follows the speed that is measured.
"""

from collections.abc import Mapping

import numpy as np

from ggdbayes._base.arrays import Matrix
from ggdbayes._study.selection.api import SPARSE_COST

COMPILE_SECONDS = 4.0
COSTLY_SHARE = 0.2  # Stages with this share of the work are worth leaving out.


def stage_costs(X: Matrix, features: int, q: float, draws: int) -> dict[str, float]:
    """For X with this many `features` that are not empty, and `draws` in all chains together."""
    rows, width = X.shape
    entries = min(rows * features, SPARSE_COST * X.size)
    fit = 0.25 + 3e-7 * entries + 6e-5 * rows + 3e-6 * width
    # Where the rows are many and the features too, a path takes many steps.
    steps = 10 if min(rows, features) > 500 and entries == X.size else 1
    sweep = 1e-4 + 1.5e-7 * features + 3e-9 * entries * steps
    jumping_sweep = 5e-4 + 2.5e-7 * features + 2e-9 * entries * steps + 7e-7 * rows
    return {
        "selection": COMPILE_SECONDS + 3 * draws * jumping_sweep,
        "map": fit,
        "posterior": COMPILE_SECONDS + 1.2 * draws * sweep * float(np.ceil(1 / q)),
        "evidence": COMPILE_SECONDS + draws * sweep * (1 if features < 500 else 100),
        "checks": 0.5 + 6e-4 * features + 1e-4 * rows + 1e-6 * entries + 1e-5 * width,
        "evaluation": 4.5 * fit,
        "certificates": 4 * fit,
    }


def advice(costs: Mapping[str, float]) -> str:
    """The options that would shorten this job."""
    total = sum(costs.values())
    costly = [name for name, cost in costs.items() if cost >= COSTLY_SHARE * total]
    cheap = [name for name in costs if name not in costly and name != "evidence"]
    ways = []
    if "evidence" in costly:
        ways.append("leave out evidence (--evidence)")
    if left_out := [name for name in costly if name not in ("map", "evidence")]:
        ways.append(
            f"leave out {' and '.join(left_out)} with stages (--stages {','.join(cheap) or 'map'})"
        )
    if {"map", "evaluation"} & set(costly):
        ways.append("give lam (--lam), which saves the cross-validation")
    if {"selection", "posterior"} & set(costly):
        ways.append("ask for fewer draws (--draws)")
    return f"To go faster, {', or '.join(ways) or 'choose fewer stages (--stages)'}."
