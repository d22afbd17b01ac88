"""The ranked sampler beside long runs of the exact one, under the same prior.

For each problem it prints the largest gap in any feature's probability and in any new row's, with
the Monte Carlo error of the exact run. The gene sets hold back every sixth row as new rows.
"""

import time

import numpy as np
from common import load, parser, print_header, print_row, standardised

import ggdbayes as gb

# Rows, features, real features and the norm of their weights.
PLANTED = {
    "sparse": (100, 1000, 3, 5.0),
    "middling": (100, 1000, 20, 5.0),
    "dense": (100, 1000, 1000, 5.0),
    "narrow middling": (160, 320, 20, 4.0),
    "narrow dense": (80, 320, 320, 5.0),
}
GENE_SETS = ["colon", "leukemia"]
NEW_ROWS = 30


def problem(folder, name, seed):
    """Standardised training rows, their labels, and new rows."""
    if name in GENE_SETS:
        X, y = load(folder, name)
        X, new = standardised(X), np.arange(len(y)) % 6 == 0
        return X[~new], y[~new], X[new]
    rows, features, real, norm = PLANTED[name]
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows + NEW_ROWS, features))
    y = X[:rows, :real].sum(axis=1) * norm / np.sqrt(real) > rng.logistic(size=rows)
    return X[:rows], y, X[rows:]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sets", nargs="+", default=[*GENE_SETS, *PLANTED])
    options.add_argument("--thin", type=int, default=4, help="of the exact run's 4 × 1000 draws")
    options.add_argument("--seed", type=int, default=100)
    args = options.parse_args()
    print_header(
        *("Data", "Features' gap", "New rows' gap", "Error of the exact run", "Its checks"),
        *("CPU s, ranked", "CPU s, exact", "Error of the ranked run"),
    )
    for name in args.sets:
        X, y, new = problem(args.data, name, args.seed)
        runs, seconds = [], []
        for kernel, thin in (("ranked", None), ("gibbs", args.thin)):
            start = time.process_time()
            runs.append(
                gb.sample_posterior(X, y, kernel=kernel, thin=thin, warmup=100, progress=False)
            )
            seconds.append(round(time.process_time() - start))
        ranked, exact = runs
        features = np.abs(np.abs(ranked._signs.means) - np.abs(exact._signs.means)).max()
        rows = np.abs(ranked.predict_proba(new) - exact.predict_proba(new)).max()
        errors = [round(run.diagnostics.max_probability_error, 3) for run in runs]
        passed = "pass" if exact.diagnostics.ok else "fail"
        print_row(name, round(features, 3), round(rows, 3), errors[1], passed, *seconds, errors[0])


if __name__ == "__main__":
    main()
