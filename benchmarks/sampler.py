"""Bulk ESS a second of `sample_posterior` beside bayesbridge, on the same cores.

q = 0.5, lam = 2, no intercept, standardised columns. Every run is a fresh process, timed from
its launch to its exit, so imports, compilation and warm-up all count. ggdbayes runs at its
defaults. bayesbridge has no chains, so it gets one single-threaded process for each core, under
each of its two coefficient samplers. docs/benchmarks.md says how to install it.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np
from common import load, parser, print_header, print_row, standardised

from ggdbayes._sampler.diagnostics import Diagnostics, diagnose

PRIOR = {"q": 0.5, "lam": 2.0}
# bayesbridge's draws in each process: as many as take about as long as ggdbayes does, or longer.
PEER_DRAWS = {"wdbc": {"cholesky": 12000, "cg": 5000}, "colon": {"cholesky": 200, "cg": 4000}}
PEER_WARMUP_SHARE = 0.05
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def run_workers(
    python: str, data: tuple[np.ndarray, np.ndarray], runs: list[dict], env: dict[str, str]
) -> tuple[float, np.ndarray, Diagnostics]:
    """Seconds, draws and diagnostics of one sampler_worker.py process for each run, all at once."""
    worker = Path(__file__).with_name("sampler_worker.py")
    with tempfile.TemporaryDirectory() as name:
        data_file, files = (
            Path(name, "data.npz"),
            [Path(name, f"{i}.npz") for i in range(len(runs))],
        )
        np.savez(data_file, X=data[0], y=data[1])
        start = time.perf_counter()
        processes = [
            subprocess.Popen(
                [python, worker, data_file, file, json.dumps(run)], env=os.environ | env
            )
            for file, run in zip(files, runs, strict=True)
        ]
        if any([process.wait() for process in processes]):  # noqa: C419  (wait for all of them)
            sys.exit(f"the run {runs[0]} failed")
        seconds = time.perf_counter() - start
        results = [dict(np.load(file)) for file in files]
    coef, diverging = (np.concatenate([r[key] for r in results]) for key in ("coef", "diverging"))
    return seconds, coef, diagnose(coef, "a weight", diverging)


def report(data: str, sampler: str, seconds: float, found: Diagnostics) -> np.ndarray:
    """Print one row, and return the least and the median ESS a second."""
    rates = np.array([found.min_ess_bulk, np.median(found.ess_bulk)]) / seconds
    print_row(data, sampler, seconds, *rates, f"{found.max_rhat:.4f}", found.divergences)
    return rates


def disagreement(first: tuple, second: tuple) -> float:
    """The largest gap between two runs' posterior means, in Monte Carlo standard errors."""
    (_, coef_a, found_a), (_, coef_b, found_b) = first, second
    gaps = coef_a.mean(axis=(0, 1)) - coef_b.mean(axis=(0, 1))
    errors = np.hypot(found_a.mcse_mean, found_b.mcse_mean)
    return float(np.max(np.abs(gaps) / errors))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--peer", help="a Python interpreter that has bayesbridge")
    options.add_argument("--sets", nargs="+", choices=list(PEER_DRAWS), default=list(PEER_DRAWS))
    options.add_argument("--kernels", nargs="+", default=["auto"])
    options.add_argument("--long", type=int, metavar="DRAWS", help="add a run with more draws")
    options.add_argument("--seed", type=int, default=0)
    args = options.parse_args()
    print_header(
        "Data", "Sampler", "Seconds", "Least ESS/s", "Median ESS/s", "R-hat", "Divergences"
    )
    notes = []
    for name in args.sets:
        X, y = load(args.data, name)
        data, ours, theirs = (standardised(X), y), [], []
        for kernel in args.kernels:
            run = PRIOR | {"sampler": "ggdbayes", "kernel": kernel, "seed": args.seed}
            result = run_workers(sys.executable, data, [run], {})
            ours.append((report(name, f"ggdbayes, {kernel}", result[0], result[2]), result))
        if args.long:
            run = PRIOR | {"sampler": "ggdbayes", "draws": args.long, "seed": args.seed}
            seconds, _, found = run_workers(sys.executable, data, [run], {})
            report(name, f"ggdbayes, {args.long} draws a chain", seconds, found)
        for method, draws in PEER_DRAWS[name].items() if args.peer else ():
            run = PRIOR | {"sampler": "bayesbridge", "method": method, "draws": draws}
            run["warmup"] = round(PEER_WARMUP_SHARE * draws)
            runs = [run | {"seed": args.seed + core} for core in range(joblib.cpu_count())]
            result = run_workers(args.peer, data, runs, ONE_THREAD)
            theirs.append((report(name, f"bayesbridge, {method}", result[0], result[2]), result))
        if theirs:
            (rates, result), (peer_rates, peer) = ours[0], max(theirs, key=lambda run: run[0][0])
            least, median = rates / peer_rates
            notes.append(
                f"{name}: {least:.1f} times the better bayesbridge in least ESS a second and "
                f"{median:.1f} in median; means differ by at most "
                f"{disagreement(result, peer):.1f} standard errors."
            )
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
