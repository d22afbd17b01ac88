"""`select` on several classes, continuous outcomes, survival and matched sets.

    python benchmarks/outcomes.py clinical planted dense
    python benchmarks/outcomes.py fine-mapping --data OUTCOMES

"clinical" and "fine-mapping" need R with survival and susieR. OUTCOMES holds n3finemapping.npz,
with X, y and true_coef.
"""

import argparse
import io
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_header, print_row

import ggdbayes as gb

PBC = """d <- na.omit(with(pbc, data.frame(time = ceiling(time / 30.4), event = status == 2, age,
    sex, edema = factor(edema, labels = c("none", "treated", "resistant")), bilirubin = log(bili),
    albumin, stage = factor(pmax(stage, 2), labels = c("early", "III", "IV")))))"""
# R's survival has no multinomial model, but that is a conditional logit with a row for each class.
BY_CLASS = """x <- model.matrix(~ age + sex + bilirubin + albumin, d); n <- nrow(d)
    z <- kronecker(x, diag(3)[, -1]); colnames(z) <- rep(colnames(x), each = 2)
    fit <- clogit(c(t(model.matrix(~ stage - 1, d))) ~ z + strata(rep(1:n, each = 3)))"""
# The R code that makes a table d and a fit, and the outcome, covariates and options of select.
CLINICAL = {
    "pbc, survival by month: coxph": (
        f"{PBC}; fit <- coxph(Surv(time, event) ~ age + sex + edema + bilirubin + albumin, d)",
        ["time", "event"],
        ["age", "sex", "edema", "bilirubin", "albumin"],
        {},
    ),
    "pbc, albumin: lm": (
        f"{PBC}; fit <- lm(albumin ~ age + sex + edema + bilirubin, d)",
        "albumin",
        ["age", "sex", "edema", "bilirubin"],
        {},
    ),
    "pbc, three stages: clogit": (
        f"{PBC}; {BY_CLASS}",
        "stage",
        ["age", "sex", "bilirubin", "albumin"],
        {"reference": "early"},
    ),
    "infert, matched 1 to 2: clogit": (
        "d <- infert; fit <- clogit(case ~ spontaneous + induced + strata(stratum), d)",
        "case",
        ["spontaneous", "induced"],
        {"groups": "stratum"},
    ),
}
LEVELS = {"sex": ["m", "f"], "edema": ["none", "treated", "resistant"]}
SUSIE = """library(susieR); d <- as.matrix(read.csv("{path}")); fit <- susie(d[, -1], d[, 1])
    for (set in fit$sets$cs) cat(set - 1, "\\n")"""
# Rows, and the size of three true weights. Each class of three has one of them.
PLANTED = {
    "multinomial": (150, 3.0),
    "gaussian": (100, 1.0),
    "cox": (150, 1.0),
    "matched": (150, 2),
}
DENSE = {"multinomial": 0.6, "gaussian": 0.2, "cox": 0.2}  # The size of 20 weights among 40.


def run_r(args, code: str) -> str:
    return subprocess.check_output([args.rscript, "-e", code], text=True)


def timed_select(X, y, **options):
    start = time.process_time()
    return gb.select(X, y, progress=False, **options), time.process_time() - start


def clinical(args):
    """With every column a covariate, the effects beside R's. Gaps are in R's standard errors."""
    print_header("Table: peer", "Effects", "Largest gap", "Interval's width over R's", "Passed")
    for name, (code, target, covariates, options) in CLINICAL.items():
        code = f"library(survival); {code}; write.csv(d, row.names = FALSE); cat('@\\n')"
        code += "; write.csv(cbind(coef(fit), sqrt(diag(vcov(fit)))))"
        rows, peer = (pd.read_csv(io.StringIO(text)) for text in run_r(args, code).split("@"))
        estimates, errors = (
            peer[~peer.iloc[:, 0].str.contains("Intercept")].iloc[:, 1:].T.to_numpy()
        )
        for column in LEVELS.keys() & set(rows):
            rows[column] = pd.Categorical(rows[column], LEVELS[column])
        X = rows[[*covariates, *(["stratum"] if "groups" in options else [])]]
        found, _ = timed_select(X, rows[target], covariates=covariates, **options)
        table = found.effects()
        # R gives the levels in their declared order.
        order = [f"{c}={v}" for c in covariates for v in LEVELS.get(c, ())] + covariates
        names = sorted(dict.fromkeys(table.index), key=order.index)
        table = table.loc[sorted(names, key=lambda name: covariates.index(name.split("=")[0]))]
        keys = [found.effect_name, "lower", "upper"]
        keys = keys if found.family == "gaussian" else [f"log_{key}" for key in keys]
        middle, lower, upper = (table[key].to_numpy() / table["step"].to_numpy() for key in keys)
        widths = (upper - lower) / (2 * 1.645 * errors)
        gap, span = (
            np.abs((middle - estimates) / errors).max(),
            f"{widths.min():.2f} to {widths.max():.2f}",
        )
        print_row(name, len(table), f"{gap:.2f}", span, found.reliable)


