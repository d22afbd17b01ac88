"""The tight bound as a smooth function of Q, and its minimum on one support.

On the support Q is Gaussian, with a centre and a width for each weight. Off it, Q has the
prior's shape and one shared scale.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._bounds.terms.bounds import kl_inverse_estimate
from ggdbayes._data.matrices import dense
from ggdbayes._ggd import formulas
from ggdbayes._model.certified import Correlation, Model
from ggdbayes._model.coordinates import Coordinates
from ggdbayes._study.certificates.search.noise import OffSupportNoise
from ggdbayes._study.certificates.search.supports import Columns

REACH = 30.0  # How far one descent may move a logarithm; it keeps exponentials finite.
MOST_STEPS = 400  # Of one descent. It is a guard only.
MOST_BUDGET = 3.0  # Nats a row, at which any bound is above 0.95.
SMALL_CELLS = 50_000  # Up to this size, a support's columns are quickest held densely.
# Starting noise, on and off the support, as a share of the typical margin.
START_NOISE = [(on, off) for on in (0.15, 0.5) for off in (0.03, 0.12, 0.4)]
# Normal tails are most of the work. A table with this many cells to a standard deviation, and two
# terms of Taylor's series, give them to 1e-11 in under half the time. Margins stop at `MOST_SDS`.
CELLS, MOST_SDS = 1024, 8
TAILS = special.ndtr(-np.arange(-MOST_SDS * CELLS, MOST_SDS * CELLS + 1) / CELLS)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A prior and a Q. `narrowing` is ln of the off-support scale over the prior's.

    With a `correlation`, `log_sd` holds the marginal deviations.
    """

    q: float
    support: Array
    centre: Array
    log_sd: Array
    prior_log_scale: float
    narrowing: float = 0.0
    estimate: float = math.inf
    correlation: Correlation | None = None

    def model(self, wider: Array, *, rescale: bool) -> Model:
        """The same over all columns, whose priors' ln scales are `wider` than the common one.

        Rescaling, to a largest weight of 1, changes no bound.
        """
        unit = float(np.abs(self.centre).max(initial=0) or 1.0) if rescale else 1.0
        log_scale, width = self.prior_log_scale - math.log(unit), len(wider)
        Q = Coordinates.alike(np.zeros(width), self.q, log_scale + self.narrowing)
        Q.loc[self.support], Q.q[self.support] = self.centre / unit, 2.0
        Q.log_scale[self.support] = self.log_sd + math.log(math.sqrt(2) / unit)
        P = Coordinates(np.zeros(width), log_scale + wider, np.full(width, self.q))
        if (joint := self.correlation) is not None:
            joint = joint._replace(factor=joint.factor / unit)
        return Model(Q.loc, P, Q, joint)


class Sample:
    """Rows that stand, with weights that sum to 1, for the n rows of the bound."""

    def __init__(self, X: Matrix, signs: Array, weights: Array, n: int, nats: float) -> None:
        self.columns = Columns(X)
        self.noise = OffSupportNoise(self.columns.X)
        self.signs, self.weights, self.n, self.nats = signs, weights, n, nats
        self.width = int(X.shape[1])


def least_estimate(sample: Sample, q: float, size: int) -> float:
    """A floor under the bound of any Q with `size` Gaussian weights, even if it makes no error.

    Each pays at least the KL from the prior of the nearest Gaussian, which is 0 only at q = 2.
    """
    log_power = math.log(q) + q / 2 * math.log(2) + formulas.log_abs_moment(2.0, q)
    nearest = formulas.log_normaliser(q) - math.log(2 * math.pi * math.e) / 2 + (log_power + 1) / q
    return -math.expm1(-(size * float(nearest) + sample.nats) / sample.n)


