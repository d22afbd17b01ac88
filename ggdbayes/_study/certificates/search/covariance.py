"""The tight bound's minimum over a full covariance, on one support."""

import math
from dataclasses import replace

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._data.matrices import dense
from ggdbayes._model.certified import Correlation
from ggdbayes._study.certificates.search.objective import Candidate, Sample, SupportObjective

MOST_CORRELATED = 128  # Weights with a full covariance. A step costs their square for each row.
# The variables are in units of the current Q, in which the KL's curvature is near 1. Those units
# are renewed after this many steps, and no variable moves further than this before then.
STEPS, REACH = 25, 8.0


class CovarianceObjective(SupportObjective):
    """ln of the estimated bound, where the support's strongest weights share a covariance.

    With Σ = F·Fᵀ at the start of a round, the variables are u and a lower triangular T, which
    give the centre + F·u and the factor F·T. Any other weights move in their own deviations.
    """

    def __init__(self, sample: Sample, start: Candidate, wider: Array) -> None:
        super().__init__(sample, start.q, start.support, wider)
        if start.correlation is None:
            strength = np.abs(start.centre) * np.exp(-start.log_sd)
            joint = np.sort(np.argsort(-strength, kind="stable")[:MOST_CORRELATED])
            factor = np.diag(np.exp(start.log_sd[joint]))
            start = replace(start, correlation=Correlation(start.support[joint], factor))
        assert start.correlation is not None
        self._start, self._factor = start, start.correlation.factor
        self._joint = np.isin(start.support, start.correlation.support)
        self._inside = dense(self._X[:, np.flatnonzero(self._joint)])
        self._alone_squares = self._squares[:, np.flatnonzero(~self._joint)]
        self._lower = np.tril_indices(len(self._factor), -1)

    def descend(self, *, fixed_centre: bool, tol: float, rounds: int) -> Candidate:
        """Rounds of L-BFGS, until one gains less than `tol` of the bound."""
        k = len(self._support)
        origin = np.zeros(2 * k + len(self._lower[0]) + 2)
        reach = np.full(len(origin), REACH)
        reach[: k * fixed_centre] = 0
        for _ in range(rounds):
            before = self.log_bound(origin)[0]
            point, after = self._lbfgs(
                self.log_bound, origin, reach, math.exp(before), tol / STEPS, STEPS
            )
            moved, self._factor, _ = self._moved(point)
            self._start = replace(moved, estimate=math.exp(after))
            if before - after < tol:
                break
        return self._start

    def log_bound(self, point: Array) -> tuple[float, Array]:
        """The value and its gradient, at a step away from the round's start."""
        c, factor, T = self._moved(point)
        sd, joint = np.exp(c.log_sd), self._joint
        weights, odds = self._sample.weights, self._mixture.probabilities
        spread = self._inside @ factor
        variances = np.einsum("ij,ij->i", spread, spread) + self._alone_squares @ sd[~joint] ** 2
        off = c.prior_log_scale + c.narrowing
        reach, density, precision, outside = self._rows(c.centre, variances, off)
        error = self._mean_error(reach, density)
        density *= precision
        by_centre = -(self._X.T @ (self._sample.signs * weights * (density @ odds)))
        density *= reach * precision
        by_row, by_off = weights * (density @ odds), weights @ ((density * outside) @ odds)
        by_factor = self._inside.T @ (by_row[:, None] * spread)
        by_alone = sd[~joint] ** 2 * (self._alone_squares.T @ by_row)
        by_scales = np.array([by_off, by_off * self._narrowing_unit])
        error_slope = self._in_steps(T, by_centre, by_factor, by_alone, by_scales)

        # The KL is the marginals' plus Σ ln(sd_j/F_jj), the total correlation.
        z, own = c.centre / sd, np.diag(factor)
        kl, slope = self._kl(z, c.log_sd - c.prior_log_scale - self._wider, c.narrowing)
        by_z, by_sd, by_scales = np.split(slope, [len(z), 2 * len(z)])
        by_sd = by_sd - z * by_z
        by_factor = ((by_sd[joint] + 1) / sd[joint] ** 2)[:, None] * factor - np.diag(1 / own)
        kl_slope = self._in_steps(T, by_z / sd, by_factor, by_sd[~joint], by_scales)
        kl += float(np.sum(c.log_sd[joint] - np.log(own)))
        return self._log_bound(error, error_slope, kl, kl_slope)

    def _moved(self, point: Array) -> tuple[Candidate, Array, Array]:
        """The candidate at a point, its factor, and T."""
        start, joint, k = self._start, self._joint, len(self._support)
        shift, growth, below = np.split(point[:-2], [k, 2 * k])
        T = np.diag(np.exp(growth[joint]))
        T[self._lower] = below
        factor = self._factor @ T
        centre, log_sd = start.centre + np.exp(start.log_sd) * shift, start.log_sd + growth
        centre[joint] = start.centre[joint] + self._factor @ shift[joint]
        log_sd[joint] = np.log(np.linalg.norm(factor, axis=1))
        moved = replace(
            start,
            centre=centre,
            log_sd=log_sd,
            prior_log_scale=start.prior_log_scale + float(point[-2]),
            narrowing=start.narrowing + float(point[-1]) * self._narrowing_unit,
            correlation=Correlation(start.support[joint], factor),
        )
        return moved, factor, T

    def _in_steps(
        self, T: Array, by_centre: Array, by_factor: Array, by_alone: Array, by_scales: Array
    ) -> Array:
        """A gradient in the centre, the factor and the other ln deviations, in the variables."""
        joint, by_T = self._joint, self._factor.T @ by_factor
        by_shift, by_growth = by_centre * np.exp(self._start.log_sd), np.empty(len(joint))
        by_shift[joint] = self._factor.T @ by_centre[joint]
        by_growth[joint], by_growth[~joint] = np.diag(by_T) * np.diag(T), by_alone
        return np.concatenate([by_shift, by_growth, by_T[self._lower], by_scales])
