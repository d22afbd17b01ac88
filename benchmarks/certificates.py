"""Every certificate on 17 public data sets, beside a Gaussian PAC-Bayes baseline.

By default each matrix is scaled once and then treated as given, which compares methods but is no
guarantee. With --raw, the raw data are certified with standardize=True, as a user would.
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
# Reference bounds, in the order of METHODS: simple implementations of the same recipes. The first
# trusts eq. (3), and the last is L1 logistic regression on half the rows.
REFERENCE = {
    "colon": (0.725, 0.537, 0.453, 0.347),
    "leukemia": (0.556, 0.398, 0.316, 0.165),
    "prostate": (0.600, 0.465, 0.375, 0.195),
    "lung_gordon": (0.455, 0.264, 0.152, 0.098),
    "sonar": (0.539, 0.481, 0.398, 0.309),
    "ionosphere": (0.322, 0.281, 0.225, 0.167),
    "usvotes": (0.154, 0.143, 0.096, 0.071),
    "wdbc": (0.146, 0.135, 0.107, 0.046),
    "breast_wisconsin": (0.100, 0.100, 0.072, 0.045),
    "pcmac": (0.376, 0.307, 0.278, 0.117),
    "basehock": (0.303, 0.230, 0.228, 0.071),
    "madelon": (0.480, 0.446, 0.428, 0.491),
    "spambase": (0.161, 0.139, 0.127, 0.094),
    "sms_spam": (0.137, 0.103, 0.101, 0.044),
    "mushroom": (0.016, 0.019, 0.008, 0.003),
    "mnist_1v7": (0.044, 0.029, 0.021, 0.011),
    "adult": (0.206, 0.184, 0.170, 0.151),
}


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


def measure(X, y, method, raw):
    """The bound, the number of features and the seconds; medians over splits for hold-out."""
    runs = []
    for seed in HOLDOUT_SEEDS if method == "holdout" else [0]:
        start = time.perf_counter()
        c = gb.certify(X, y, method=method, delta=DELTA, standardize=raw, seed=seed, progress=False)
        runs.append((c.gibbs_bound or c.bound, len(c.features), time.perf_counter() - start))
    return np.median(runs, axis=0)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--raw", action="store_true", help="raw data, standardize=True")
    arguments.add_argument("--sets", nargs="+", default=list(REFERENCE))
    arguments.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    args = arguments.parse_args()
    baseline = "tight" in args.methods and not args.raw
    print_header(
        "data", *(f"{m} (features, seconds) / reference" for m in args.methods), "Gaussian"
    )
    ratios, over_gaussian = {method: [] for method in args.methods}, []
    for name in args.sets:
        X, y = load(args.data, name)
        X = X if args.raw else prepared(name, X)
        gaussian, cells = gaussian_bound(X, y) if baseline else "", []
        for method in args.methods:
            bound, features, seconds = measure(X, y, method, args.raw)
            reference = REFERENCE[name][METHODS.index(method)]
            ratios[method].append(bound / reference)
            cells.append(f"{bound:.4f} ({features:.0f}, {seconds:.1f}) / {reference}")
            if baseline and method == "tight":
                over_gaussian.append(bound / gaussian)
        print_row(name, *cells, gaussian)
    for method, values in ratios.items():
        mean = math.exp(np.log(values).mean())
        print(f"{method} over reference: geometric mean {mean:.3f}, worst {max(values):.3f}")
    if baseline:
        print(f"tight over Gaussian: worst {max(over_gaussian):.3f}")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")


if __name__ == "__main__":
    main()
