"""CPU time and peak memory of a fit on a sparse 100,000 × 1,000,000 problem, and on a tenth.

Each row has 100 non-zeros. Columns are drawn with Zipf-like frequencies, as words are, or
uniformly. Each fit runs in a new process, whose peak memory includes making the data.
"""

import argparse
import multiprocessing
import resource
import time

import numpy as np
from common import print_header, print_row
from scipy import sparse
from scipy.special import expit

import ggdbayes as gb

ROWS, COLUMNS_PER_ROW, FILLED_PER_ROW = 100_000, 10, 100
RELEVANT_SHARE = {"Zipf": 0.01, "uniform": 0.05}


def simulate(rows: int, layout: str) -> tuple[sparse.csr_array, np.ndarray]:
    rng = np.random.default_rng(0)
    width, filled = COLUMNS_PER_ROW * rows, FILLED_PER_ROW * rows
    places = rng.random(filled)
    # The offset keeps the commonest columns from being drawn twice in most rows.
    columns = 100 * (1 + width / 100) ** places - 100 if layout == "Zipf" else width * places
    starts = np.arange(0, filled + 1, FILLED_PER_ROW, dtype=np.int32)
    X = sparse.csr_array((rng.normal(size=filled), columns.astype(np.int32), starts), (rows, width))
    X.sum_duplicates()
    truth = 3 * rng.normal(size=width) * (rng.random(width) < RELEVANT_SHARE[layout])
    return X, rng.random(rows) < expit(X @ truth)


def measure(rows: int, layout: str, q: float, lam: float) -> tuple:
    X, y = simulate(rows, layout)
    start = time.process_time()
    fit = gb.fit_map(X, y, q=q, lam=lam)
    seconds = time.process_time() - start
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    kept = np.count_nonzero(fit.coef)
    return layout, rows, X.nnz, q, lam, kept, fit.converged, f"{seconds:.1f}", megabytes


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--lam", type=float, default=1.0)
    lam = options.parse_args().lam
    print_header("Columns", "Rows", "Non-zeros", "q", "lam", "Kept", "Converged", "Seconds", "MB")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for layout in RELEVANT_SHARE:
            for q in (0.5, 1.0):
                for rows in (ROWS // 10, ROWS):
                    print_row(*pool.apply(measure, (rows, layout, q, lam)))


if __name__ == "__main__":
    main()
