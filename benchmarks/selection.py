"""The statistical studies of `select`. Several run in one process, and share their compiled code.

The method was tuned on seeds from 1000 up, so these start at 0.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from common import ng_problem, print_header, print_row
from scipy import stats

import ggdbayes as gb
from ggdbayes._model.families.binomial import NORM_SCALE
from ggdbayes._model.prior import INTERCEPT_SD, LEARNT_QS
from ggdbayes._sampler.reported import norms_of

# Rows, features, how many of those are real, and the size of their weights.
TRUTHS = [(150, 1000, 3, 1.5), (400, 40, 4, 0.6), (400, 40, 10, 0.5), (400, 40, 20, 0.3)]
TRUTHS += [(400, 40, 20, 0.5), (400, 40, 20, 1.0)]
BLOCK, CORRELATION = 5, 0.8  # Correlated features come in blocks of this many.
RANK_DRAWS, RANK_BINS = 19, 5  # 20 possible ranks, 4 to a bin.
SURENESS_BINS = [0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 1]
CONTROL_Q, CONTROL_NORM = (0.2, 2.0), 1 / 3  # The control's range of q, and its factor on the norm.
SHORT = {"chains": 2, "draws": 250, "thin": 1}


def select(args, X, y, **options):
    return gb.select(X, y, progress=False, **(SHORT if args.short else {}), **options)


def planted(rng, rows: int, features: int, real: int, size: float, correlation: float = 0.0):
    """Normal features, labels, and the names of the features whose weights are not exactly 0."""
    shared = np.repeat(rng.normal(size=(rows, features // BLOCK)), BLOCK, axis=1)
    X = np.sqrt(1 - correlation) * rng.normal(size=(rows, features)) + np.sqrt(correlation) * shared
    columns, coef = rng.choice(features, real, replace=False), size * rng.choice([-1, 1], real)
    y = X[:, columns] @ coef > rng.logistic(size=rows)
    return X, y, {f"x{j}": weight for j, weight in zip(columns, coef, strict=True)}


def false_entries(args) -> None:
    """The false entries seen should be from a third to 1.5 times those stated, and under 10%."""
    names = ("Listed", "False", "Stated", "Sets", "False sets", "False share")
    print_header("Shape", "Real", "Weight", "Correlation", *names)
    totals = np.zeros(5)
    for k, (rows, features, real, size) in enumerate(TRUTHS):
        for correlation in (0.0, CORRELATION):
            counts = np.zeros(5)
            for seed in range(args.runs or 10):
                rng = np.random.default_rng([seed, k, correlation > 0])
                X, y, truth = planted(rng, rows, features, real, size, correlation)
                result = select(args, X, y)
                false = len(set(result.features) - set(truth))
                false_sets = sum(truth.keys().isdisjoint(members) for members in result.sets)
                found = len(result.features), false, result.expected_false
                counts += *found, len(result.sets), false_sets
            totals += counts
            print_row(f"{rows} × {features}", real, size, correlation, *counts, false_share(counts))
    print_row("all", "", "", "", *totals, false_share(totals))


def false_share(counts) -> str:
    listed, false, _, sets, false_sets = counts
    return f"{(false + false_sets) / max(listed + sets, 1):.1%}"


def gaps(args) -> None:
    """A useless correlate of a column with gaps should be listed no more often than without."""
    print_header("Gaps in", "Missing", "Data sets", "Correlate listed", "Its mean probability")
    for role in ("a feature", "a covariate"):
        for share in (0.0, 0.1, 0.4):
            chances = []
            for seed in range(args.runs or 20):
                rng = np.random.default_rng(seed)
                X = pd.DataFrame(rng.normal(size=(200, 20))).add_prefix("g")
                X["g1"] = 0.8 * X["g0"] + 0.6 * X["g1"]
                y = 2 * X["g0"] > rng.logistic(size=200)
                X["g0"] = X["g0"].mask(rng.random(200) < share)
                result = select(args, X, y, covariates=["g0"] if role == "a covariate" else None)
                chances.append(result.ranking.loc["g1", "probability"])
            listed = np.sum(np.array(chances) >= result.threshold)
            print_row(role, f"{share:.0%}", len(chances), listed, np.mean(chances))


def effects(args) -> None:
    """Three weights of size 3 among 1000, from 80 rows.

    The median estimate should be within a factor of 1.5, and 90% intervals should cover 80%.
    """
    ratios, covered = [], []
    for seed in range(args.runs or 20):
        X, y, truth = planted(np.random.default_rng(seed), 80, 1000, 3, 3.0)
        columns, true = [int(name[1:]) for name in truth], np.array(list(truth.values()))
        draws = select(args, X, y).posterior.weights.take(np.array(columns))
        lower, median, upper = np.quantile(
            draws / X[:, columns].std(axis=0), [0.05, 0.5, 0.95], (0, 1)
        )
        ratios += list(median / true)
        covered += list((lower <= true) & (true <= upper))
    print_header("Weights", "Median of estimate / truth", "Coverage of 90% intervals")
    print_row(len(ratios), np.median(ratios), np.mean(covered))


def ng(args) -> None:
    """Ng's problem should give all three features, with a test error under 0.075."""
    print_header("Features", "Data sets", "Test error", "True listed", "False listed", "Reliable")
    for features in (1000, 10_000):
        runs = []
        for seed in range(args.runs or 10):
            X, y, new_X, new_y = ng_problem(features, 3, seed)
            result = gb.select(X, y, progress=False)
            true = sum(int(name[1:]) < 3 for name in result.features)
            error = np.mean(result.predict(new_X) != new_y)
            runs.append((error, true, len(result.features) - true, result.reliable))
        print_row(features, len(runs), np.mean(runs, axis=0)[0], *np.sum(runs, axis=0)[1:])


