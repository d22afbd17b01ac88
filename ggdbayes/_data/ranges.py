"""Telling raw rows from scaled ones, for a model that takes only the scaled."""

from dataclasses import dataclass

import numpy as np

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._data.matrices import dense

PLAIN_NATS = 10.0  # Rows are plainly raw once they are e^10 times likelier raw than scaled.
SAMPLE_CELLS = 200_000  # This many cells are evidence enough.
RAW_ONLY = 1  # The case of a cell that lies in the raw range alone.


@dataclass(frozen=True, eq=False)
class Ranges:
    """Each rescaled column's range in training, before and after scaling.

    A cell lies in neither range, one of them, or both. `log_odds` holds, for each of these four
    cases and each column, how much likelier that is for a raw cell than for a scaled one.
    """

    columns: Array
    raw: Array
    scaled: Array
    log_odds: Array

    @classmethod
    def learn(cls, X: Array, centre: Array, scale: Array) -> "Ranges":
        """From scaled rows, and the centres and scales that made them."""
        columns = np.flatnonzero((centre != 0) | (scale != 1))
        values, centre, scale = X[:, columns], centre[columns], scale[columns]
        scaled = np.array([values.min(axis=0), values.max(axis=0)])
        raw = scaled * scale + centre
        slack = np.array([[-1e-9], [1e-9]])  # For the rounding of that product.
        raw, scaled = raw + slack * np.abs(raw).max(axis=0), scaled + slack
        counts = [
            (_cases(cells, raw, scaled) == np.arange(4)[:, None, None]).sum(axis=1) + 1
            for cells in (values * scale + centre, values)
        ]
        return cls(columns, raw, scaled, np.log(counts[0] / counts[1]))

    def plainly_raw(self, X: Matrix) -> bool:
        """Whether rows look like the data before scaling. A row of zeros is the mean, scaled."""
        step = max(1, X.shape[0] * len(self.columns) // SAMPLE_CELLS)
        cells = dense(X[::step][:, self.columns])
        cells = cells[cells.any(axis=1)]
        cases = _cases(cells, self.raw, self.scaled)
        # Counts cannot show how rare a cell far beyond the scaled range is. Its chance is taken
        # to fall with the square of its size, as in Chebyshev's inequality.
        reach = np.maximum(np.abs(self.scaled).max(axis=0), 1.0)
        far = 2 * np.log(np.maximum(np.abs(cells) / reach, 1.0))[cases == RAW_ONLY].sum()
        return bool(np.take_along_axis(self.log_odds, cases, axis=0).sum() + far > PLAIN_NATS)


def _cases(cells: Array, raw: Array, scaled: Array) -> Array:
    in_raw, in_scaled = ((low <= cells) & (cells <= high) for low, high in (raw, scaled))
    return np.asarray(in_raw + 2 * in_scaled.astype(np.int8))