def simulated(family: str, rng, rows: int, features: int, real: int, size: float):
    """Normal features, an outcome, the options of select, and the features that matter."""
    X, columns = rng.normal(size=(rows, features)), rng.choice(features, real, replace=False)
    effects, options = X[:, columns] * size * rng.choice([-1, 1], real), {}
    scores = effects.sum(axis=1)
    if family == "multinomial":
        by_class = np.column_stack([effects[:, k::3].sum(axis=1) for k in range(3)])
        y = np.array(list("abc"))[(by_class + rng.gumbel(size=(rows, 3))).argmax(axis=1)]
    elif family == "gaussian":
        y = 50 + 10 * (scores + rng.normal(size=rows))
    elif family == "cox":
        times, ends = rng.exponential(np.exp(-scores)), rng.exponential(3, rows)
        y = pd.DataFrame({"time": np.minimum(times, ends), "event": times < ends})
    else:
        # One row of each pair is the case, and pairs differ by three times as much as their rows.
        pairs, latent = np.arange(rows) // 2, scores + rng.gumbel(size=rows)
        y, options = latent > latent[np.arange(rows) ^ 1], {"groups": pairs}
        X += 3 * rng.normal(size=X.shape)[pairs]
    return X, y, options, {f"x{j}" for j in columns}


def planted(args):
    """Three true features among 1000. A data set is right if they alone are listed."""
    print_header("Outcome", "Rows", "Right", "Passed", "True listed", "False", "Median CPU s")
    for family in args.families or PLANTED:
        (rows, size), runs = PLANTED[family], []
        for seed in range(args.runs):
            X, y, options, true = simulated(
                family, np.random.default_rng(seed), rows, 1000, 3, size
            )
            found, seconds = timed_select(X, y, **options)
            listed = set(found.features)
            runs.append(
                (listed == true, found.reliable, len(listed & true), len(listed - true), seconds)
            )
        right, passed, hits, false, _ = np.sum(runs, axis=0).astype(int)
        seconds = np.median([run[-1] for run in runs])
        print_row(family, rows, f"{right} of {args.runs}", passed, hits, false, f"{seconds:.0f}")


def dense(args):
    """Twenty true features among 40, from 400 rows and short chains: are the false ones counted?"""
    print_header("Outcome", "Listed", "False", "Stated as false")
    for family in args.families or DENSE:
        totals = np.zeros(3)
        for seed in range(args.runs):
            X, y, _, true = simulated(
                family, np.random.default_rng(seed), 400, 40, 20, DENSE[family]
            )
            found, _ = timed_select(X, y, chains=2, draws=250, thin=1)
            totals += len(found.features), len(set(found.features) - true), found.expected_false
        print_row(family, int(totals[0]), int(totals[1]), f"{totals[2]:.1f}")


def fine_mapping(args):
    """susieR's simulated trait on real genotypes: the size of the set with each true column."""
    with np.load(args.data / "n3finemapping.npz") as file:
        X, y, true = file["X"].astype(float), file["y"], np.flatnonzero(file["true_coef"])
    found, seconds = timed_select(X, y)
    ours = [[int(name[1:]) for name in one] for one in (*zip(found.features), *found.sets)]
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(np.column_stack([y, X])).to_csv(path := Path(folder, "d.csv"), index=False)
        theirs = [
            list(map(int, line.split()))
            for line in run_r(args, SUSIE.format(path=path)).splitlines()
        ]
    print_header("Method", *(f"Column {j}" for j in true), "Sets with no true column")
    for name, sets in (
        (f"select ({seconds:.0f} CPU s; passed: {found.reliable})", ours),
        ("susieR", theirs),
    ):
        sizes = [next((len(one) for one in sets if j in one), "missed") for j in true]
        print_row(name, *sizes, sum(not set(one) & set(true) for one in sets))


def main() -> None:
    studies = (clinical, planted, dense, fine_mapping)
    jobs = {job.__name__.replace("_", "-"): job for job in studies}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=jobs)
    parser.add_argument("--runs", type=int, default=10, help="simulated data sets for each outcome")
    parser.add_argument("--families", nargs="+", choices=PLANTED, help="simulate only these")
    parser.add_argument("--data", type=Path, help="folder of NAME.npz files")
    parser.add_argument("--rscript", default="Rscript")
    args = parser.parse_args()
    if "fine-mapping" in args.studies and args.data is None:
        parser.error("fine-mapping needs --data")
    warnings.simplefilter("ignore", gb.ConvergenceWarning)  # The tables count the failed checks.
    for name in args.studies:
        print(f"\n{jobs[name].__doc__}\n", flush=True)
        jobs[name](args)


if __name__ == "__main__":
    main()
