"""Specificity on new rows at a guaranteed sensitivity of 90%, beside MAPIE. Needs `mapie`.

Each seed keeps a quarter of the rows as new. MAPIE's controller, at its defaults, calibrates on
the rows that our hold-out certificate holds out, at the same confidence. It is given two models
trained on the other rows: our own scores, and scikit-learn's cross-validated logistic regression.
Where it finds no threshold, it is scored as naming every row positive.
"""

import warnings

import numpy as np
from common import load, parser, print_header, print_row
from mapie.risk_control import BinaryClassificationController
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ggdbayes as gb

SETS = ("wdbc", "spambase", "pcmac")
DELTA, ERROR, NEW_SHARE = 0.05, 0.1, 0.25
COLUMNS = ("holdout", "MAPIE, our scores", "MAPIE, scikit-learn", "occam")


def controlled(predict_proba, X, y, X_new):
    """Whether MAPIE names each new row positive."""
    controller = BinaryClassificationController(
        predict_proba, "recall", target_level=1 - ERROR, confidence_level=1 - DELTA
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns when it finds no threshold.
        controller.calibrate(X, (y == 1).astype(int))
    if controller.best_predict_param is None:
        return np.ones(X_new.shape[0], bool)
    return controller.predict(X_new) == 1


def scikit_learn(X, y):
    model = LogisticRegression(solver="liblinear")
    search = GridSearchCV(model, {"C": np.logspace(-2, 2, 5)}, scoring="neg_brier_score")
    return (search if sparse.issparse(X) else make_pipeline(StandardScaler(), search)).fit(X, y)


def trial(X, y, seed):
    """Sensitivity, specificity and any certified specificity, for each of `COLUMNS`."""
    order = np.random.default_rng(seed).permutation(len(y))
    new, given = np.split(order, [int(NEW_SHARE * len(y))])
    X_new, y_new, X, y = X[new], y[new], X[given], y[given]
    options = {"max_class_error": {1: ERROR}, "delta": DELTA, "seed": seed, "progress": False}
    options["groups"] = False  # MAPIE too takes the equal rows of spambase as independent.
    c = gb.certify(X, y, method="holdout", **options)
    held, training = c.rows, np.setdiff1d(np.arange(len(y)), c.rows)
    # The same scores, with an intercept that gives even odds midway between the classes' medians.
    scores = c.decision_function(X[training])
    middle = np.mean([np.median(scores[y[training] == label]) for label in (-1, 1)])

    def our_scores(rows):
        return special.expit(np.outer(c.decision_function(rows) - middle, [-1, 1]))

    models = our_scores, scikit_learn(X[training], y[training]).predict_proba
    found = [(c.predict(X_new) == 1, 1 - c.class_bounds[-1])]
    found += [(controlled(model, X[held], y[held], X_new), np.nan) for model in models]
    card = gb.certify(X, y, method="occam", **options)
    found.append((card.predict(X_new) == 1, 1 - card.class_bounds[-1]))
    return [(named[y_new == 1].mean(), 1 - named[y_new != 1].mean(), sure) for named, sure in found]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=SETS)
    arguments.add_argument("--seeds", type=int, default=10)
    args = arguments.parse_args()
    print_header("data", "method", "sensitivity", "specificity", "its standard error", "certified")
    for name in args.sets:
        X, y = load(args.data, name)
        found = np.array([trial(X, y, seed) for seed in range(args.seeds)])
        errors = found[..., 1].std(axis=0, ddof=1) / np.sqrt(args.seeds)
        for column, means, error in zip(COLUMNS, found.mean(axis=0), errors, strict=True):
            print_row(name, column, *means[:2], error, "" if np.isnan(means[2]) else means[2])


if __name__ == "__main__":
    main()
