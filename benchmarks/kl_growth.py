"""The tight certificate's KL against the number of features, when three of them matter.

Ng's (2004) problem: 200 rows of standard normal features, and logistic labels from three weights
of 10/√3.
"""

import math

import numpy as np
from common import print_header, print_row
from scipy import special

import ggdbayes as gb

ROWS, SIZES = 200, (100, 1000, 10_000, 100_000)


def main():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, max(SIZES)))
    y = rng.random(ROWS) < special.expit(X[:, :3].sum(axis=1) * 10 / math.sqrt(3))
    print_header("m", "features", "prior q", "KL", "KL − 3 ln m", "Gibbs bound")
    for m in SIZES:
        c = gb.certify(X[:, :m], y, method="tight", standardize=False, progress=False)
        print_row(m, len(c.features), c.prior.q[0], c.kl, c.kl - 3 * math.log(m), c.gibbs_bound)


if __name__ == "__main__":
    main()
