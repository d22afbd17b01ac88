"""A move among columns that are equal up to sign, whose weights the data fix only in total.

Given the prior variances, the weights of such a group are normal given their total, so they are
drawn exactly. A leapfrog path with a diagonal mass would take long to shift one against another.
"""

from typing import NamedTuple

import jax
import numpy as np

from ggdbayes._data.inputs import Array, Matrix
from ggdbayes._data.matrices import equal_rows


class Copies(NamedTuple):
    """The columns that have a copy, each with its group's number and its sign within that."""

    columns: Array
    groups: Array
    signs: Array

    @classmethod
    def of(cls, rows: Matrix) -> "Copies | None":
        if not (found := list(equal_rows(rows.T))):
            return None
        columns, signs = zip(*found, strict=True)
        groups = np.repeat(np.arange(len(found)), list(map(len, columns)))
        return cls(np.concatenate(columns), groups, np.concatenate(signs))

    def redraw(self, weights: jax.Array, sd: jax.Array, normals: jax.Array) -> jax.Array:
        """Takes a standard normal for each of `columns`."""

        def total(values: jax.Array) -> jax.Array:
            return jax.ops.segment_sum(values, self.groups, len(self.groups))[self.groups]

        spreads = sd[self.columns]
        draws = spreads * normals
        shares = (spreads / total(spreads)) ** 2
        missing = total(self.signs * (weights[self.columns] - draws))
        return weights.at[self.columns].set(draws + self.signs * missing * shares / total(shares))
