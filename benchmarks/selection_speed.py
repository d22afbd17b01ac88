"""Time and memory of `select` beside millipede, and their growth with the number of features.

Each run is a fresh process, so imports and compilation are in the time. millipede needs an
environment of its own; give its Python as --peer.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import load, ng_problem, parser, print_header, print_row, standardised

OURS = """
import sys, numpy as np, ggdbayes as gb
data = np.load(sys.argv[1])
result = gb.select(data["X"], data["y"], progress=False)
leading = result.table["probability"][:3]
print(*(f"{name} {p:.2f}" for name, p in leading.items()), f"reliable: {result.reliable}", sep=", ")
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


def measure(python: str, script: str, path: Path) -> tuple[int, int, float, str]:
    """Seconds on the clock, CPU seconds, peak GB, and the leading features."""
    start = time.perf_counter()
    with subprocess.Popen([python, "-c", script, path], stdout=subprocess.PIPE, text=True) as run:
        output = run.stdout.read()
        _, status, usage = os.wait4(run.pid, 0)
    if status:
        sys.exit("a run failed")
    seconds, cpu = round(time.perf_counter() - start), round(usage.ru_utime + usage.ru_stime)
    return seconds, cpu, round(usage.ru_maxrss / 2**20, 2), output.strip()


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--peer", help="a Python that has millipede")
    arguments.add_argument(
        "--sets",
        nargs="+",
        default=["leukemia", "10000", "2000", "20000"],
        help="data sets, or numbers of features for Ng's problem",
    )
    args = arguments.parse_args()
    print_header("Data", "Sampler", "Seconds", "CPU seconds", "Peak GB", "Leading features")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.npz"
        for name in args.sets:
            X, y = ng_problem(int(name), 3, 0)[:2] if name.isdigit() else load(args.data, name)
            np.savez(path, X=standardised(X), y=y)
            print_row(name, "ggdbayes", *measure(sys.executable, OURS, path))
            if args.peer and name in ("leukemia", "10000"):
                print_row(name, "millipede", *measure(args.peer, PEER, path))


if __name__ == "__main__":
    main()
