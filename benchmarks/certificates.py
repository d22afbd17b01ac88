"""The certificates on 17 public data sets.

"methods" certifies the raw data by each method, as a user would. "priors" sets `tight`, with and
without correlations, beside a Gaussian PAC-Bayes baseline. There each matrix is scaled once and
then treated as given, which compares the priors but is no guarantee.
"""

import math
import resource
import time

import numpy as np
from common import load, parser, print_header, print_row, standardised
from scipy import optimize, sparse, special

import ggdbayes as gb

DELTA = 0.05
HOLDOUT_SEEDS = range(5)
METHODS = ("paper", "tight", "occam", "holdout")
AS_GIVEN = {"standardize": False, "groups": False}  # Equal rows count as independent draws.
SETS = ["colon", "leukemia", "prostate", "lung_gordon", "sonar", "ionosphere", "usvotes", "wdbc"]
SETS += ["breast_wisconsin", "pcmac", "basehock", "madelon", "spambase", "sms_spam", "mushroom"]
SETS += ["mnist_1v7", "adult"]


def prepared(name, X):
    """Text as presence, pixels in [0, 1], one-hot mushrooms as they are, the rest scaled."""
    if sparse.issparse(X):
        X = (X > 0).astype(float)
        counts = X.sum(axis=0)
        return X[:, np.flatnonzero((counts > 0) & (counts < X.shape[0]))]
    if name == "mushroom" or name.startswith("mnist"):
        return X[:, np.ptp(X, axis=0) > 0] / X.max()
    return standardised(X)


def gaussian_bound(X, y):
    """Eq. (2) for spherical Gaussians of equal width, minimised over the centre.

    The method of Germain et al. (2009).
    """
    X = sparse.hstack([sparse.csr_array(X), np.ones((len(y), 1))], format="csr")
    unit_rows = sparse.diags_array(y / np.sqrt((X * X).sum(axis=1))) @ X
    n = len(y)

    def bound(w):
        reach = unit_rows @ w
        p = max(special.ndtr(-reach).mean(), 1e-12)
        u = min(gb.pac_bayes_bound(p, w @ w / 2, n, delta=DELTA), 1 - 1e-9)
        by_error = -unit_rows.T @ np.exp(-(reach**2) / 2) / math.sqrt(2 * math.pi)
        slope = math.log(u * (1 - p) / (p * (1 - u))) * by_error + w
        return n * u, u * (1 - u) / (u - p) * slope

    mean = unit_rows.T @ np.ones(n)
    starts = [size * mean / np.linalg.norm(mean) for size in (1, 8)]
    return min(optimize.minimize(bound, w, jac=True, method="L-BFGS-B").fun for w in starts) / n


def measure(X, y, method, **options):
    """The bound, with the number of features and the seconds; medians over splits for hold-out."""
    runs = []
    for seed in HOLDOUT_SEEDS if method == "holdout" else [0]:
        start = time.perf_counter()
        c = gb.certify(X, y, method=method, delta=DELTA, seed=seed, progress=False, **options)
        runs.append((c.gibbs_bound or c.bound, len(c.features), time.perf_counter() - start))
    return "{:.4f} ({:.0f}, {:.1f} s)".format(*np.median(runs, axis=0))


def methods(args):
    print_header("Data", *METHODS)
    for name in args.sets:
        print_row(name, *(measure(*load(args.data, name), method) for method in METHODS))


def priors(args):
    print_header("Data", "Gaussian", "tight", "Correlated")
    for name in args.sets:
        X, y = load(args.data, name)
        X = prepared(name, X)
        ours = (measure(X, y, "tight", correlated=c, **AS_GIVEN) for c in (False, True))
        print_row(name, gaussian_bound(X, y), *ours)


def main():
    parts, arguments = {"methods": methods, "priors": priors}, parser(__doc__)
    arguments.add_argument("part", choices=parts)
    arguments.add_argument("--sets", nargs="+", default=SETS)
    args = arguments.parse_args()
    parts[args.part](args)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")


if __name__ == "__main__":
    main()
