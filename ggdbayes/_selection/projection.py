"""Small models projected from the posterior, by forward search.

Each is the logistic regression that minimises the mean KL divergence from the posterior's
predictive probabilities on the fitted rows: the single-point projection of Piironen, Paasiniemi
and Vehtari (2020), as in projpred and kulprit.
"""

import numpy as np
from scipy.special import expit, xlogy

from ggdbayes._data.design import Design
from ggdbayes._data.inputs import Array
from ggdbayes._data.matrices import dense, with_ones
from ggdbayes._model.likelihood import log_loss
from ggdbayes._model.selected import Projection

MOST_SIZE = 30  # A longer list is no longer a small model.
# Only the likeliest features are searched. Among thousands, some would match by chance alone.
POOL = 100
TRIED = 4  # At each step, this many of the best by the score test are fitted in full.
RIDGE = 1e-7  # On columns of unit size. It keeps weights finite where predictions are 0 or 1.
MOST_ITERATIONS, MOST_HALVINGS, TOLERANCE = 50, 30, 1e-10  # Of Newton's method, in nats a row.
NOTHING_LEFT = 1e-9  # The share of a column's curvature below which it repeats the model's own.


def project(design: Design, targets: Array, probabilities: Array, intercept: bool) -> Projection:
    """The path of models for `targets`, each row's predictive probability of the positive class."""
    covariates = design.covariate_columns
    order = np.argsort(-probabilities, kind="stable")
    pool = order[~np.isin(order, covariates)][:POOL]
    X = np.roll(with_ones(dense(design.X[:, np.append(covariates, pool)])), 1, axis=1)
    X[:, 0] = intercept
    sizes = np.sqrt((X**2).mean(axis=0))
    sizes[sizes == 0] = 1.0
    X /= sizes
    weights = np.ones(len(design)) if design.group_weights is None else design.group_weights
    search = _Search(X, targets, weights / weights.sum())
    fixed = 1 + len(covariates)
    used = list(range(fixed))
    fits = [search.fit(used, np.zeros(fixed))]
    while len(fits) <= MOST_SIZE and (tried := search.promising(used, fits[-1][1])):
        start = np.append(fits[-1][1], 0.0)
        trials = [search.fit([*used, column], start) for column in tried]
        best = int(np.argmin([divergence for divergence, _ in trials]))
        used.append(tried[best])
        fits.append(trials[best])
    path = np.array([np.pad(coef, (0, len(used) - len(coef))) for _, coef in fits])
    wrong = (path @ X[:, used].T > 0) != (design.signs > 0)
    return Projection(
        columns=tuple(pool[np.array(used[fixed:], int) - fixed].tolist()),
        weights=path / sizes[used],
        divergences=np.array([divergence for divergence, _ in fits]),
        errors=wrong @ weights / weights.sum(),
    )


class _Search:
    """Logistic regressions on some columns of X, with probabilities in place of labels."""

    def __init__(self, X: Array, targets: Array, shares: Array) -> None:
        self._X, self._targets, self._shares = X, targets, shares
        self._entropy = -shares @ (xlogy(targets, targets) + xlogy(1 - targets, 1 - targets))

    def fit(self, columns: list[int], coef: Array) -> tuple[float, Array]:
        """The least mean divergence on these columns, and its weights, by Newton's method."""
        X = self._X[:, columns]
        value = self._objective(X, coef)
        for _ in range(MOST_ITERATIONS):
            residuals, curvatures = self._derivatives(X @ coef)
            gradient = X.T @ residuals - RIDGE * coef
            step = np.linalg.solve((X.T * curvatures) @ X + RIDGE * np.eye(len(coef)), gradient)
            if gradient @ step < TOLERANCE:
                break
            for _ in range(MOST_HALVINGS):
                if (new := self._objective(X, coef + step)) < value:
                    coef, value = coef + step, new
                    break
                step /= 2
        return max(float(value - RIDGE * coef @ coef / 2 - self._entropy), 0.0), coef

    def promising(self, used: list[int], coef: Array) -> list[int]:
        """The unused columns with the greatest score statistics, and the likeliest unused one."""
        X = self._X[:, used]
        residuals, curvatures = self._derivatives(X @ coef)
        root = np.sqrt(curvatures)[:, None]
        whole = root * self._X
        left = ((whole - root * X @ np.linalg.lstsq(root * X, whole)[0]) ** 2).sum(axis=0)
        new = np.flatnonzero(left > NOTHING_LEFT * (whole**2).sum(axis=0))
        new = new[~np.isin(new, used)]
        statistics = (residuals @ self._X[:, new]) ** 2 / left[new]
        return sorted({*new[np.argsort(-statistics)[:TRIED]].tolist(), *new[:1].tolist()})

    def _objective(self, X: Array, coef: Array) -> float:
        scores = X @ coef
        losses = log_loss(scores) + (1 - self._targets) * scores
        return float(self._shares @ losses + RIDGE * coef @ coef / 2)

    def _derivatives(self, scores: Array) -> tuple[Array, Array]:
        fitted = expit(scores)
        return self._shares * (self._targets - fitted), self._shares * fitted * expit(-scores)