def from_prior(rng, rows: int, features: int, control: bool):
    """Rows, labels, q and weights, drawn by SciPy. The control is not the default prior."""
    X, y = rng.normal(size=(rows, features)), np.zeros(rows, bool)
    while y.all() or not y.any():  # Selecting on the labels alone leaves the posterior unchanged.
        q = stats.loguniform.rvs(*(CONTROL_Q if control else LEARNT_QS), random_state=rng)
        norm = abs(rng.normal(0, NORM_SCALE)) * (CONTROL_NORM if control else 1)
        direction = stats.gennorm.rvs(q, size=features, random_state=rng)
        coef = norm * direction / np.linalg.norm(direction)
        y = X @ coef + rng.normal(0, INTERCEPT_SD) > rng.logistic(size=rows)
    return X, y, q, coef


def calibration(args) -> None:
    """Simulation-based calibration (Talts et al. 2018) of both samplers under the default prior.

    The control draws q and the norm from another prior, and their ranks should fail. A sign whose
    sureness is s is right with probability (1 + s)/2, so in each bin the share right less the share
    wrong should match the mean sureness.
    """
    settings = {"chains": 2, "draws": 10 * RANK_DRAWS, "warmup": 100, "thin": 2, "progress": False}
    for kernel, features in (("ranked", 200), ("gibbs", 40)):
        print_header("Sampler", "Data from", "Data sets", "q: p-value", "Norm: p-value")
        tallies = []
        for control in (False, True):
            rng, ranks = np.random.default_rng(int(control)), []
            for run in range((args.runs or 200) // (1 + control)):
                X, y, q, coef = from_prior(rng, 30, features, control)
                posterior = gb.sample_posterior(X, y, kernel=kernel, seed=run, **settings)
                kept = np.linspace(0, posterior.q.size - 1, RANK_DRAWS).astype(int)
                norms = norms_of(posterior.weights, np.zeros(0, int))
                below = posterior.q < q, norms < np.linalg.norm(coef)
                ranks.append([values.ravel()[kept].sum() for values in below])
                tallies += [] if control else [tally(posterior._signs.means, coef)]
            bins = np.transpose(ranks) * RANK_BINS // (RANK_DRAWS + 1)
            values = [stats.chisquare(np.bincount(b, minlength=RANK_BINS)).pvalue for b in bins]
            print_row(kernel, "the control" if control else "the prior", len(ranks), *values)
        print()
        print_header("Sureness", "Features", "Mean sureness", "Right less wrong", "Its error")
        for k, (counts, claimed, observed) in enumerate(np.transpose(tallies)):
            if (
                total := counts.sum()
            ):  # Features of one data set are dependent, so errors go by set.
                error = np.linalg.norm(observed - claimed) / total
                span = f"{SURENESS_BINS[k]} to {SURENESS_BINS[k + 1]}"
                print_row(span, int(total), claimed.sum() / total, observed.sum() / total, error)
        print()


def tally(signs, coef) -> list:
    """For each bin: the features, the sum of their sureness, and right less wrong."""
    sureness, right = np.abs(signs), np.sign(signs * coef)
    return [np.histogram(sureness, SURENESS_BINS, weights=w)[0] for w in (None, sureness, right)]


def main() -> None:
    studies = (false_entries, gaps, effects, ng, calibration)
    jobs = {job.__name__.replace("_", "-"): job for job in studies}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=jobs)
    parser.add_argument("--runs", type=int, help="simulated data sets for each row of a table")
    parser.add_argument("--short", action="store_true", help=f"select with {SHORT} on planted data")
    args = parser.parse_args()
    warnings.simplefilter("ignore", gb.ConvergenceWarning)  # Short chains cannot pass the checks.
    for name in args.studies:
        print(f"\n{jobs[name].__doc__.splitlines()[0]}\n", flush=True)
        jobs[name](args)


if __name__ == "__main__":
    main()
