"""The README's picture: `select` and the lasso on one wide data set whose truth is known."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from common import ng_problem

import ggdbayes as gb

FEATURES, TRUE = 1000, 3
SIGNAL, NOISE = "#0072B2", "#D55E00"


def draw(ax, heights, title: str, ylabel: str) -> None:
    """One stem for each feature, in a shuffled order so that the true ones stand apart."""
    places = np.random.default_rng(1).permutation(FEATURES)
    true = np.arange(FEATURES) < TRUE
    for part, colour, marker, size, label in (
        (~true & (heights > 0), NOISE, ".", 4, f"one of the {FEATURES - TRUE} that are noise"),
        (true, SIGNAL, "o", 7, f"one of the {TRUE} that matter"),
    ):
        ax.vlines(places[part], 0, heights[part], color=colour, linewidth=1)
        ax.plot(places[part], heights[part], marker, color=colour, markersize=size, label=label)
    ax.set(xlabel="feature", ylabel=ylabel, xlim=(0, FEATURES))
    ax.set_title(title, fontsize="medium", loc="left")
    ax.spines[["top", "right"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", type=Path, default=Path("docs/img/selection.png"))
    path = parser.parse_args().figure
    X, y, new_X, new_y = ng_problem(FEATURES, TRUE, seed=0)
    result = gb.select(X, y)
    lasso = gb.LqLogisticRegressionCV(qs=1).fit(X, y)
    chances = result.table["probability"][[f"x{j}" for j in range(FEATURES)]].to_numpy()
    sizes = np.abs(lasso.coef_[0])
    error, lasso_error = (np.mean(model.predict(new_X) != new_y) for model in (result, lasso))

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    title = f"gb.select lists {len(result.features)} features\nTest error {error:.1%}"
    draw(left, chances, title, "probability that it matters")
    left.axhline(result.threshold, color="black", linestyle="--", linewidth=1, label="threshold")
    title = f"The cross-validated lasso keeps {np.count_nonzero(sizes)}\n"
    draw(right, sizes, f"{title}Test error {lasso_error:.1%}", "size of its weight")
    handles = left.get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=130)
    print(result)


if __name__ == "__main__":
    main()
