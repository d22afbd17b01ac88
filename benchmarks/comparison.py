"""Model comparison and the evidence, each against a route that does not use their code.

python benchmarks/comparison.py DATA [PART ...]
"""

import resource
import time
from contextlib import contextmanager

import numpy as np
from common import load, parser, print_header, print_row, standardised
from scipy import special
from sklearn.model_selection import LeaveOneOut, StratifiedKFold
from sklearn.preprocessing import StandardScaler

import ggdbayes as gb
from ggdbayes._sampler.arviz_adapter import loo_weights

PRIOR = {"q": 0.5, "lam": 2.0}
QUIET = {"progress": False}


@contextmanager
def clock(label):
    """CPU seconds are this process's alone."""
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{label}: {wall:.0f} s, {cpu:.0f} CPU s, peak {peak:.1f} GB\n", flush=True)


def simulate(rows, features, relevant, seed):
    """Independent normal features, and equal weights that give the scores an sd of 5."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    return X, X[:, :relevant].sum(axis=1) * 5 / np.sqrt(relevant) > rng.logistic(size=rows)


def refitted_elpd(X, y, splitter):
    """Plain refits on the training rows alone, with scikit-learn's folds and scaling."""
    total = 0.0
    for seed, (train, test) in enumerate(splitter.split(X, y)):
        scale = StandardScaler().fit(X[train]).transform
        settings = {"draws": 500, "warmup": 100, "thin": 1, "seed": seed}
        fit = gb.sample_posterior(scale(X[train]), y[train], **PRIOR, **settings, **QUIET)
        truth = np.searchsorted(fit.classes, y[test])
        total += np.log(fit.predict_proba(scale(X[test]))[np.arange(len(test)), truth]).sum()
    return total


def raw_psis_elpd(X, y):
    """`to_arviz` holds back the log-likelihood of wide data, so it is computed here."""
    X = standardised(X)
    fit = gb.sample_posterior(X, y, **PRIOR, thin=1, **QUIET)
    scores = fit.coef @ X.T + fit.intercept[..., None]
    log_p = special.log_expit(np.where(y > 0, scores, -scores)).reshape(-1, len(y))
    return special.logsumexp(loo_weights(log_p.T, 1.0)[0] + log_p.T, axis=1).sum()


def against_refits(X, y, splitter):
    row = gb.compare(X, y, {"bridge": PRIOR}, **QUIET).table.iloc[0]
    print_header("elpd", "se", "method", "reliable", "high k", "plain refits", "raw PSIS")
    ours = row[["elpd", "se", "method", "reliable", "high_k"]]
    print_row(*ours, refitted_elpd(X, y, splitter), raw_psis_elpd(X, y))


def loo(_):
    """40 rows and 200 features, against brute-force leave-one-out."""
    against_refits(*simulate(40, 200, 3, seed=0), LeaveOneOut())


def colon(folder):
    """Against other folds."""
    against_refits(*load(folder, "colon"), StratifiedKFold(10, shuffle=True, random_state=0))


def sparsity(_):
    """150 rows and 60 features, of which 2 or all matter."""
    models = {f"q = {q:g}": {"q": q} for q in (0.25, 1, 2)}
    print_header("relevant", "seed", *(f"elpd_diff, {name}" for name in models), "reliable")
    for relevant in (2, 60):
        for seed in range(2):
            table = gb.compare(*simulate(150, 60, relevant, seed), models, cv=5, **QUIET).table
            gaps = [f"{table.elpd_diff[k]:.1f} ± {table.diff_se[k]:.1f}" for k in models]
            print_row(relevant, seed, *gaps, table.reliable.all())


def evidence_wdbc(folder):
    """Whether the stated error is the real one, over seeds and against the other method."""
    X, y = load(folder, "wdbc")
    X = standardised(X)
    runs = [gb.log_evidence(X, y, **PRIOR, seed=seed, **QUIET) for seed in range(16)]
    values, errors = np.transpose([(run.value, run.standard_error) for run in runs])
    ladder = gb.log_evidence(X, y, **PRIOR, method="tempering", draws=3000, seed=16, **QUIET)
    print_header("bridge, mean", "sd", "range", "stated error", "reliable", "tempering", "error")
    spread = values.mean(), values.std(ddof=1), np.ptp(values), errors.mean()
    print_row(*spread, sum(run.reliable for run in runs), ladder.value, ladder.standard_error)


def orthant_log_probability(covariance, rng, particles=500):
    """ln P(margins + logistic noise > 0) for normal margins, by a particle filter over rows.

    The estimate of the probability itself is unbiased.
    """
    root = np.linalg.cholesky(covariance)
    normals, total = np.zeros((particles, len(root))), 0.0
    for row, loadings in enumerate(root):
        room = (normals @ loadings + rng.logistic(size=particles)) / loadings[row]
        log_weights = special.log_ndtr(room)
        total += np.logaddexp.reduce(log_weights) - np.log(particles)
        kept = rng.choice(particles, particles, p=special.softmax(log_weights))
        normals = normals[kept]
        normals[:, row] = -special.ndtri_exp(log_weights[kept] - rng.exponential(size=particles))
    return total


def evidence_colon(folder):
    """2000 weights, against an estimate without MCMC.

    A GGD with q = 1/2 and scale 1 is a normal with variance 2·B²·E, where B ~ Gamma(3/2, scale 4)
    and E is exponential. Given the variances, the evidence is the probability of an orthant.
    """
    X, y = load(folder, "colon")
    X, rng, logs = standardised(X), np.random.default_rng(0), []
    for _ in range(2000):
        variance = 2 * rng.gamma(1.5, 4, X.shape[1]) ** 2 * rng.exponential(size=X.shape[1])
        spread = X * np.sqrt(variance) / PRIOR["lam"] ** 2
        logs.append(orthant_log_probability((spread @ spread.T + 10**2) * np.outer(y, y), rng))
    weights = np.exp(logs - np.max(logs))
    error = weights.std() / weights.mean() / np.sqrt(len(logs))
    print(f"Without MCMC: {np.log(weights.mean()) + np.max(logs):.2f} ± {error:.2f}")
    with clock("log_evidence"):
        print(gb.log_evidence(X, y, **PRIOR, **QUIET))


if __name__ == "__main__":
    every = (loo, colon, sparsity, evidence_wdbc, evidence_colon)
    parts = {part.__name__: part for part in every}
    command = parser(__doc__)
    command.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    args = command.parse_args()
    for name in args.parts or parts:
        print(f"## {name}\n", flush=True)
        with clock(name):
            parts[name](args.data)
