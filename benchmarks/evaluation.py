"""How often the 95% intervals of `evaluate` hold the truth, for every measure.

The truth of a cross-validation is the mean performance, on new subjects, of the folds' models. To
get it, each fold's model also predicts forty times as many new subjects. The truth for a fitted
model is its own performance on them. The negative control ignores that subjects repeat.

    python benchmarks/evaluation.py --model lasso --studies 200
    python benchmarks/evaluation.py --model fitted --studies 200
    python benchmarks/evaluation.py --model select --studies 20 --cases "wide, weak"
"""

import argparse
from unittest.mock import patch

import numpy as np
from common import print_header, print_row
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import ggdbayes as gb
from ggdbayes._data.design import check_design
from ggdbayes._data.folds import Fold
from ggdbayes._study.evaluation.estimator import Estimator
from ggdbayes._study.evaluation.models import Map
from ggdbayes._study.selection import api as selection

NEW_PER_SUBJECT = 40
WITHIN_SUBJECT_SD = 0.5
SIGNAL = np.array([3.0, 2.0, 1.0])
CASES = {  # Subjects, features, the factor on the true weights, the most rows a subject, intercept.
    "wide, noise": (50, 200, 0.0, 1, 0.0),
    "wide, weak": (50, 200, 0.5, 1, 0.0),
    "wide, strong": (80, 200, 1.5, 1, 0.0),
    "wide, rare class": (100, 200, 0.7, 1, -2.0),
    "repeated, noise": (40, 200, 0.0, 5, 0.0),
    "repeated, weak": (50, 200, 0.7, 5, 0.0),
    "tall": (300, 10, 1.0, 1, 0.0),
}
MODELS = {
    "lasso": gb.LqLogisticRegression(q=1, lam=3),
    "ridge": LogisticRegression(),  # It is overconfident on wide data.
    "map": "map",
    "select": "select",
}
LEAST_CHANCE = np.finfo(float).eps


def study(rng, subjects, features, strength, most_rows, intercept):
    """Rows, labels and groups. A subject has one label, and its rows are noisy copies."""
    centres = rng.normal(size=(subjects, features))
    labels = rng.random(subjects) < expit(intercept + strength * centres[:, :3] @ SIGNAL)
    groups = np.repeat(np.arange(subjects), rng.integers(1, most_rows + 1, subjects))
    X = centres[groups] + WITHIN_SUBJECT_SD * rng.normal(size=(len(groups), features))
    return X, labels[groups], groups


def truth(y, chances):
    """The measures, written out anew, of probabilities as (model, new subject)."""
    auc = np.mean([metrics.roc_auc_score(y, p) for p in chances])
    varies = np.ptp(chances, axis=1).max() > 0
    y, p = np.tile(y, len(chances)), np.clip(chances.ravel(), LEAST_CHANCE, 1 - LEAST_CHANCE)
    right, called, shifts = (p > 0.5) == y, p > 0.5, np.linspace(-4, 4, 81)
    rates = [right[at].mean() if at.any() else np.nan for at in (y, ~y, called, ~called)]
    shift = np.interp(y.mean(), expit(logit(p) + shifts[:, None]).mean(axis=1), shifts)
    slope = LogisticRegression(C=1e9, solver="newton-cholesky").fit(logit(p)[:, None], y).coef_
    losses = metrics.log_loss(y, p), np.mean((p - y) ** 2)
    return [1 - right.mean(), *rates, auc, *losses, shift, slope[0, 0] if varies else np.nan]


def cross_validated(model, X, y, groups, new_X, new_y, seed):
    """The evaluation's table, and each fold's probabilities for the new subjects."""
    options = {"groups": groups, "seed": seed, "baselines": False, "progress": False}
    if (
        model == "select"
    ):  # Its folds are costly, so their models are recorded and not fitted again.
        fits, fit_fold = [], selection.select_on_fold

        def recorded(*arguments, **keywords):
            fits.append(fit_fold(*arguments, **keywords))
            return fits[-1]

        with patch.object(selection, "select_on_fold", recorded):
            table = gb.evaluate(X, y, **options).table
        return table, np.array([fit.predict_proba(new_X)[:, 1] for fit in fits])
    result = gb.evaluate(X, y, model=model, **options)
    new, fold_of = len(y) + np.arange(len(new_y)), result.predictions["fold"]
    groups = np.append(groups, new) if np.ndim(groups) else groups
    both = check_design(np.vstack([X, new_X]), np.append(y, new_y), standardize=True, groups=groups)
    procedure = Map(0.5, None, True) if model == "map" else Estimator(model)
    folds = (Fold(np.flatnonzero(fold_of != k), new) for k in range(result.n_folds))
    fits = (procedure.fit_fold(both.learnt_on(fold.train), fold, seed) for fold in folds)
    return result.table, np.array([fit.predictions.probabilities[:, 1] for fit in fits])


def one_study(name, case, seed, ignore_groups=False):
    """Whether each interval holds its truth: 1, 0, or NaN if either is not defined."""
    subjects, features, strength, most_rows, intercept = CASES[case]
    rng = np.random.default_rng([seed, list(CASES).index(case)])
    X, y, groups = study(rng, *CASES[case])
    if ignore_groups or most_rows == 1:
        groups = False if ignore_groups else None  # With None, `evaluate` finds the repeats itself.
    new_X, new_y, _ = study(rng, NEW_PER_SUBJECT * subjects, features, strength, 1, intercept)
    if name == "fitted":
        fit = gb.fit_map(*study(rng, subjects, features, strength, 1, intercept)[:2], q=1, lam=3)
        table = gb.evaluate(X, y, model=fit, groups=groups).table
        chances = fit.predict_proba(new_X)[None, :, 1]
    else:
        table, chances = cross_validated(MODELS[name], X, y, groups, new_X, new_y, seed)
    true = np.array(truth(new_y, chances))
    held = (table["lower"] <= true) & (true <= table["upper"])
    return held.astype(float).mask(table["lower"].isna() | np.isnan(true))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=(*MODELS, "fitted"), default="lasso")
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.studies)
    runs = [(case, case, seeds, False) for case in args.cases]
    if args.model == "lasso":
        runs.append(("control: groups ignored", "repeated, noise", seeds[:30], True))
    for number, (title, case, own, ignore) in enumerate(runs):
        held = [one_study(args.model, case, seed, ignore) for seed in own]
        if not number:
            print_header("Study", *held[0].index)
        print_row(title, *(f"{share:.1%}" for share in np.ma.masked_invalid(held).mean(axis=0)))


if __name__ == "__main__":
    main()
