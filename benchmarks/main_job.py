"""Wall time and peak memory of `ggdbayes analyze`, beside the release, with a cold cache.

Each run is a fresh process. A set is a file in the data folder, or is simulated: "ng-FEATURES" is
Ng's problem, "tall-ROWS" has 50 features, and "empty" is 100 × 200,000 with 200 non-zeros.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import ng_problem, parser, print_header, print_row, release_tree

BESIDE_RELEASE = ["wdbc", "colon", "leukemia"]
ALONE = ["ng-2000", "ng-20000", "tall-5000", "tall-50000", "pcmac", "sms_spam", "empty"]


def data_file(name: str, folder: Path, scratch: Path) -> Path:
    """The set's file, which is written into `scratch` if the set is simulated."""
    (kind, _, size), rng = name.partition("-"), np.random.default_rng(0)
    if kind == "ng":
        X, y = ng_problem(int(size), 3, 0)[:2]
        arrays = {"X": X}
    elif kind == "tall":
        X = rng.normal(size=(int(size), 50))
        arrays, y = {"X": X}, X[:, :5].sum(axis=1) > rng.logistic(size=len(X))
    elif kind == "empty":
        columns, y = np.sort(rng.choice(200_000, (100, 2), replace=False)), rng.random(100) < 0.5
        arrays = {"data": np.ones(200), "indices": columns.ravel(), "indptr": 2 * np.arange(101)}
        arrays["shape"] = np.array([100, 200_000])
    else:
        return (folder / f"{name}.npz").resolve()
    np.savez(scratch / f"{name}.npz", **arrays, y=np.where(y, 1, -1))
    return scratch / f"{name}.npz"


def measure(tree: Path, *arguments: str) -> tuple[float, float, float, dict]:
    """Seconds, CPU seconds, peak GB and the JSON, for the package in the folder `tree`."""
    command = [sys.executable, "-m", "ggdbayes", "analyze", *arguments, "--json", "--no-progress"]
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile() as errors:
        options = {"cwd": tree, "env": os.environ | {"XDG_CACHE_HOME": cache}, "stderr": errors}
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if os.waitstatus_to_exitcode(status) not in (0, 3):  # 3 is a failed check.
            errors.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{errors.read().decode()}")
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20, json.loads(output)


def failed_checks(result: dict) -> str:
    """The samplers whose diagnostics failed."""
    passed = {"posterior": result["posterior"]["ok"]}
    if result.get("selection"):
        passed["selection"] = result["selection"]["reliable"]
    return ", ".join(name for name, ok in passed.items() if not ok) or "none"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--beside", nargs="*", default=BESIDE_RELEASE, help="with the release")
    arguments.add_argument("--alone", nargs="*", default=ALONE, help="without it")
    args, current = arguments.parse_args(), Path(__file__).parents[1]
    print_header("Data", "Run", "Seconds", "Of the release", "CPU s", "Peak GB", "Failed checks")
    with tempfile.TemporaryDirectory() as scratch:
        release = release_tree(Path(scratch))
        for name in (*args.beside, *args.alone):
            path, runs = str(data_file(name, args.data, Path(scratch))), {"ggdbayes": current}
            if name in args.beside:
                runs = {"release": release, **runs}
            times = {}
            for label, tree in runs.items():
                times[label], cpu, peak, result = measure(tree, path)
                ratio = times[label] / times["release"] if "release" in times else ""
                print_row(name, label, times[label], ratio, cpu, peak, failed_checks(result))


if __name__ == "__main__":
    main()
