"""Test error and features recovered as irrelevant features are added, after Ng (2004).

There are 100 training rows of standard normal inputs. Labels are logistic, from one true weight
of 10 or three of 10/√3. For each q, lam is chosen by cross-validated log loss on those rows.
"""

import argparse
from pathlib import Path

import numpy as np
from common import print_header, print_row
from matplotlib.figure import Figure
from scipy.integrate import quad
from scipy.special import expit
from scipy.stats import norm

import ggdbayes as gb

ROWS, TRUE_NORM = 100, 10.0
RELEVANT, IRRELEVANT, QS = (1, 3), (10, 100, 1000, 10_000), (1.0, 0.5, 0.25)
MEASURES = ("Test error", "Relevant features kept", "Irrelevant features kept")
SEARCH = {"n_lams": 8, "lam_ratio": 0.02, "cv": 3, "progress": False}


def exact_error(coef: np.ndarray, intercept: float, truth: np.ndarray) -> float:
    """The error on new rows. Given the true score, the fitted one is normal: one integral."""
    along = coef @ truth / TRUE_NORM
    across = np.sqrt(max(coef @ coef - along**2, 1e-24))

    def density(u: float) -> float:
        positive, said_positive = expit(TRUE_NORM * u), norm.cdf((along * u + intercept) / across)
        return norm.pdf(u) * (positive + said_positive - 2 * positive * said_positive)

    step = np.clip(-intercept / along, -7, 7) if along else 0
    return quad(density, -8, 8, points=[0, step], epsabs=1e-6, limit=200)[0]


def trial(relevant: int, irrelevant: int, seed: int) -> np.ndarray:
    """The measures for one simulated training set, as (q, measure)."""
    rng = np.random.default_rng([seed, relevant])
    truth = np.append(np.full(relevant, TRUE_NORM / np.sqrt(relevant)), np.zeros(irrelevant))
    # Drawn in this order, a seed's wider data sets only add columns to its narrower ones.
    chance, X = rng.random(ROWS), rng.normal(size=(len(truth), ROWS)).T
    y = chance < expit(X @ truth)
    results = []
    for q in QS:
        model = gb.LqLogisticRegressionCV(q, **SEARCH).fit(X, y)
        coef = model.coef_[0]
        kept = np.count_nonzero(coef[:relevant]), np.count_nonzero(coef[relevant:])
        results.append((exact_error(coef, model.intercept_[0], truth), *kept))
    return np.array(results)


def draw(means: np.ndarray, errors: np.ndarray, path: Path) -> None:
    """Plot arrays of shape (relevant, irrelevant, q, measure)."""
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    panels = figure.subplots(len(RELEVANT), len(MEASURES), sharex=True)
    for (i, k), panel in np.ndenumerate(panels):
        for j, (q, marker) in enumerate(zip(QS, "os^", strict=True)):
            values, bars = means[i, :, j, k], errors[i, :, j, k]
            panel.errorbar(IRRELEVANT, values, bars, marker=marker, capsize=2, label=f"q = {q:g}")
        panel.set(xscale="log", title=f"{MEASURES[k]}, {RELEVANT[i]} relevant")
        panel.set_ylim(0, 1.1 * RELEVANT[i] if k == 1 else None)
    panels[0, 0].legend()
    figure.supxlabel("Irrelevant features")
    figure.savefig(path, dpi=90)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--repeats", type=int, default=20)
    options.add_argument("--figure", type=Path, help="where to save the plot")
    arguments = options.parse_args()
    means, errors = np.empty((2, len(RELEVANT), len(IRRELEVANT), len(QS), len(MEASURES)))
    print_header("Relevant", "Irrelevant", "q", *MEASURES)
    for i, j in np.ndindex(len(RELEVANT), len(IRRELEVANT)):
        runs = np.array([trial(RELEVANT[i], IRRELEVANT[j], s) for s in range(arguments.repeats)])
        means[i, j], errors[i, j] = runs.mean(axis=0), runs.std(axis=0, ddof=1) / np.sqrt(len(runs))
        for q, (error, found, false), spread in zip(QS, means[i, j], errors[i, j], strict=True):
            cells = f"{error:.3f} ± {spread[0]:.3f}", f"{found:.2f}", f"{false:.1f}"
            print_row(RELEVANT[i], IRRELEVANT[j], q, *cells)
    if arguments.figure:
        draw(means, errors, arguments.figure)


if __name__ == "__main__":
    main()