class SupportObjective:
    """ln of the estimated bound, over Q and the prior's scale, for one q and one support.

    `wider` is ln of the ratio of each prior's scale to the common one, on the support.
    """

    def __init__(
        self, sample: Sample, q: float, support: Array, wider: Array | float = 0.0
    ) -> None:
        self._wider = wider
        self._sample, self._q, self._support = sample, q, support
        X = sample.columns.X[:, support]
        self._X = dense(X) if len(sample.signs) * len(support) <= SMALL_CELLS else X
        self._squares = self._X * self._X
        self._mixture = sample.noise.mixture(q, support)
        self._rest = sample.width - len(support)
        self._narrowing_unit = 1 / math.sqrt(1 + q * self._rest)  # Evens out the curvature.
        self._constant = float(formulas.log_normaliser(q)) - math.log(2 * math.pi * math.e) / 2
        self._gaussian_moment = 2 ** (q / 2) * math.exp(formulas.log_abs_moment(2.0, q))

    def start(self, centre: Array) -> Candidate:
        """The best of a few widths around `centre`."""
        weights, k = self._sample.weights, len(centre)
        margin = math.sqrt(weights @ (self._X @ centre) ** 2) or 1.0
        sizes = np.sqrt(self._squares.T @ weights)
        log_sd = math.log(margin) - np.log(np.where(sizes > 0, sizes, 1.0) * math.sqrt(k))
        typical = self._mixture.variances[:, len(self._mixture.probabilities) // 2]
        trials = []
        for on, off in START_NOISE:
            widths = log_sd + math.log(on)
            if self._rest > k and typical.any():
                scale = math.log(off * margin) - math.log(np.median(typical[typical > 0])) / 2
            else:
                reach = (np.abs(centre) + np.exp(widths)) / np.exp(self._wider)
                power = np.mean(reach**self._q) if k else 1.0
                scale = math.log(self._q * power) / self._q
            trial = Candidate(self._q, self._support, centre, widths, scale)
            trials.append(replace(trial, estimate=math.exp(self._value(self._encode(trial))[0])))
        return min(trials, key=lambda trial: trial.estimate)

    def minimise(self, start: Candidate, *, fixed_centre: bool, tol: float) -> Candidate:
        """Descend from `start` until a step gains less than `tol` of the bound."""
        k, first = len(self._support), self._encode(start)

        def expand(free: Array) -> Array:
            return np.append(start.centre * np.exp(-free[:k]), free) if fixed_centre else free

        def log_bound(free: Array) -> tuple[float, Array]:
            point = expand(free)
            value, slope = self._value(point)
            if fixed_centre:
                slope[k : 2 * k] -= slope[:k] * point[:k]
            return value, slope[k * fixed_centre :]

        free, least = self._lbfgs(
            log_bound, first[k * fixed_centre :], REACH, start.estimate, tol, MOST_STEPS
        )
        point = expand(free)
        log_sd = point[k : 2 * k]
        return replace(
            start,
            centre=start.centre if fixed_centre else point[:k] * np.exp(log_sd),
            log_sd=log_sd,
            prior_log_scale=float(point[-2]),
            narrowing=float(point[-1] * self._narrowing_unit),
            estimate=math.exp(least),
        )

    def _lbfgs(
        self,
        log_bound: Callable[[Array], tuple[float, Array]],
        first: Array,
        reach: Array | float,
        estimate: float,
        tol: float,
        steps: int,
    ) -> tuple[Array, float]:
        """The best point within `reach` of `first`, and its value. The bound is near `estimate`."""
        # Scaled so that the KL's curvature in each variable is near 1, as L-BFGS first assumes.
        gain = self._sample.n * min(estimate, 0.3)
        # L-BFGS tests gains relative to the value, so this puts the value at about `gain`.
        offset = log_bound(first)[0] - 1

        def scaled(point: Array) -> tuple[float, Array]:
            value, slope = log_bound(point)
            return gain * (value - offset), gain * slope

        found = optimize.minimize(
            scaled,
            first,
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(first - reach, first + reach),
            options={"ftol": tol, "gtol": 1e-3, "maxiter": steps},
        )
        return found.x, found.fun / gain + offset

    def row_derivatives(self, candidate: Candidate) -> tuple[Array, Array]:
        """The slope of each row's error in its score, and a positive stand-in for its curvature."""
        off = candidate.prior_log_scale + candidate.narrowing
        sd = np.exp(candidate.log_sd)
        _, density, precision, _ = self._rows(candidate.centre, self._squares @ (sd * sd), off)
        slope = (density * precision) @ self._mixture.probabilities
        curvature = (density * precision**2) @ self._mixture.probabilities
        return -self._sample.signs * self._sample.weights * slope, self._sample.weights * curvature

    def _encode(self, c: Candidate) -> Array:
        """Centres in standard deviations, which makes the search blind to features' scales."""
        scales = [c.prior_log_scale, c.narrowing / self._narrowing_unit]
        return np.concatenate([c.centre * np.exp(-c.log_sd), c.log_sd, scales])

    def _rows(self, centre: Array, inside: Array, off: float) -> tuple[Array, Array, Array, Array]:
        """By row and node: margin in sds, the normal density there, 1/sd, off-support variance.

        `inside` is the variance that the support gives each row.
        """
        outside = self._mixture.variances * math.exp(2 * off)
        precision = 1 / np.sqrt(outside + (inside + 1e-200)[:, None])
        reach = (self._sample.signs * (self._X @ centre))[:, None] * precision
        reach = np.clip(reach, -MOST_SDS, MOST_SDS, out=reach)
        return reach, np.exp(-0.5 * reach * reach) / math.sqrt(2 * math.pi), precision, outside

    def _mean_error(self, reach: Array, density: Array) -> float:
        nearest = np.rint(reach * CELLS)
        offset = reach - nearest / CELLS
        tails = TAILS.take(nearest.astype(np.intp) + MOST_SDS * CELLS, mode="clip")
        tails -= density * offset * (1 + reach * offset / 2)
        return float(self._sample.weights @ (tails @ self._mixture.probabilities))

    def _error(self, z: Array, log_sd: Array, off: float) -> tuple[float, Array]:
        """The Gibbs error, and its gradient in the encoded variables."""
        weights, odds, sd = self._sample.weights, self._mixture.probabilities, np.exp(log_sd)
        reach, density, precision, outside = self._rows(z * sd, self._squares @ (sd * sd), off)
        error = self._mean_error(reach, density)
        density *= precision
        by_z = -sd * (self._X.T @ (self._sample.signs * weights * (density @ odds)))
        density *= reach * precision
        by_sd = z * by_z + sd * sd * (self._squares.T @ (weights * (density @ odds)))
        by_off = weights @ ((density * outside) @ odds)
        return error, np.concatenate([by_z, by_sd, [by_off, by_off * self._narrowing_unit]])

    def _kl(self, z: Array, log_ratio: Array, narrowing: float) -> tuple[float, Array]:
        """The exact KL and its gradient. `log_ratio` is ln of each sd over the prior's scale."""
        q = self._q
        if q == 2:
            shift, by_z = 1 + z * z, 2 * z
        else:
            shift = special.hyp1f1(-q / 2, 0.5, -z * z / 2)
            by_z = q * z * special.hyp1f1(1 - q / 2, 1.5, -z * z / 2)
        power = self._gaussian_moment * np.exp(q * log_ratio)
        growth = math.expm1(q * narrowing)
        kl = (self._constant - log_ratio + power * shift).sum()
        by_sd = q * power * shift - 1
        scales = [-by_sd.sum(), self._rest * growth * self._narrowing_unit]
        total = float(kl) + self._rest * (growth / q - narrowing)
        return max(total, 0.0), np.concatenate([power * by_z, by_sd, scales])

    def _value(self, point: Array) -> tuple[float, Array]:
        k = len(self._support)
        z, log_sd, scale = point[:k], point[k : 2 * k], point[-2]
        narrowing = point[-1] * self._narrowing_unit
        error = self._error(z, log_sd, scale + narrowing)
        return self._log_bound(*error, *self._kl(z, log_sd - scale - self._wider, narrowing))

    def _log_bound(
        self, p: float, error_slope: Array, kl: float, kl_slope: Array
    ) -> tuple[float, Array]:
        """ln of the bound and its gradient, from the error and the KL with theirs."""
        n = self._sample.n
        p, budget = min(max(p, 1e-12), 0.999), (kl + self._sample.nats) / n
        # Where the bound is flat at 1, continue it with a slope that leads back.
        excess = max(budget - MOST_BUDGET, 0.0)
        u = min(kl_inverse_estimate(p, min(budget, MOST_BUDGET)), 1 - 1e-12)
        by_budget = (1 - u) / (u - p)
        by_error = by_budget * math.log(u * (1 - p) / (p * (1 - u)))
        if excess:
            by_budget = 1 / (1 + excess)
        return math.log(u) + math.log1p(excess), by_error * error_slope + by_budget / n * kl_slope
