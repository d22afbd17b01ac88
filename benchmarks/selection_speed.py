"""Time and memory of `select`, beside the last release and millipede, from launch to exit.

Each run is a fresh process with no compilation cache. A set is the name of a file, or a shape such
as 150x2000 for Ng's problem, or 500x2000x20 for that many weights of 1. millipede needs an
environment of its own; give its Python as --peer.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import TRUE_NORM, load, parser, print_header, print_row, release_tree, standardised

OURS = """
import sys, numpy as np, ggdbayes as gb
data = np.load(sys.argv[1])
result = gb.select(data["X"], data["y"], progress=False)
print(*result.features[:4], f"({len(result.features)} listed), reliable: {result.reliable}")
"""
PEER = """
import sys, numpy as np, pandas as pd
from millipede import BernoulliLikelihoodVariableSelector
data = np.load(sys.argv[1])
frame = pd.DataFrame(data["X"]).add_prefix("x").assign(y=(data["y"] > 0).astype(float))
selector = BernoulliLikelihoodVariableSelector(frame, "y", S=5.0, precision="double")
selector.run(T=10000, T_burnin=1000, verbosity=None, seed=0)
print(*(f"{name} {p:.2f}" for name, p in selector.pip.nlargest(3).items()), sep=", ")
"""
GENE_SETS = ["colon", "leukemia", "prostate", "lung_gordon"]
WITH_RELEASE, WITH_PEER = [*GENE_SETS, "500x2000x20"], ["leukemia", "100x10000"]
ALONE = ["150x2000", "150x200000", "100x1000000"]


def problem(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    if not name[0].isdigit():
        X, y = load(folder, name)
        return standardised(X), y
    rows, features, *real = map(int, name.split("x"))
    weights = np.ones(real[0]) if real else np.full(3, TRUE_NORM / np.sqrt(3))
    rng = np.random.default_rng(7)
    X = rng.normal(size=(rows, features))
    return X, X[:, : len(weights)] @ weights > rng.logistic(size=rows)


def measure(python: str, script: str, path: Path, tree: Path) -> tuple[float, int, float, str]:
    """Seconds on the clock, CPU seconds, peak GB, and what the run printed."""
    env = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false", "PYTHONPATH": str(tree)}
    command, start = [python, "-W", "ignore", "-c", script, path], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env, cwd=tree) as run:
        output = run.stdout.read()
        _, status, usage = os.wait4(run.pid, 0)
    if status:
        sys.exit("a run failed")
    seconds, cpu = round(time.perf_counter() - start, 1), round(usage.ru_utime + usage.ru_stime)
    return seconds, cpu, round(usage.ru_maxrss * 1024 / 1e9, 2), output.strip()


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--peer", help="a Python that has millipede")
    arguments.add_argument("--alone", action="store_true", help="leave out the release")
    arguments.add_argument("--sets", nargs="+", default=[*WITH_RELEASE, WITH_PEER[1], *ALONE])
    args = arguments.parse_args()
    print_header("Data", "Program", "Seconds", "CPU seconds", "Peak GB", "Found")
    with tempfile.TemporaryDirectory() as folder:
        path, here = Path(folder) / "data.npz", Path(__file__).parents[1]
        release = release_tree(Path(folder))
        for name in args.sets:
            X, y = problem(args.data, name)
            np.savez(path, X=X, y=y)
            del X
            print_row(name, "ggdbayes", *measure(sys.executable, OURS, path, here))
            if name in WITH_RELEASE and not args.alone:
                print_row(name, "the release", *measure(sys.executable, OURS, path, release))
            if name in WITH_PEER and args.peer:
                print_row(name, "millipede", *measure(args.peer, PEER, path, here))


if __name__ == "__main__":
    main()
