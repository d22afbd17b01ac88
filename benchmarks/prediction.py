"""Held-out prediction on real wide data, beside R's cv.glmnet on the same five folds.

    micromamba create -y -p r -c conda-forge r-base r-glmnet r-survival
    python benchmarks/prediction.py DATA --rscript r/bin/Rscript

A data set is NAME.npz, with X and either y, or time and event. Classes are scored by log loss,
amounts by RMSE, and survival by the mean over the folds of Harrell's concordance. glmnet's lasso
takes lambda.min from 10 inner folds. Times are CPU seconds for all five folds.
"""

import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import parser, print_header, print_row

import ggdbayes as gb

DATA, FOLDS = ("colon", "leukemia", "prostate", "lung_gordon"), 5
MEASURES = {
    "binomial": "log_loss",
    "multinomial": "log_loss",
    "gaussian": "rmse",
    "cox": "concordance",
}
GLMNET = """
suppressMessages({library(glmnet); library(survival)})
arguments <- commandArgs(TRUE)
setwd(arguments[1])
family <- arguments[2]
rows <- read.csv("rows.csv")
X <- matrix(readBin("X", "double", file.size("X") / 8), nrow(rows), byrow = TRUE)
y <- switch(family, cox = Surv(rows$time, rows$event), gaussian = rows$y, factor(rows$y))
totals <- sapply(sort(unique(rows$fold)), function(k) {
  set.seed(k)
  test <- rows$fold == k
  fit <- cv.glmnet(X[!test, ], y[!test], family = family, nfolds = 10)
  p <- drop(predict(fit, X[test, ], s = "lambda.min", type = "response"))
  if (family == "binomial") p <- cbind(1 - p, p)
  switch(family,
    gaussian = sum((y[test] - p)^2),
    cox = concordance(y[test] ~ p, reverse = TRUE)$concordance,
    -sum(log(p[cbind(seq_len(sum(test)), as.integer(y[test]))])))
})
loss <- sum(totals) / nrow(rows)
cat(switch(family, cox = mean(totals), gaussian = sqrt(loss), loss))
"""


def load(path):
    """X, the outcome's columns as a data frame, and the family."""
    with np.load(path) as file:
        X = file["X"].astype(float)
        if "time" in file:  # Cox's model sees only the order of times, and glmnet refuses a 0.
            ranks = np.unique(file["time"], return_inverse=True)[1] + 1
            return X, pd.DataFrame({"time": ranks, "event": file["event"].astype(int)}), "cox"
        y = pd.DataFrame({"y": file["y"]})
        if y["y"].nunique() == 2:
            return X, y, "binomial"
        return X, y, "multinomial" if "classes" in file else "gaussian"


def glmnet(rscript, X, outcome, family, fold):
    """The lasso's held-out measure, and its time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    with tempfile.TemporaryDirectory() as folder:
        X.tofile(Path(folder, "X"))
        outcome.assign(fold=fold).to_csv(Path(folder, "rows.csv"), index=False)
        Path(folder, "lasso.R").write_text(GLMNET)
        value = subprocess.check_output([rscript, Path(folder, "lasso.R"), folder, family])
    return float(value), resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before


def ours(X, outcome, family, fold):
    """The held-out measure of the default model, its signature and the baselines, and the time."""
    cv = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(FOLDS)]
    options = {} if family == "binomial" else {"family": family}
    start, measure = time.process_time(), MEASURES[family]
    result = gb.evaluate(X, outcome.squeeze(axis=1), cv=cv, progress=False, **options)
    values = [each.table.loc[measure, "value"] for each in (result, result.signature)]
    return *values, *result.baselines[measure], time.process_time() - start


def main():
    options = parser(__doc__)
    options.add_argument("--rscript", default="Rscript")
    options.add_argument("--sets", nargs="+", default=DATA)
    options.add_argument("--seed", type=int, default=0, help="of the folds")
    arguments = options.parse_args()
    columns = ("`select`", "Signature", "Lasso", "Ridge", "Seconds", "cv.glmnet", "Its seconds")
    print_header("Data", "Measure", *columns)
    found = {}
    for name in arguments.sets:
        X, outcome, family = load(arguments.data / f"{name}.npz")
        fold = np.random.default_rng(arguments.seed).permutation(len(X)) % FOLDS
        row = *ours(X, outcome, family, fold), *glmnet(arguments.rscript, X, outcome, family, fold)
        found.setdefault(family, []).append(row)
        print_row(name, MEASURES[family], *row)
    for family, rows in found.items():
        print_row(f"mean, {family}", MEASURES[family], *np.mean(rows, axis=0))


if __name__ == "__main__":
    main()
