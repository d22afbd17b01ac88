"""The paper's tuning of λ̃ and q̃, which steers by eq. (3) and so yields no bound itself."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import optimize, special

from ggdbayes._base.arguments import check_delta
from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.errors import InputError
from ggdbayes._bounds.terms.bounds import confidence_nats, kl_inverse_estimate
from ggdbayes._data.frames import warn_if_reordered
from ggdbayes._data.inputs import check_matrix, check_signs
from ggdbayes._ggd import formulas

if TYPE_CHECKING:
    from ggdbayes._ggd.ggd import GGD

SHAPE_RANGE = (0.05, 2.0)  # Where the exact Gibbs error can check the result.
# ln of Q's standard deviation, relative to the typical margin over the row's length.
WIDTH_SCAN = np.linspace(-7.0, 2.0, 19)
# Eq. (4) steepens with the number of weights m, so the first simplex has sides 1/√(m + this).
SIMPLEX_DAMPING = 10
# The search ends once λ̃ and q̃ are known to about 1%, and the estimate far beyond its shown digits.
LOG_TOLERANCE, BOUND_TOLERANCE = 1e-2, 1e-7


@dataclass(frozen=True)
class Tuned:
    """Q's shape and scale, the prior's scale, and eq. (2) as eqs. (3) and (4) estimate it."""

    q: float
    log_scale: float
    prior_log_scale: float
    estimate: float


class WidthTuner:
    """Eq. (2) through eqs. (3) and (4), for Q = GGD(centre, λ̃, q̃) and a zero-centred prior.

    With `prior_log_scale` None, the prior's one scale is set to minimise eq. (4). `row_weights`
    make each group of rows count once.
    """

    def __init__(
        self,
        margins: Array,
        row_norms: Array,
        centre: Array,
        *,
        prior_q: float,
        prior_log_scale: float | None,
        delta: float,
        row_weights: Array | None = None,
    ) -> None:
        self._n = len(margins) if row_weights is None else round(row_weights.sum())
        self._m = len(centre)
        self._weights = (np.ones(len(margins)) if row_weights is None else row_weights)[
            row_norms > 0
        ]
        self._noisy = float(self._weights.sum())  # The other rows are zeros, and always wrong.
        # For each row, how far the centre is from the nearest weights that change its label.
        self._distances = margins[row_norms > 0] / row_norms[row_norms > 0]
        self._shift = float((np.abs(centre) ** prior_q).sum())
        self._prior_q, self._prior_log_scale = prior_q, prior_log_scale
        self._confidence = confidence_nats(self._n, delta)

    def at(self, q: float, log_scale: float) -> Tuned:
        """The estimate for one Q."""
        p, m = self._prior_q, self._m
        spread = m * math.exp(p * log_scale + formulas.log_abs_moment(q, p)) + self._shift
        prior_log_scale = self._prior_log_scale
        if prior_log_scale is None:
            prior_log_scale = math.log(p * spread / m) / p
        kl = spread * math.exp(-p * prior_log_scale) + m * float(
            formulas.log_normaliser(p) + prior_log_scale - formulas.entropy(q, log_scale)
        )
        tails = special.ndtr(-self._distances * math.exp(-formulas.log_sd(q, log_scale)))
        error = (float(np.sum(self._weights * tails)) + self._n - self._noisy) / self._n
        estimate = kl_inverse_estimate(error, (max(kl, 0.0) + self._confidence) / self._n)
        return Tuned(q, log_scale, prior_log_scale, estimate)

    def scan(self) -> Tuned:
        """The best of a coarse range of widths, at the prior's own shape."""
        q = float(np.clip(self._prior_q, *SHAPE_RANGE))
        typical = float(np.abs(self._distances).mean()) if self._distances.any() else 1.0
        log_scales = list(math.log(typical) + WIDTH_SCAN - formulas.log_sd(q, 0.0))
        if self._prior_log_scale is not None:
            log_scales.insert(0, self._prior_log_scale)
        return min((self.at(q, float(s)) for s in log_scales), key=lambda t: t.estimate)

    def refine(self, start: Tuned) -> Tuned:
        """A local optimum over both λ̃ and q̃."""
        p = self._prior_q

        # Eq. (4) has a narrow valley along constant E|w|^p, so that moment is a coordinate.
        def decode(point: Array) -> Tuned:
            q = float(np.clip(math.exp(point[0]), *SHAPE_RANGE))
            return self.at(q, float(point[1] - formulas.log_abs_moment(q, p) / p))

        first = np.array(
            [math.log(start.q), start.log_scale + formulas.log_abs_moment(start.q, p) / p]
        )
        step = 1 / math.sqrt(self._m + SIMPLEX_DAMPING)
        simplex = first + np.array([[0, 0], [step, 0], [0, -step]])
        found = optimize.minimize(
            lambda point: decode(point).estimate,
            first,
            method="Nelder-Mead",
            options={"initial_simplex": simplex, "xatol": LOG_TOLERANCE, "fatol": BOUND_TOLERANCE},
        )
        return min(start, decode(found.x), key=lambda t: t.estimate)


