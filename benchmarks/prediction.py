"""Held-out prediction on real wide data, beside R's cv.glmnet on the same five folds.

    micromamba create -y -p r -c conda-forge r-base r-glmnet r-survival
    python benchmarks/prediction.py DATA --rscript r/bin/Rscript

A data set is NAME.npz, with X and either y, or time and event. Classes are scored by log loss,
amounts by RMSE, and survival by the mean over the folds of Harrell's concordance. glmnet takes
lambda.min from 10 inner folds that are balanced by class or event. Its ridge runs on the principal
components, which is the same fit, and on a longer grid than its default, which ends too early.
Its Cox lasso stops at 5% of the first lambda: further down its fits fail to converge, and it then
chooses a saturated model. Times are CPU seconds for all five folds. With --cache,
glmnet runs once for each data set and seed.
"""

import json
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import parser, print_header, print_row

import ggdbayes as gb

FOLDS = 5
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
ridge <- arguments[3] == "ridge"
strata <- switch(family, cox = rows$event, gaussian = 0 * rows$y, rows$y)
totals <- sapply(sort(unique(rows$fold)), function(k) {
  set.seed(k)
  test <- rows$fold == k
  inner <- order(order(strata[!test], runif(sum(!test)))) %% 10 + 1
  spread <- apply(X[!test, ], 2, sd)
  Z <- scale(X, colMeans(X[!test, ]), ifelse(spread > 0, spread, Inf))
  grid <- if (family == "cox") list(lambda.min.ratio = 0.05)
  if (ridge) {
    Z <- Z %*% svd(Z[!test, ], nu = 0, nv = min(sum(!test) - 1, ncol(Z)))$v
    grid <- list(alpha = 0, nlambda = 50, lambda.min.ratio = if (family == "cox") 1e-5 else 1e-8)
  }
  data <- list(Z[!test, ], y[!test], family = family, foldid = inner, standardize = FALSE)
  fit <- suppressWarnings(do.call(cv.glmnet, c(data, grid)))
  p <- drop(predict(fit, Z[test, ], s = "lambda.min", type = "response"))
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
    """The held-out measures of its lasso and its ridge, and their time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    with tempfile.TemporaryDirectory() as folder:
        X.tofile(Path(folder, "X"))
        outcome.assign(fold=fold).to_csv(Path(folder, "rows.csv"), index=False)
        Path(folder, "fit.R").write_text(GLMNET)
        command = [rscript, Path(folder, "fit.R"), folder, family]
        values = [float(subprocess.check_output([*command, kind])) for kind in ("lasso", "ridge")]
    return *values, resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before


def ours(X, outcome, family, fold):
    """The held-out measure of the default model, its signature and the baselines, and the time."""
    cv = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(FOLDS)]
    start, measure = time.process_time(), MEASURES[family]
    y = outcome.squeeze(axis=1)
    result = gb.evaluate(X, y, family=family, groups=False, cv=cv, progress=False)
    values = [each.table.loc[measure, "value"] for each in (result, result.signature)]
    if family == "cox":  # `evaluate` weights the folds by their pairs, and R's figure does not.
        values = [mean_concordance(each.predictions) for each in (result, result.signature)]
    return *values, *result.baselines[measure], time.process_time() - start


def mean_concordance(predictions):
    shares = []
    for _, rows in predictions.groupby("fold"):
        time, event, risk = (rows[name].to_numpy() for name in ("time", "event", "prediction"))
        ordered = (time[:, None] < time) | ((time[:, None] == time) & ~event)
        shares.append((np.sign(risk[:, None] - risk)[event[:, None] & ordered].mean() + 1) / 2)
    return np.mean(shares)


def main():
    options = parser(__doc__)
    options.add_argument("--rscript", default="Rscript")
    options.add_argument("--sets", nargs="+", help="by default, every one in the folder")
    options.add_argument("--seed", type=int, default=0, help="of the folds")
    options.add_argument("--cache", type=Path, help="a JSON file of glmnet's results")
    arguments = options.parse_args()
    cache = arguments.cache
    peers = json.loads(cache.read_text()) if cache and cache.exists() else {}
    columns = ("`select`", "Signature", "Lasso", "Ridge", "Seconds")
    print_header("Data", "Measure", *columns, "glmnet's lasso", "Its ridge", "Its seconds")
    found = {}
    for name in arguments.sets or sorted(path.stem for path in arguments.data.glob("*.npz")):
        X, outcome, family = load(arguments.data / f"{name}.npz")
        fold = np.random.default_rng(arguments.seed).permutation(len(X)) % FOLDS
        if (key := f"{name} {arguments.seed}") not in peers:
            peers[key] = glmnet(arguments.rscript, X, outcome, family, fold)
            if cache:
                cache.write_text(json.dumps(peers))
        row = np.array([*ours(X, outcome, family, fold), *peers[key]])
        print_row(name, MEASURES[family], *row)
        if family == "gaussian":  # RMSEs have different units, so their ratios are averaged.
            row[[0, 1, 2, 3, 5, 6]] /= row[5]
        found.setdefault(family, []).append(row)
    for family, rows in found.items():
        measure = "over glmnet's lasso" if family == "gaussian" else MEASURES[family]
        print_row(f"mean, {family}", measure, *np.mean(rows, axis=0))


if __name__ == "__main__":
    main()
