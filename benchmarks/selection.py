"""The statistical targets of `select`, one sub-command each. Rows are printed as they are ready."""

import argparse
import importlib.util
import time
import warnings
from pathlib import Path

import jax
import numpy as np
from common import load, ng_problem, print_header, print_row
from numpyro.infer import MCMC, NUTS
from scipy import special, stats
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler

import ggdbayes as gb
from ggdbayes._model import typical_norm
from ggdbayes._model.prior import INTERCEPT_SD, LEARNT_QS

GENE_SETS = ["colon", "leukemia", "prostate", "lung_gordon"]
RANK_DRAWS, RANK_BINS = 19, 5  # 20 possible ranks, 4 to a bin.
PROBABILITY_BINS = [0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 1]
CONTROL_Q, CONTROL_NORM = (0.2, 2.0), 1 / 3  # The control's range of q, and its factor on the norm.


def timed_select(X, y, args, seed=0):
    """A selection, and its seconds on the clock. The first of each shape includes compilation."""
    start = time.perf_counter()
    result = gb.select(X, y, seed=seed, progress=False, **args.options)
    return result, round(time.perf_counter() - start)


def simulated_runs(args, features: int, true: int) -> np.ndarray:
    """Print a row for each data set, and return the columns from the error to q."""
    names = ("Test error", "True selected", "False selected", "Sets", "Median q")
    print_header("Features", "Data set", *names, "Reliable", "Seconds")
    runs = []
    for seed in range(args.runs):
        X, y, new_X, new_y = ng_problem(features, true, seed)
        result, seconds = timed_select(X, y, args)
        found = sum(int(name[1:]) < true for name in result.features)
        error, q = np.mean(result.predict(new_X) != new_y), np.median(result.posterior.q)
        runs.append((error, found, len(result.features) - found, len(result.sets), q))
        print_row(features, seed, *runs[-1], result.reliable, seconds)
    return np.transpose(runs)


def ng(args) -> None:
    """Three true features among thousands."""
    for features in args.features or [1000, 10_000]:
        errors, true, false, _, _ = simulated_runs(args, features, 3)
        print(
            f"\nMean error {errors.mean():.3f} (target 0.08 or less); {true.mean() / 3:.0%} of "
            f"true features selected (95% or more); {10 * false.mean():.1f} false selections in "
            "ten data sets (1 or fewer).\n"
        )


def dense(args) -> None:
    """Every feature matters a little."""
    for features in args.features or [200]:
        q = simulated_runs(args, features, features)[-1]
        print(f"\nMedian q {np.median(q):.2f} (target above 0.5); least {q.min():.2f}.\n")


def noise(args) -> None:
    """Labels that no feature predicts."""
    for features in args.features or [1000]:
        _, _, false, sets, _ = simulated_runs(args, features, 0)
        clean = np.sum(false + sets == 0)
        print(f"\nNo feature and no set in {clean} of {args.runs} data sets (target 9 in 10).\n")


def log_norm(q, lam, features: int):
    """ln of the typical norm, which is the scale that has a prior."""
    return typical_norm.log_typical_norm(q, features) - np.log(lam) / q


def from_prior(rng, rows: int, features: int, control: bool):
    """Rows, labels, q, lam and weights, drawn by SciPy. The control is not the prior of select."""
    X, y = rng.normal(size=(rows, features)), np.zeros(rows, bool)
    while y.all() or not y.any():  # Selecting on the labels alone leaves the posterior unchanged.
        q = stats.loguniform.rvs(*(CONTROL_Q if control else LEARNT_QS), random_state=rng)
        norm = rng.lognormal(np.log(typical_norm.NORM_MEDIAN), typical_norm.NORM_SPREAD)
        norm *= CONTROL_NORM if control else 1
        log_scale = np.log(norm) - typical_norm.log_typical_norm(q, features)
        coef = stats.gennorm.rvs(q, size=features, random_state=rng) * np.exp(log_scale)
        y = X @ coef + rng.normal(0, INTERCEPT_SD) > rng.logistic(size=rows)
    return X, y, q, np.exp(-q * log_scale), coef


