"""The solver beside skglm and liblinear, on 24 cells: 4 data sets, 2 lams and 3 qs.

Needs skglm, and scikit-learn 1.8 or later.
Every fit has no intercept and one thread. Times are CPU time, the least of a few warm runs.
For q < 1 the peer is skglm's reweighted route; --all-routes adds its direct solvers, which are
slow to run and count only towards the best objective.
"""

import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import load, parser, print_header, print_row, standardised
from scipy import sparse
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

import ggdbayes as gb

DATA, LAMS, QS = ("wdbc", "colon", "leukemia", "pcmac"), (1.0, 3.0), (1 / 2, 2 / 3, 1.0)
SAME = 1e-6  # Objectives this close, relatively, count as equal.
RUNS, ENOUGH_SECONDS = 5, 0.5  # Each timing is repeated until one of the two is reached.
FIRST_FIT = """
import sys, time, pathlib, common, ggdbayes
X, y = common.load(pathlib.Path(sys.argv[1]), "colon")
X = common.standardised(X)
start = time.process_time()
ggdbayes.fit_map(X, y, q=0.5, lam=1, fit_intercept=False)
print(time.process_time() - start)
"""


def prepared(folder: Path, name: str) -> tuple[Any, np.ndarray]:
    """Dense columns centred and scaled; sparse ones only scaled."""
    X, y = load(folder, name)
    if not sparse.issparse(X):
        return standardised(X), y
    spread = np.sqrt(X.power(2).mean(axis=0) - X.mean(axis=0) ** 2)
    return sparse.csr_array(X @ sparse.diags_array(1 / np.where(spread > 0, spread, 1))), y


def peer_routes(X: Any, y: np.ndarray, q: float, lam: float) -> dict[str, Callable[[], Any]]:
    """Each peer at its best settings, given X in the layout that it works in."""
    from skglm import GeneralizedLinearEstimator
    from skglm.datafits import Logistic
    from skglm.experimental import IterativeReweightedL1
    from skglm.penalties import L0_5, L1, L2_3
    from skglm.solvers import AndersonCD, ProxNewton
    from sklearn.linear_model import LogisticRegression

    by_row = sparse.csr_matrix(X) if sparse.issparse(X) else np.ascontiguousarray(X)
    by_column = sparse.csc_matrix(X) if sparse.issparse(X) else np.asfortranarray(X)
    penalty = partial({1 / 2: L0_5, 2 / 3: L2_3, 1.0: L1}[q], lam / len(y))
    options = {"fit_intercept": False, "tol": 1e-6}

    def direct(solver: Any, **more: Any) -> Any:
        model = GeneralizedLinearEstimator(Logistic(), penalty(), solver(**options, **more))
        return model.fit(by_column, y).coef_

    def reweighted() -> Any:
        model = IterativeReweightedL1(Logistic(), penalty(), ProxNewton(**options), n_reweights=20)
        return model.fit(by_column, y.astype(float)).coef_

    def liblinear() -> Any:
        model = LogisticRegression(
            C=1 / lam, l1_ratio=1, solver="liblinear", max_iter=1000, random_state=0, **options
        )
        return model.fit(by_row, y).coef_

    if q == 1:
        return {"liblinear": liblinear, "skglm": partial(direct, ProxNewton)}
    return {
        "reweighted": reweighted,
        "ProxNewton": partial(direct, ProxNewton, ws_strategy="fixpoint"),
        "AndersonCD": partial(direct, AndersonCD, ws_strategy="fixpoint"),
    }


def ours(X: Any, y: np.ndarray, q: float, lam: float) -> np.ndarray:
    return gb.fit_map(X, y, q=q, lam=lam, fit_intercept=False).coef


def warm_seconds(fit: Callable[[], Any]) -> float:
    times: list[float] = []
    while len(times) < RUNS and sum(times) < ENOUGH_SECONDS:
        start = time.process_time()
        fit()
        times.append(time.process_time() - start)
    return min(times)


def objective(X: Any, y: np.ndarray, q: float, lam: float, coef: Any) -> float:
    w = np.ravel(coef)
    return float(np.logaddexp(0, -y * (X @ w)).sum() + lam * (np.abs(w) ** q).sum())


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--all-routes", action="store_true")
    options.add_argument("--sets", nargs="+", default=DATA)
    options.add_argument("--qs", nargs="+", type=float, default=QS, choices=QS)
    arguments = options.parse_args()
    folder = arguments.data.resolve()
    print_header("Data", "lam", "q", "Objective", "Peer's best", "ms", "Peer's ms", "Speed-up")
    cells = []
    for name in arguments.sets:
        X, y = prepared(folder, name)
        for lam in LAMS:
            for q in arguments.qs:
                routes = peer_routes(X, y, q, lam)
                timed = list(routes.values()) if q == 1 else [routes["reweighted"]]
                tried = routes.values() if arguments.all_routes else timed
                with warnings.catch_warnings(action="ignore"):
                    best = min(objective(X, y, q, lam, route()) for route in tried)
                    theirs = min(map(warm_seconds, timed))
                value = objective(X, y, q, lam, ours(X, y, q, lam))
                mine = warm_seconds(partial(ours, X, y, q, lam))
                cells.append((q, value / best - 1, theirs / mine))
                times = f"{1e3 * mine:.1f}", f"{1e3 * theirs:.1f}", f"{theirs / mine:.2f}"
                print_row(name, lam, f"{q:.2g}", f"{value:.4f}", f"{best:.4f}", *times)

    qs, excess, speed = np.array(cells).T
    bridge, lasso = qs < 1, qs == 1
    if bridge.any():
        print(
            f"\nq < 1: objective lower in {(excess[bridge] < -SAME).sum()} of {bridge.sum()} cells "
            f"and higher in {(excess[bridge] > SAME).sum()}; {gmean(speed[bridge]):.1f} times the "
            "speed of the reweighted route in geometric mean."
        )
    if lasso.any():
        print(
            f"q = 1: objectives differ by at most {np.abs(excess[lasso]).max():.1e}, relatively; "
            f"{1 / gmean(speed[lasso]):.2f} times the fastest peer's time in geometric mean, "
            f"{1 / speed[lasso].min():.2f} at worst."
        )
    command = [sys.executable, "-c", FIRST_FIT, str(folder)]
    first = subprocess.run(command, cwd=Path(__file__).parent, check=True, capture_output=True)
    print(f"First fit on colon in a new process: {float(first.stdout):.2f} s.")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
