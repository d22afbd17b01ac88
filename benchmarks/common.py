"""Data and tables that the benchmark scripts share."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

ROWS, NEW_ROWS, TRUE_NORM = 100, 2000, 10.0  # Of Ng's problem.


def parser(description: str | None) -> argparse.ArgumentParser:
    """A command line whose first argument is the folder of data sets."""
    result = argparse.ArgumentParser(description=description)
    result.add_argument("data", type=Path, help="folder of NAME.npz files")
    return result


def load(folder: Path, name: str) -> tuple[Any, np.ndarray]:
    """Raw features as float64 (dense or CSR), and labels −1/+1."""
    with np.load(folder / f"{name}.npz") as file:
        if "X" in file:
            return file["X"].astype(float), file["y"].astype(int)
        parts = (file["data"].astype(float), file["indices"], file["indptr"])
        return sparse.csr_array(parts, shape=tuple(file["shape"])), file["y"].astype(int)


def ng_problem(features: int, true: int, seed: int):
    """Ng's problem: standard normal features, of which the first few have equal weights."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROWS + NEW_ROWS, features))
    scores = X[:, :true].sum(axis=1) * TRUE_NORM / np.sqrt(max(true, 1))
    y = scores + rng.logistic(size=len(X)) > 0
    return X[:ROWS], y[:ROWS], X[ROWS:], y[ROWS:]


def standardised(X: np.ndarray) -> np.ndarray:
    """Dense columns centred and scaled on all rows, without the constant ones."""
    X = X[:, np.ptp(X, axis=0) > 0]
    return (X - X.mean(axis=0)) / X.std(axis=0)


def print_row(*cells: Any) -> None:
    """One row of a Markdown table, shown at once so that a long run reports as it goes."""
    texts = [f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)


def print_header(*names: str) -> None:
    """The head of a Markdown table."""
    print_row(*names)
    print("|" + "---|" * len(names))
