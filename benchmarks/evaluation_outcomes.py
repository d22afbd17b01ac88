"""How often the intervals of `evaluate` hold the truth, for the outcomes other than two classes.

As in evaluation.py, the truth is the mean performance of the folds' models on new subjects. The
model is a lasso at a fixed lam. The noise of the continuous outcome is Student's t with 5 degrees
of freedom. "conformal" is the share of new outcomes within the 90% conformal intervals. The
negative control ignores that subjects repeat.

    python benchmarks/evaluation_outcomes.py --studies 200
"""

import argparse
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import print_header, print_row

from ggdbayes._data.design import check_design
from ggdbayes._study.evaluation import models
from ggdbayes._study.evaluation.api import evaluate_design

FEATURES, NEW, WITHIN_SUBJECT_SD = 60, 1000, 0.3
LAMS = {"multinomial": 3.0, "gaussian": 8.0, "cox": 6.0}
HORIZON = 0.7
CASES = {  # Subjects, the size of the true weights, the most rows a subject, whether groups count.
    "noise": (50, 0.0, 1, False),
    "weak": (50, 0.6, 1, False),
    "strong": (120, 1.5, 1, False),
    "repeated": (50, 0.6, 5, True),
    "control: groups ignored": (50, 0.6, 5, False),
}


def study(rng, family, subjects, strength, most_rows):
    """Rows, outcomes and groups; and for survival, the times without censoring."""
    centres = rng.normal(size=(subjects, FEATURES))
    groups = np.repeat(np.arange(subjects), rng.integers(1, most_rows + 1, subjects))
    X = centres[groups] + WITHIN_SUBJECT_SD * rng.normal(size=(len(groups), FEATURES))
    signal = strength * centres[:, :3]
    if family == "multinomial":
        return X, (signal + rng.gumbel(size=signal.shape)).argmax(axis=1)[groups], groups, None
    if family == "gaussian":
        return X, (signal.sum(axis=1) + rng.standard_t(5, subjects))[groups], groups, None
    times = rng.exponential(np.exp(-signal.sum(axis=1)))[groups]
    ends = rng.exponential(2, subjects)[groups]
    return X, pd.DataFrame({"time": np.minimum(times, ends), "event": times < ends}), groups, times


def truth(family, fits, X, y, times):
    """The measures, written out anew."""
    said = np.array([fit.predict(X) for fit in fits])
    if family == "multinomial":
        p, own = np.array([fit.predict_proba(X) for fit in fits]), np.eye(3)[y]
        return {
            "error": np.mean(said != y),
            "log_loss": -np.log((p * own).sum(axis=2)).mean(),
            "brier": ((p - own) ** 2).sum(axis=2).mean(),
            "recall_0": np.mean(said[:, y == 0] == 0),
        }
    if family == "gaussian":
        square = np.mean((y - said) ** 2)
        return {"rmse": square**0.5, "mae": np.abs(y - said).mean(), "r2": 1 - square / y.var()}
    risks = np.array([1 - fit.predict_survival(X, HORIZON)[:, 0] for fit in fits])
    time, event = y["time"].to_numpy(), y["event"].to_numpy()
    first, second = np.nonzero(event[:, None] & (time[:, None] < time))
    return {
        "concordance": (1 + np.sign(said[:, first[::7]] - said[:, second[::7]]).mean()) / 2,
        "brier": np.mean(((times <= HORIZON) - risks) ** 2),
        "observed_to_expected": np.mean(times <= HORIZON) / risks.mean(),
    }


def one_study(family, case, seed):
    """Whether each interval holds its truth."""
    *shape, grouped = CASES[case]
    rng, fits, fit_at = np.random.default_rng(seed), [], models.fit_at
    X, y, groups, _ = study(rng, family, *shape)
    new_X, new_y, _, times = study(rng, family, NEW, shape[1], 1)

    def recorded(*arguments, **keywords):
        fits.append(fit_at(*arguments, **keywords))
        return fits[-1]

    design = check_design(X, y, standardize=True, groups=grouped and groups, family=family)
    options = {"q": 1.0, "lam": LAMS[family], "horizon": HORIZON if family == "cox" else None}
    with patch.object(models, "fit_at", recorded):
        result = evaluate_design(design, model="map", baselines=False, seed=seed, **options)
    table, true = result.table, truth(family, fits, new_X, new_y, times)
    held = {name: table["lower"][name] <= x <= table["upper"][name] for name, x in true.items()}
    if family == "gaussian":
        low, high = result.conformal.predict_interval(new_X).T
        held["conformal"] = np.mean((low <= new_y) & (new_y <= high))
        held["its guarantee"] = result.conformal.guarantee()
    return held


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--families", nargs="+", choices=LAMS, default=list(LAMS))
    args = parser.parse_args()
    for family in args.families:
        for number, case in enumerate(CASES):
            studies = args.studies // 4 if case.startswith("control") else args.studies
            held = pd.DataFrame([one_study(family, case, seed) for seed in range(studies)])
            if not number:
                print_header(family, *held.columns)
            print_row(case, *(f"{share:.1%}" for share in held.mean()))
        print()


if __name__ == "__main__":
    main()
