"""Whether `evaluate` finds nothing in noise, and how often its 95% intervals hold the truth.

A study has 50 subjects and 500 features, or if it is tall, 300 and 10. The truth is the performance
on new subjects of the model fitted to the whole study. Two negative controls show the faults that
`evaluate` avoids: pooling the folds' probabilities into one AUC, and ignoring that subjects repeat.

    python benchmarks/evaluation.py --model map --studies 30
    python benchmarks/evaluation.py --model lasso --studies 60
"""

import argparse
from dataclasses import replace

import numpy as np
from common import print_header, print_row
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import ggdbayes as gb
from ggdbayes._data.design import check_design
from ggdbayes._study.evaluation.intervals import slope_with_interval
from ggdbayes._study.evaluation.metrics import MEASURES
from ggdbayes._study.evaluation.models import Map, check_model

NEW_SUBJECTS = 2000
WITHIN_SUBJECT_SD = 0.5
SIGNAL = np.array([3.0, 2.0, 1.0])
CASES = {  # Subjects, features, the factor on the true weights, and the rows of each subject.
    "noise": (50, 500, 0, 1),
    "noise, 3 rows a subject": (50, 500, 0, 3),
    "signal": (50, 500, 1, 1),
    "signal, 3 rows a subject": (50, 500, 1, 3),
    "signal, tall": (300, 10, 1, 1),
}


def study(rng, subjects, features, strength, repeats):
    """Rows, labels and groups. A subject has one label, and its rows are noisy copies."""
    centres = rng.normal(size=(subjects, features))
    labels = rng.random(subjects) < expit(strength * centres[:, : len(SIGNAL)] @ SIGNAL)
    groups = np.repeat(np.arange(subjects), repeats)
    X = centres[groups] + WITHIN_SUBJECT_SD * rng.normal(size=(len(groups), features))
    return X, labels[groups], groups if repeats > 1 else None


def truth(model, X, y, groups, new_X, new_y, seed):
    """Each measure on new subjects, for the model that is fitted to the whole study."""
    design = check_design(X, y, standardize=True, groups=groups)
    new = replace(check_design(new_X, new_y, standardize=False), fixed=design.encoder)
    procedure = check_model(model, q=0.5, fit_intercept=True)
    fitted = procedure.fit_fold(design, new, seed, False)
    p, predicted = fitted.probabilities, fitted.predicted
    log_odds = fitted.scores if isinstance(procedure, Map) else np.log(p / (1 - p))
    slope = np.nan
    if np.ptp(log_odds) > 0:
        slope = slope_with_interval(log_odds, new.signs, np.ones(len(p)))[0]
    return [
        np.mean(predicted != new_y),
        np.mean(predicted[new_y]),
        np.mean(~predicted[~new_y]),
        metrics.roc_auc_score(new_y, p),
        metrics.log_loss(new_y, p),
        metrics.brier_score_loss(new_y, p),
        slope,
    ]


def one_study(model, case, seed):
    """The evaluation, the truth, and the two controls' AUCs."""
    subjects, features, strength, repeats = CASES[case]
    rng = np.random.default_rng([seed, strength, repeats])
    X, y, groups = study(rng, subjects, features, strength, repeats)
    result = gb.evaluate(X, y, model=model, groups=groups, seed=seed, progress=False)
    new_X, new_y, _ = study(rng, NEW_SUBJECTS, features, strength, 1)
    true = truth(model, X, y, groups, new_X, new_y, seed)
    ignored = np.nan
    if groups is not None and model != "map":
        ignored = gb.evaluate(X, y, model=model, seed=seed).table.loc["auc", "value"]
    return result, true, metrics.roc_auc_score(y, result.probabilities), ignored


def mean_and_error(values):
    values = np.asarray(values)
    error = values.std(ddof=1) / np.sqrt(len(values))
    return "" if np.isnan(error) else f"{values.mean():.3f} ± {error:.3f}"


def report(outcomes):
    print_header("Study", "True AUC", "`evaluate`", "Folds pooled", "Groups ignored")
    for case, found in outcomes.items():
        results, true, pooled, ignored = zip(*found, strict=True)
        ours = [result.table.loc["auc", "value"] for result in results]
        print_row(case, *map(mean_and_error, (np.array(true)[:, 3], ours, pooled, ignored)))
    print()
    print_header("Study", *MEASURES)
    for case, found in outcomes.items():
        _, lower, upper = np.transpose([result.table for result, *_ in found], (2, 0, 1))
        true = np.array([outcome[1] for outcome in found])
        held, defined = (lower <= true) & (true <= upper), ~np.isnan(lower) & ~np.isnan(true)
        shares = held.sum(axis=0) / np.maximum(defined.sum(axis=0), 1)
        cells = [f"{share:.0%}" for share in shares]
        print_row(case, *cells[:-1], f"{cells[-1]} of {defined[:, -1].sum()}")


def classifier(name):
    lasso = LogisticRegression(l1_ratio=1, C=0.3, solver="liblinear", intercept_scaling=10)
    return {"map": "map", "lasso": lasso}[name]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=("map", "lasso"), default="map")
    parser.add_argument("--studies", type=int, default=30)
    args = parser.parse_args()
    model, seeds = classifier(args.model), range(args.studies)
    report({case: [one_study(model, case, seed) for seed in seeds] for case in CASES})
