"""How often each certificate's bound falls below the true risk.

Each population is a finite list of rows with known label probabilities. Training sets are drawn
from it with replacement, so they are i.i.d. and the true risk is an exact sum.
"""

import argparse
import math
import sys
from collections import defaultdict
from itertools import product

import numpy as np
import pandas as pd
from common import print_header, print_row
from scipy import sparse, special, stats

import ggdbayes as gb

METHODS = ("paper", "tight", "occam", "holdout")
CONTROL = "occam, support unpaid"
LEVEL = 0.001  # Of the one-sided binomial test that the rate of violations is at most delta.
SIZE = 3000  # Rows in a population.


def noise(rng):
    """Labels are coin tosses, and features far outnumber rows."""
    return rng.normal(size=(SIZE, 600)), np.full(SIZE, 0.5), 30


def few_relevant(rng):
    """Two of 40 heavy-tailed features matter, and the columns are on very different scales."""
    X = rng.standard_t(3, size=(SIZE, 40))
    chance = special.expit(3 * X[:, 0] - 2 * X[:, 1] + 1)
    return (X + rng.normal(size=40)) * np.exp(rng.normal(size=40)), chance, 80


def low_dimension(rng):
    """Many rows and two features, where the bounds come closest to the truth."""
    X = rng.normal(size=(SIZE, 2))
    return X, special.expit(4 * X[:, 0] + X[:, 1]), 300


def words(rng):
    """Sparse 0/1 features, with tied scores and empty rows."""
    X = (rng.random((SIZE, 100)) < 0.3 / np.sqrt(np.arange(1, 101))).astype(float)
    return sparse.csr_array(X), special.expit(5 * X[:, 0] + 5 * X[:, 1] - 2.5), 120


def survey(rng):
    """A data frame with missing numbers, a closed category and an open-ended one."""
    age, group = rng.normal(size=SIZE), rng.choice(list("abc"), SIZE)
    town = rng.zipf(1.3, SIZE) % 500
    chance = special.expit(3 * age + 3 * (group == "a") + 2 * (town % 2) - 2)
    age = np.where(rng.random(SIZE) < 0.15, np.nan, 40 + 12 * age)
    return pd.DataFrame({"age": age, "group": group, "town": [f"t{t}" for t in town]}), chance, 100


POPULATIONS = (noise, few_relevant, low_dimension, words, survey)


def claims(certificate, X, chance):
    """Each (name, bound, true risk) that the certificate asserts of the population."""
    c, positive = certificate, certificate.predict(X) == 1
    risk = np.where(positive, 1 - chance, chance).mean()
    yield c.method, c.bound, risk
    if c.posterior is not None:
        below = gb.gibbs_error(c.transform(X), np.ones(SIZE), c.posterior, progress=False).per_row
        yield (
            f"{c.method}, Gibbs",
            c.gibbs_bound,
            np.mean(chance * below + (1 - chance) * (1 - below)),
        )


def control(X, y, chance, rows, delta):
    """An invalid Occam bound: the best single feature, with nothing paid for choosing it."""
    wrong = (X[rows] > 0) != y[:, None]
    best = wrong.sum(axis=0).argmin()
    bound = gb.binomial_bound(int(wrong[:, best].sum()), len(y), delta=delta / 2)
    return CONTROL, bound, np.where(X[:, best] > 0, 1 - chance, chance).mean()


def study(populations, sets, *, methods=METHODS, deltas=(0.05, 0.5), scalings=(False, True)):
    """Bound minus true risk, by (claim, standardize, delta) and then by population."""
    slack = defaultdict(lambda: defaultdict(list))
    for population in populations:
        name = population.__name__
        X, chance, n = population(np.random.default_rng(0))
        for repeat in range(sets):
            rng = np.random.default_rng([1, repeat])
            rows = rng.integers(SIZE, size=n)
            y = (rng.random(n) < chance[rows]).astype(int)
            sample = X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]
            for scaled, delta in product(scalings, deltas):
                options = {"delta": delta, "standardize": scaled, "progress": False}
                found = [control(X, y, chance, rows, delta)] if population is noise else []
                for method in methods:
                    found += claims(gb.certify(sample, y, method=method, **options), X, chance)
                for claim, bound, risk in found:
                    slack[claim, scaled, delta][name].append(bound - risk)
            print(f"{name}: {repeat + 1} of {sets}", file=sys.stderr, flush=True)
    return slack


def covers(slacks, delta):
    """Whether the violations are few enough for a rate of at most delta."""
    violations = sum(value < 0 for value in slacks)
    return stats.binom.sf(violations - 1, len(slacks), delta) > LEVEL


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200, help="training sets in all")
    sets = math.ceil(parser.parse_args().sets / len(POPULATIONS))
    print_header("claim", "standardize", "delta", "violations", "least slack", "covers")
    sound = True
    for (claim, scaled, delta), groups in sorted(study(POPULATIONS, sets).items()):
        pooled = np.concatenate(list(groups.values()))
        passed = all(covers(group, delta) for group in (pooled, *groups.values()))
        sound &= passed != (claim == CONTROL)
        count = f"{(pooled < 0).sum()} of {len(pooled)}"
        print_row(claim, scaled, delta, count, pooled.min(), "yes" if passed else "NO")
    print("Every certificate covers, and the control is caught." if sound else "FAILED")
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
