"""CPU seconds and results of this checkout beside the release, each run a fresh process.

The two alternate, and the least of the repeats is shown.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import parser, print_header, print_row, release_tree

ROOT = Path(__file__).parents[1]
SETUP = """
import json, sys, time
import numpy as np
import ggdbayes as gb
from common import Path, load, standardised
X, y = load(Path(sys.argv[1]), sys.argv[2])
Z = standardised(X) if isinstance(X, np.ndarray) else X
Q, P = gb.GGD(np.full(Z.shape[1], 0.01), q=0.7, lam=9.0), gb.GGD(q=0.5, lam=2.0)
gb.certify, gb.fit_map, gb.sample_posterior, gb.compare, gb.gibbs_error, gb.LqLogisticRegressionCV
start = time.process_time()
value = eval(sys.argv[3])
print(json.dumps([time.process_time() - start, float(value)]))
"""
JOBS = {
    "fit_path": ("gb.fit_path(Z, y, q=0.5).objective.sum()", ("leukemia", "spambase")),
    "cross-validation": ("gb.LqLogisticRegressionCV().fit(Z, y).lam_", ("wdbc",)),
    "exact terms": ("gb.gibbs_error(Z, y, Q).value + gb.kl(Q, P).value", ("sms_spam",)),
    "occam": ("gb.certify(X, y).bound", ("leukemia", "pcmac", "adult")),
    "holdout": ("gb.certify(X, y, method='holdout').bound", ("leukemia", "sms_spam")),
    "paper": ("gb.certify(X, y, method='paper').bound", ("colon",)),
    "tight": ("gb.certify(X, y, method='tight').bound", ("wdbc",)),
    "sampler": ("gb.sample_posterior(Z, y, q=0.5, lam=1.0).coef.std()", ("wdbc",)),
    "analyze": ("sum(c.bound for c in gb.analyze(X, y).certificates.values())", ("wdbc",)),
}


def measure(tree: Path, *arguments: str) -> list[float]:
    """CPU seconds, and the number that the job gives."""
    paths = os.pathsep.join([str(tree), str(ROOT / "benchmarks")])
    done = subprocess.run(
        [sys.executable, "-P", "-c", SETUP, *arguments],
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        check=True,
    )
    return json.loads(done.stdout)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--repeats", type=int, default=2)
    arguments.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    args = arguments.parse_args()
    print_header("Job", "Data", "Release CPU s", "CPU s", "Ratio", "Results differ by")
    with tempfile.TemporaryDirectory() as folder:
        trees = release_tree(Path(folder)), ROOT
        for job in args.jobs:
            for name in JOBS[job][1]:
                task = str(args.data), name, JOBS[job][0]
                runs = [[measure(tree, *task) for tree in trees] for _ in range(args.repeats)]
                (before, old), (after, new) = map(min, zip(*runs, strict=True))
                print_row(job, name, before, after, f"{after / before:.2f}", abs(new / old - 1))


if __name__ == "__main__":
    main()
