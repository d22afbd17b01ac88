"""How often the solver finds the global minimum, on problems small enough to try every support.

The reference shares no code with the solver. On every support it starts from a nearly
unpenalised fit and runs iteratively reweighted ridge; SciPy then polishes the best.
"""

import argparse
import itertools

import numpy as np
from common import print_header, print_row
from scipy.optimize import minimize
from scipy.special import expit

import ggdbayes as gb

QS = (0.1, 0.25, 0.5, 2 / 3, 0.9)
SAME = 1e-6  # Objectives this close, relatively, count as equal.
RIDGE_STEPS, REWEIGHTED_STEPS, POLISHED = 8, 40, 3


def simulate(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, float]:
    """20 to 100 rows of 4 to 10 correlated features, some relevant, and a lam in (0.2, 4)."""
    rows, width = rng.integers(20, 101), rng.integers(4, 11)
    X = rng.normal(size=(rows, width)) + rng.uniform(0, 2) * rng.normal(size=(rows, 1))
    truth = 2 * rng.normal(size=width) * (rng.random(width) < 0.5)
    y = np.where(rng.random(rows) < expit(X @ truth), 1, -1)
    y[:2] = -1, 1
    return X, y, float(np.exp(rng.uniform(np.log(0.2), np.log(4))))


def exhaustive_minimum(X: np.ndarray, y: np.ndarray, q: float, lam: float) -> float:
    """The least objective over all supports, with an unpenalised intercept."""
    A = y[:, None] * np.column_stack([X, np.ones(len(y))])
    masks = np.array([(*bits, 1) for bits in itertools.product((0, 1), repeat=X.shape[1])], bool)
    prices = np.append(np.full(X.shape[1], lam), 0)
    products = (A[:, :, None] * A[:, None, :]).reshape(len(A), -1)

    def objective(w: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, -w @ A.T).sum(axis=-1) + np.abs(w) ** q @ prices

    w = np.zeros(masks.shape)
    for step in range(RIDGE_STEPS + REWEIGHTED_STEPS):
        reweighted = q * prices * np.maximum(np.abs(w), 1e-12) ** (q - 2)
        ridge = np.where(masks, 0.01 * prices if step < RIDGE_STEPS else reweighted, 1e30)
        misfit = expit(-w @ A.T)
        hessians = ((misfit * (1 - misfit)) @ products).reshape(*w.shape, -1)
        hessians += (ridge + 1e-6)[:, :, None] * np.eye(w.shape[1])
        move = np.linalg.solve(hessians, (misfit @ A - ridge * w)[:, :, None])[:, :, 0]
        w = (w + move / np.maximum(1, np.abs(move).max(axis=1, keepdims=True) / 2)) * masks

    def polished(i: int) -> float:
        basis = np.eye(w.shape[1])[masks[i]]
        return minimize(lambda v: objective(v @ basis), w[i, masks[i]], jac="3-point").fun

    return min(map(polished, objective(w).argsort()[:POLISHED]))


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--problems", type=int, default=100, help="for each q")
    options.add_argument("--seed", type=int, default=0)
    arguments = options.parse_args()
    rng = np.random.default_rng(arguments.seed)
    print_header("q", "Problems", "Global minimum found", "Worst excess", "Reference beaten")
    for q in QS:
        excess = np.empty(arguments.problems)
        for i in range(len(excess)):
            X, y, lam = simulate(rng)
            found = gb.fit_map(X, y, q=q, lam=lam).objective
            excess[i] = found / exhaustive_minimum(X, y, q, lam) - 1
        counts = (excess <= SAME).sum(), f"{max(excess.max(), 0):.2%}", (excess < -SAME).sum()
        print_row(f"{q:.2g}", len(excess), *counts)


if __name__ == "__main__":
    main()
