"""How often each certificate's bound falls below the true risk.

Each population is a finite list of rows with known label probabilities. Training sets are drawn
from it with replacement, so they are i.i.d. and the true risk is an exact sum.

The part "methods" covers the four methods as they are by default. The part "options" covers
groups, covariates, the bounds on each class, a guaranteed sensitivity and a correlated Q. The part
"classes" covers the hold-out certificate of several classes.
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
PARTS = ("methods", "options", "classes")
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


def study(
    populations, sets, *, methods=METHODS, deltas=(0.05, 0.5), scalings=(False, True), lam=None
):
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
                options = {"delta": delta, "standardize": scaled, "lam": lam, "progress": False}
                options["groups"] = False  # A row that is drawn twice is two independent draws.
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


def visits(rng):
    """Subjects with 1 to 6 similar rows and one label. Those with few rows are the hard ones."""
    sizes = rng.integers(1, 7, SIZE // 3)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    X = rng.normal(size=(len(sizes), 40))
    ill = rng.random(len(sizes)) < special.expit(sizes * X[:, 0] / 2 + X[:, 1] - 0.5)
    X = X[groups] + 0.1 * rng.normal(size=(len(groups), 40))
    return X, ill[groups].astype(float), 150, groups


def rare_class(rng):
    """One row in five is positive. The features are correlated, and few, so bounds are sharp."""
    Z = rng.normal(size=(SIZE, 3))
    return Z + 2 * Z[:, 2:], special.expit(3 * Z[:, 0] + Z[:, 1] - 3), 500, None


def ties(rng):
    """Five 0/1 features, so that many rows tie with any threshold."""
    X = (rng.random((SIZE, 5)) < 0.4).astype(float)
    return X, special.expit(X @ [3, 2, 1, 1, 0] - 3), 250, None


STUDIES = (visits, rare_class, ties)
TARGET = 0.2  # The error that is allowed in the positive class.
VARIANTS = {
    f"{method}{name}": {"method": method, **options}
    for method in ("occam", "holdout")
    for name, options in {
        "": {},
        " per_class": {"per_class": True},
        " max_class_error": {"max_class_error": {1: TARGET}},
    }.items()
}
GIBBS_VARIANTS = {
    "paper": {"method": "paper"},
    "tight": {"method": "tight"},
    "tight correlated": {"method": "tight", "correlated": True},
}
GIBBS_EVERY = 5  # These are slow and far from sharp, so they take one training set in five.


def true_errors(positive, chance, mass):
    """The error over all rows, in class 0 and in class 1, for these chances of predicting 1."""
    classes = mass * (1 - chance), mass * chance
    wrong = classes[0] @ positive, classes[1] @ (1 - positive)
    return sum(wrong), wrong[0] / classes[0].sum(), wrong[1] / classes[1].sum()


def option_claims(c, X, chance, mass):
    """Each (name, bound minus true risk, share of delta) that the certificate asserts."""
    risks = true_errors(c.predict(X), chance, mass)
    if c.posterior is not None:
        # A Q that is correlated only in part is sampled, to within 0.005, far below the slack.
        how = "sampled" if hasattr(c.posterior, "gaussian") else "exact"
        drawn = gb.gibbs_error(
            c.transform(X), -np.ones(len(X)), c.posterior, method=how, progress=False
        )
        yield "Gibbs", c.gibbs_bound - true_errors(drawn.per_row, chance, mass)[0], 1
    if not c.class_bounds:
        yield "bound", c.bound - risks[0], 1
        return
    slacks = np.array([c.bound, c.class_bounds[0], c.class_bounds[1]]) - risks
    # With a threshold, `bound` rests on the classes' bounds, and so on the whole of delta.
    yield "bound", slacks[0], 1 if c.max_class_error else 0.2
    yield "specificity", slacks[1], 0.4
    yield "sensitivity", slacks[2], 0.4
    yield "all three", slacks.min(), 1


def option_controls(c, sample, y, X, chance, mass):
    """Invalid claims on the scores of a per-class hold-out certificate, in the same form."""
    scores, labels = c.decision_function(sample[c.rows]), y[c.rows]
    ours, delta = scores[labels == 1], 0.4 * c.delta
    cut = np.quantile(ours, TARGET)
    missed = true_errors(c.decision_function(X) > cut, chance, mass)[2]
    yield "threshold at the sample's quantile", TARGET - missed, 0.4
    risks = true_errors(c.predict(X), chance, mass)
    pooled = gb.binomial_bound(int(np.sum(ours <= 0)), len(labels), delta=delta)
    yield "a class's errors over all rows", pooled - risks[2], 0.4


def study_options(populations, sets, *, variants=VARIANTS | GIBBS_VARIANTS, delta=0.5):
    """Bound minus true risk, by (claim, rate at which it may fail) and then by population."""
    slack = defaultdict(lambda: defaultdict(list))
    for population in populations:
        X, chance, n, groups = population(np.random.default_rng(0))
        units = np.arange(len(X)) if groups is None else groups
        members = np.split(np.arange(len(X)), np.flatnonzero(np.diff(units)) + 1)
        mass = 1 / np.bincount(units)[units] / len(members)
        for repeat in range(sets):
            rng = np.random.default_rng([2, repeat])
            drawn = [members[unit] for unit in rng.integers(len(members), size=n)]
            rows, ids = np.concatenate(drawn), np.repeat(np.arange(n), list(map(len, drawn)))
            sample, y = X[rows], (rng.random(len(rows)) < chance[rows]).astype(int)
            shared = {"delta": delta, "covariates": [1], "seed": repeat, "progress": False}
            found = []
            for name, options in variants.items():
                if name in GIBBS_VARIANTS and repeat % GIBBS_EVERY:
                    continue
                c = gb.certify(
                    sample, y, groups=False if groups is None else ids, **shared, **options
                )
                found += [(name, *claim) for claim in option_claims(c, X, chance, mass)]
                if name == "holdout per_class":
                    controls = option_controls(c, sample, y, X, chance, mass)
                    found += [("control", *claim) for claim in controls]
                if name == "holdout" and groups is not None:
                    c = gb.certify(sample, y, groups=False, **shared, **options)
                    risk = true_errors(c.predict(X), chance, mass)[0]
                    found.append(("control", "groups ignored", c.bound - risk, 1))
            for name, claim, value, share in found:
                slack[f"{name}: {claim}", share * delta][population.__name__].append(value)
            print(f"{population.__name__}: {repeat + 1} of {sets}", file=sys.stderr, flush=True)
    return slack


def study_classes(sets, *, classes=4, n=240, delta=0.5, lam=None):
    """The same for several classes of unequal size. One control spends all of delta on each."""
    rng, slack = np.random.default_rng(0), defaultdict(lambda: defaultdict(list))
    X = rng.normal(size=(SIZE, 6))
    chances = special.softmax(2 * X[:, :classes] - 0.5 * np.arange(classes), axis=1)
    for repeat in range(sets):
        rng = np.random.default_rng([3, repeat])
        rows = rng.integers(SIZE, size=n)
        y = rng.multinomial(1, chances[rows]).argmax(axis=1)
        options = {"delta": delta, "lam": lam, "seed": repeat, "groups": False, "progress": False}
        c = gb.certify(X[rows], y, family="multinomial", **options)
        wrong = chances * (c.predict(X)[:, None] != np.arange(classes))
        risks = np.array([wrong.sum() / SIZE, *wrong.sum(axis=0) / chances.sum(axis=0)])
        slacks = np.array([c.bound, *c.class_bounds.values()]) - risks
        counts = zip(c.observed.errors, c.observed.rows, strict=True)
        unshared = [gb.binomial_bound(errors, max(m, 1), delta=delta) for errors, m in counts]
        for claim, value, share in (
            ("bound", slacks[0], 1 / 2),
            ("the rarest class", slacks[-1], 1 / (2 * classes)),
            ("all together", slacks.min(), 1),
            ("control: delta not shared", np.min(unshared - risks[1:]), 1),
        ):
            slack[claim, share * delta]["subtypes"].append(value)
    return slack


def report(cells, groups, rate, is_control):
    """Print one claim's row, and say whether it covers, or is caught if it is a control."""
    pooled = np.concatenate(list(groups.values()))
    passed = all(covers(group, rate) for group in (pooled, *groups.values()))
    count = f"{(pooled < 0).sum()} of {len(pooled)}"
    print_row(*cells, rate, count, pooled.min(), "yes" if passed else "NO")
    return passed != is_control


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200, help="training sets in each part")
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    args, sound = parser.parse_args(), []
    columns = ("may fail", "violations", "least slack", "covers")
    if "methods" in args.parts:
        slack = study(POPULATIONS, math.ceil(args.sets / len(POPULATIONS)))
        print_header("claim", "standardize", *columns)
        for (claim, scaled, delta), groups in sorted(slack.items()):
            sound.append(report((claim, scaled), groups, delta, claim == CONTROL))
    studies = {
        "options": lambda: study_options(STUDIES, math.ceil(args.sets / len(STUDIES))),
        "classes": lambda: study_classes(args.sets),
    }
    for part in filter(studies.__contains__, args.parts):
        slack = studies[part]()
        print_header("claim", *columns)
        for (claim, rate), groups in sorted(slack.items()):
            sound.append(report((claim,), groups, rate, claim.startswith("control")))
    print("Every certificate covers, and every control is caught." if all(sound) else "FAILED")
    return 0 if all(sound) else 1


if __name__ == "__main__":
    sys.exit(main())