def row_norms(X: Matrix) -> Array:
    """The Euclidean length of each row."""
    return np.sqrt(np.asarray((X * X).sum(axis=1)))


def tune_width(
    X: Matrix,
    signs: Array,
    centre: Array,
    prior_q: float,
    prior_log_scale: float,
    delta: float,
    row_weights: Array | None = None,
) -> Tuned:
    """The core of `tune_pac_posterior`."""
    tuner = WidthTuner(
        signs * (X @ centre),
        row_norms(X),
        centre,
        prior_q=prior_q,
        prior_log_scale=prior_log_scale,
        delta=delta,
        row_weights=row_weights,
    )
    return tuner.refine(tuner.scan())


def tune_pac_posterior(X: Any, y: Any, loc: Any, prior: "GGD", *, delta: float = 0.05) -> "GGD":
    """Q = GGD(loc, λ̃, q̃), with the λ̃ and q̃ ≤ 2 that minimise eq. (2) through eqs. (3) and (4).

    Eq. (3) only steers the search: for a bound, give the result to `gibbs_error` and `kl`, or use
    `certify`.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, features)
        Used as given. For an intercept, add a column of ones.
    y : array of shape (rows,)
        −1/+1 or 0/1.
    loc : array of shape (features,)
        Q's centre.
    prior : GGD
        Zero-centred, with one scale and one q ≤ 1.
    delta : float
        As in `pac_bayes_bound`.

    Returns
    -------
    GGD
        With one scale and one q for all coordinates.

    Examples
    --------
    >>> import numpy as np, ggdbayes as gb
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> y, prior = np.sign(X[:, 0]), gb.GGD(0.0, q=1.0, lam=1.0)
    >>> Q = gb.tune_pac_posterior(X, y, [10.0, 0.0, 0.0], prior)
    >>> error, kl = gb.gibbs_error(X, y, Q), gb.kl(Q, prior)
    >>> upper = error.value + error.numerical_error, kl.value + kl.numerical_error
    >>> round(gb.pac_bayes_bound(*upper, n=200), 2)
    0.13
    """
    from ggdbayes._ggd.ggd import GGD

    warn_if_reordered("y", y, X)
    X = check_matrix(X)
    signs, delta = check_signs(y, X.shape[0]), check_delta(delta)
    centre = np.asarray(loc, dtype=np.float64)
    if centre.shape != (X.shape[1],) or not np.isfinite(centre).all():
        raise InputError(f"loc must hold {X.shape[1]} finite weights, one for each column of X")
    if not isinstance(prior, GGD):
        raise InputError(f"prior must be a GGD, not {type(prior).__name__}")
    shapes, log_scales = np.unique(np.asarray(prior.q)), np.unique(np.asarray(prior.log_scale))
    if np.asarray(prior.loc).any() or len(shapes) > 1 or len(log_scales) > 1 or shapes[0] > 1:
        raise InputError("prior must have loc 0, one scale and one q ≤ 1, as eq. (4) requires")
    best = tune_width(X, signs, centre, float(shapes[0]), float(log_scales[0]), delta)
    return GGD(centre, q=best.q, log_scale=best.log_scale)
