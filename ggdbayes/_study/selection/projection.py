"""Small models projected from the posterior, by forward search.

Each is the model of the same family that minimises the mean KL divergence from the posterior's
predictive probabilities on the fitted rows: the single-point projection of Piironen, Paasiniemi
and Vehtari (2020), as in projpred and kulprit.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import entr

from ggdbayes._base.arrays import Array
from ggdbayes._data.design import Design
from ggdbayes._data.matrices import dense, with_ones
from ggdbayes._model.families import Family, family_of
from ggdbayes._model.selected import Projection

ENOUGH = 0.95  # The default size is the least that explains this share,
NEGLIGIBLE_DIVERGENCE = 0.002  # or leaves this many nats a row: probabilities within about 0.03.
MOST_SIZE = 30  # A longer list is no longer a small model.
# Only the likeliest features are searched. Among thousands, some would match by chance alone.
POOL = 100
TRIED = 4  # At each step, this many of the best by the score test are fitted in full.
RIDGE = 1e-7  # On columns of unit size. It keeps weights finite where predictions are 0 or 1.
MOST_ITERATIONS, MOST_HALVINGS, TOLERANCE = 50, 30, 1e-10  # Of Newton's method, in nats a row.
NOTHING_LEFT = 1e-9  # The share of a column's curvature below which it repeats the model's own.


class _Fit(NamedTuple):
    divergence: float
    columns: list[int]
    coef: Array


def explained(divergences: Array) -> Array:
    """For each size, the share that it removes of the divergence of the model with no feature."""
    return 1 - divergences / divergences[0] if divergences[0] > 0 else np.ones(len(divergences))


def default_size(divergences: Array) -> int:
    """The least size that is near enough to the posterior, or else the greatest."""
    enough = (explained(divergences) >= ENOUGH) | (divergences <= NEGLIGIBLE_DIVERGENCE)
    return int(np.argmax(enough)) if enough.any() else len(divergences) - 1


def project(design: Design, targets: Array, sureness: Array, intercept: bool) -> Projection:
    """The path of models for `targets`, the predictive probabilities as (row, class)."""
    covariates = design.covariate_columns
    order = np.argsort(-sureness, kind="stable")
    pool = order[~np.isin(order, covariates)][:POOL]
    X = np.roll(with_ones(dense(design.X[:, np.append(covariates, pool)])), 1, axis=1)
    X[:, 0] = intercept
    sizes = np.sqrt((X**2).mean(axis=0))
    sizes[sizes == 0] = 1.0
    X /= sizes
    shares = design.row_weights / design.row_weights.sum()
    # A row counts once for each class, in proportion to the probability that it is given.
    outcomes = [
        family_of(replace(design, y=np.full(len(design), code))).weighted(shares * target)
        for code, target in enumerate(targets.T)
    ]
    search = _Search(X, outcomes, float(shares @ entr(targets).sum(axis=1)))
    fixed = 1 + len(covariates)
    fits = search.forward(search.fit(list(range(fixed)), np.zeros(fixed)), [])
    # An early step may take a correlate of the feature that serves best once the others are in.
    found = fits[default_size(np.array([fit.divergence for fit in fits]))]
    if (better := search.exchange(found, fixed)) is not found:
        fits = search.forward(fits[0], better.columns[fixed:])
    used = fits[-1].columns
    path = np.array([np.pad(fit.coef, (0, len(used) - len(fit.coef))) for fit in fits])
    wrong = outcomes[0].predict(path @ X[:, used].T).argmax(axis=-1) != design.y
    return Projection(
        columns=tuple(pool[np.array(used[fixed:], int) - fixed].tolist()),
        weights=path / sizes[used],
        divergences=np.array([fit.divergence for fit in fits]),
        errors=wrong @ shares,
    )


class _Search:
    """Fits on some columns of X to weighted `outcomes`, whose own loss is `entropy`.

    The features' columns come in order, the likeliest first.
    """

    def __init__(self, X: Array, outcomes: list[Family], entropy: float) -> None:
        self._X, self._outcomes, self._entropy = X, outcomes, entropy

    def forward(self, start: _Fit, first: list[int]) -> list[_Fit]:
        """`start`, and each model that adding the best column gives, beginning among `first`."""
        fits = [start]
        while len(fits) <= MOST_SIZE:
            waiting = [column for column in first if column not in fits[-1].columns]
            if not (added := self._add(fits[-1], waiting)):
                break
            fits.append(added)
        return fits

    def exchange(self, fit: _Fit, fixed: int) -> _Fit:
        """Replace each column after the first `fixed` by a likelier one, if that fits better."""
        for column in fit.columns[fixed:]:
            if likelier := [j for j in range(fixed, column) if j not in fit.columns]:
                others = [j for j in fit.columns if j != column]
                without = self.fit(others, fit.coef[np.not_equal(fit.columns, column)])
                if (other := self._add(without, likelier)) and other.divergence < fit.divergence:
                    fit = other
        return fit

    def fit(self, columns: list[int], coef: Array) -> _Fit:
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
        divergence = float(value - RIDGE * coef @ coef / 2 - self._entropy)
        return _Fit(max(divergence, 0.0), columns, coef)

    def _add(self, fit: _Fit, among: list[int]) -> _Fit | None:
        """The best model with one more column, from `among` unless that is empty.

        It tries those with the greatest score statistics, and the likeliest.
        """
        X = self._X[:, fit.columns]
        residuals, curvatures = self._derivatives(X @ fit.coef)
        new = np.setdiff1d(among or np.arange(self._X.shape[1]), fit.columns)
        root = np.sqrt(curvatures)[:, None]
        whole = root * self._X[:, new]
        basis = linalg.orth(root * X)
        left = ((whole - basis @ (basis.T @ whole)) ** 2).sum(axis=0)
        useful = left > NOTHING_LEFT * (whole**2).sum(axis=0)
        new = new[useful]
        statistics = (residuals @ self._X[:, new]) ** 2 / left[useful]
        tried = sorted({*new[np.argsort(-statistics)[:TRIED]].tolist(), *new[:1].tolist()})
        trials = (self.fit([*fit.columns, column], np.append(fit.coef, 0.0)) for column in tried)
        return min(trials, key=lambda trial: trial.divergence, default=None)

    def _objective(self, X: Array, coef: Array) -> float:
        scores = X @ coef
        fit = sum(family.log_likelihood(scores) for family in self._outcomes)
        return float(RIDGE * coef @ coef / 2 - fit)

    def _derivatives(self, scores: Array) -> Array:
        """The gradient and the curvatures, as (2, row)."""
        return np.asarray(np.sum([family.derivatives(scores) for family in self._outcomes], axis=0))