def calibration(args) -> None:
    """Probabilities against the truth, and simulation-based calibration (Talts et al. 2018).

    A feature of probability p has its direction right with probability (1 + p)/2. So in each bin,
    the share right less the share wrong should match the mean probability. The control draws q and
    the scale from another prior, and their ranks should fail.
    """
    (features,) = args.features or [40]
    options = {"chains": 2, "draws": 10 * RANK_DRAWS, "standardize": False} | args.options
    ranks, tallies = {False: [], True: []}, []
    for control, runs in ((False, args.runs), (True, max(args.runs // 2, 1))):
        rng = np.random.default_rng(int(control))
        for run in range(runs):
            X, y, q, lam, coef = from_prior(rng, args.rows, features, control)
            # A given thin stops a second run, so that every data set costs the same.
            result = gb.select(X, y, seed=run, progress=False, **{"thin": 2} | options)
            posterior = result.posterior
            kept = np.linspace(0, posterior.q.size - 1, RANK_DRAWS).astype(int)
            qs, lams = posterior.q.ravel()[kept], posterior.lam.ravel()[kept]
            smaller = qs < q, log_norm(qs, lams, features) < log_norm(q, lam, features)
            ranks[control].append(np.sum(smaller, axis=1))
            if not control:
                tallies.append(tally(result.table.loc[list(posterior.feature_names)], coef))
            if (run + 1) % 25 == 0:
                print(f"{'Control' if control else 'Prior'}: {run + 1} of {runs}", flush=True)
    print_header("Data from", "Data sets", "q: p-value", "Scale: p-value")
    for control, found in ranks.items():
        bins = np.transpose(found) * RANK_BINS // (RANK_DRAWS + 1)
        values = [stats.chisquare(np.bincount(b, minlength=RANK_BINS)).pvalue for b in bins]
        print_row("another prior (control)" if control else "the prior", len(found), *values)
    print()
    print_header("Probability", "Features", "Mean probability", "Right less wrong", "Its error")
    for k, (counts, claimed, observed) in enumerate(np.transpose(tallies)):
        if total := counts.sum():  # Features of one data set are dependent, so errors go by set.
            error = np.linalg.norm(observed - claimed) / total
            span = f"{PROBABILITY_BINS[k]} to {PROBABILITY_BINS[k + 1]}"
            print_row(span, int(total), claimed.sum() / total, observed.sum() / total, error)


def tally(table, coef) -> list:
    """For each bin: the features, the sum of their probabilities, and right less wrong."""
    chances = table["probability"].to_numpy()
    right = np.where(table["favours"] == (coef > 0), 1.0, -1.0)
    return [np.histogram(chances, PROBABILITY_BINS, weights=w)[0] for w in (None, chances, right)]


def seeds(args) -> None:
    """Two seeds' probabilities on the gene sets. The target is agreement within 0.1."""
    print_header(
        "Data", "Seed", "Leading", "Sets", "Median q", "Reliable", "Seconds", "Largest gap"
    )
    for name in args.names or GENE_SETS[:3]:
        X, y = load(args.data, name)
        first = None
        for seed in (0, 1):
            result, seconds = timed_select(X[:, : args.columns], y, args, seed)
            chances = result.table["probability"]
            leading = ", ".join(f"{gene} {p:.2f}" for gene, p in chances[:4].items())
            gap = "" if first is None else (chances - first).abs().max()
            q, first = np.median(result.posterior.q), chances
            print_row(name, seed, leading, len(result.sets), q, result.reliable, seconds, gap)


def horseshoe_scores(X, y, new_X, draws: int):
    """Predictive log odds under the gallery's horseshoe, from one chain."""
    source = Path(__file__).parents[1] / "models" / "horseshoe_logistic.py"
    spec = importlib.util.spec_from_file_location(source.stem, source)
    spec.loader.exec_module(gallery := importlib.util.module_from_spec(spec))
    kernel = NUTS(gallery.model, target_accept_prob=0.95, max_tree_depth=8)
    mcmc = MCMC(kernel, num_warmup=draws, num_samples=draws, progress_bar=False)
    mcmc.run(jax.random.key(0), X, (y > 0).astype(int))
    found = {name: np.asarray(values, float) for name, values in mcmc.get_samples().items()}
    scores = found["coef"] @ new_X.T + found["intercept"][:, None]
    positive, negative = (special.logsumexp(special.log_expit(s), 0) for s in (scores, -scores))
    return positive - negative


def fold_scores(X, y, new_X, args, horseshoe: bool) -> dict:
    """Each model's log odds for held-out rows. All scaling and tuning is redone here."""
    scores = {"select": timed_select(X, y, args)[0].predictor.decision_function(new_X)}
    scaler = StandardScaler().fit(X)
    X, new_X = scaler.transform(X), scaler.transform(new_X)
    tuned = gb.LqLogisticRegressionCV(qs=0.5, progress=False).fit(X, y)
    scores["MAP"] = tuned.decision_function(new_X)
    settings = {"chains": 2, "draws": args.peer_draws, "warmup": args.peer_draws // 2}
    fixed = gb.sample_posterior(X, y, q=0.5, lam=tuned.lam_, progress=False, **settings)
    scores["q = 0.5"] = fixed.predictor.decision_function(new_X)
    if horseshoe:
        scores["horseshoe"] = horseshoe_scores(X, y, new_X, args.peer_draws)
    return scores


def log_loss(args) -> None:
    """Held-out log loss beside the tuned MAP, its posterior at q = 0.5, and the horseshoe.

    The posterior at q = 0.5 and the MAP's lam is the one that the first release reported. Beside
    each peer is its loss less that of select, with the standard error of that over rows.
    """
    models, means = ("select", "MAP", "q = 0.5", "horseshoe"), []
    print_header("Data", *models)
    for name in args.names or GENE_SETS:
        X, y = load(args.data, name)
        X, losses = X[:, : args.columns], {}
        for train, test in StratifiedKFold(args.folds, shuffle=True, random_state=0).split(X, y):
            found = fold_scores(X[train], y[train], X[test], args, horseshoe=name == "colon")
            for model, scores in found.items():
                losses.setdefault(model, []).extend(-special.log_expit(y[test] * scores))
        cells = {"select": f"{np.mean(losses['select']):.3f}"}
        for model in losses.keys() - {"select"}:
            gaps = np.subtract(losses[model], losses["select"])
            cells[model] = (
                f"{np.mean(losses[model]):.3f} ({gaps.mean():+.3f} ± {stats.sem(gaps):.3f})"
            )
        print_row(name, *(cells.get(model, "") for model in models))
        means.append([np.mean(losses[model]) for model in models[:3]])
    print_row("mean", *np.mean(means, axis=0), "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for job in (ng, dense, noise, calibration, seeds, log_loss):
        name, summary = job.__name__.replace("_", "-"), job.__doc__.splitlines()[0]
        command = commands.add_parser(name, help=summary, description=job.__doc__)
        command.set_defaults(job=job)
        command.add_argument("--draws", type=int, help="for each chain of select")
        command.add_argument("--thin", type=int, help="moves for each draw of select")
        if job in (seeds, log_loss):
            command.add_argument("data", type=Path, help="folder of NAME.npz files")
            command.add_argument("--names", nargs="+", help="data sets")
            command.add_argument("--columns", type=int, help="use only this many, for a quick try")
        else:
            runs = 200 if job is calibration else 10
            command.add_argument("--runs", type=int, default=runs, help="simulated data sets")
            command.add_argument("--features", type=int, nargs=1 if job is calibration else "+")
        if job is calibration:
            command.add_argument("--rows", type=int, default=40)
        if job is log_loss:
            command.add_argument("--folds", type=int, default=3)
            command.add_argument(
                "--peer-draws", type=int, default=200, help="for each peer's chain"
            )
    args = parser.parse_args()
    args.options = {key: value for key in ("draws", "thin") if (value := getattr(args, key))}
    warnings.simplefilter("ignore", gb.ConvergenceWarning)  # The tables say which runs failed.
    args.job(args)


if __name__ == "__main__":
    main()
