"""Wall time and peak memory of the public jobs, from launch to exit with a cold cache.

"table" runs each job for each outcome that it takes, from Python and from the command line, on
simulated data of each shape and again at ten times the size. It takes hours in full, so the options
choose a part; "predict" loads what "select" saved. "cases" runs `select` and `analyze` on larger
and real data, beside millipede if --peer gives a Python that has it.

An ending of "done" says that the checks passed only for `select` and `analyze`.
"""

import itertools
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import TRUE_NORM, load, ng_problem, parser, print_header, print_row, standardised
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

ROOT = Path(__file__).parents[1]
FAMILIES = ["binomial", "multinomial", "gaussian", "cox"]
JOBS = {
    **dict.fromkeys(["select", "predict", "evaluate", "compare", "analyze"], FAMILIES),
    "certify": FAMILIES[:2],
    "check_approximations": FAMILIES[:1],
}
# Rows, features, and the share of the cells that are not zero. It is the longer side that grows.
SHAPES = {
    "small": (60, 12, 1.0),
    "wide": (70, 1500, 1.0),
    "tall": (1200, 24, 1.0),
    "sparse": (240, 1800, 0.015),
}
REAL_FEATURES = 6
# The largest case is last, since a process's peak memory is at least that of the one that made it.
CASES = [f"analyze:{name}" for name in ("colon", "leukemia", "prostate", "wdbc", "sms_spam")]
CASES += ["analyze:ng-20000", "analyze:tall-50000"]
CASES += [f"select:{name}" for name in ("colon", "leukemia", "prostate", "lung_gordon", "pcmac")]
CASES += ["select:shuffled-colon"]
CASES += [f"select:planted-{shape}" for shape in ("100x10000", "500x2000x20", "100x1000000")]
WITH_PEER = ["select:leukemia", "select:planted-100x10000"]
PROGRAM = """
import pickle, sys
import ggdbayes as gb
X, y = pickle.load(open(sys.argv[1], "rb"))
result = {call}
listed = list(getattr(getattr(result, "selection", result), "features", []))
print(len(listed), "listed", *listed[:3])
parts = [result, *(getattr(result, name, None) for name in ("selection", "posterior"))]
sys.exit(0 if all(getattr(getattr(x, "diagnostics", None), "ok", True) for x in parts) else 3)
"""
MILLIPEDE = """
import pickle, sys
import pandas as pd
from millipede import BernoulliLikelihoodVariableSelector
X, y = pickle.load(open(sys.argv[1], "rb"))
frame = pd.DataFrame(X).add_prefix("x").assign(y=(y > 0).astype(float))
selector = BernoulliLikelihoodVariableSelector(frame, "y", S=5.0, precision="double")
selector.run(T=10000, T_burnin=1000, verbosity=None, seed=0)
print(*(f"{name} {p:.2f}" for name, p in selector.pip.nlargest(3).items()), sep=", ")
"""


def simulated(shape: str, factor: int, family: str):
    """X and y, where a few features matter. In sparse data those are the common ones."""
    (rows, features, share), rng = SHAPES[shape], np.random.default_rng(2718)
    rows, features = (rows * factor, features) if rows > features else (rows, features * factor)
    real = rng.normal(size=(rows, REAL_FEATURES))
    if share < 1:
        real = 2.0 * (real > 0.5)
        others = sparse.random_array((rows, features - REAL_FEATURES), density=share, rng=rng)
        X = sparse.hstack([sparse.csr_array(real), others], format="csr")
    else:
        X = np.hstack([real, rng.normal(size=(rows, features - REAL_FEATURES))])
    pairs = 1.5 * (real[:, ::2] - real[:, 1::2])
    scores = pairs @ [1.0, 0.6, 0.3]
    if family == "cox":
        times, ends = rng.exponential(np.exp(-scores / 2)), rng.exponential(3, rows)
        return X, pd.DataFrame({"time": np.minimum(times, ends), "y": 1 * (times < ends)})
    if family == "multinomial":
        return X, (pairs + rng.gumbel(size=pairs.shape)).argmax(axis=1)
    noisy = scores + rng.logistic(size=rows)
    return X, noisy if family == "gaussian" else 1 * (noisy > 0)


def named(name: str, folder: Path):
    """A set in the folder, "shuffled-SET", "ng-FEATURES", or "tall-ROWS" with 50 features.

    "planted-ROWSxFEATURES" has Ng's three weights, and a third number gives that many weights of 1.
    """
    (kind, _, rest), rng = name.partition("-"), np.random.default_rng(0)
    if kind == "ng":
        return ng_problem(int(rest), 3, 0)[:2]
    if kind == "planted":
        rows, features, *real = map(int, rest.split("x"))
        weights = np.ones(real[0]) if real else np.full(3, TRUE_NORM / np.sqrt(3))
        X = rng.normal(size=(rows, features))
        return X, X[:, : len(weights)] @ weights > rng.logistic(size=rows)
    if kind == "tall":
        X = rng.normal(size=(int(rest), 50))
        return X, X[:, :5].sum(axis=1) > rng.logistic(size=len(X))
    X, y = load(folder, rest or name)
    return X, rng.permutation(y) if rest else y


def data_file(X, y, scratch: Path) -> list[str]:
    """The file as a user would hold it, and the options that say what its outcome is."""
    if sparse.issparse(X) and y.ndim == 1:
        dump_svmlight_file(X, y, str(scratch / "data.svm"), zero_based=False)
        return [str(scratch / "data.svm")]
    table = pd.DataFrame(X.toarray() if sparse.issparse(X) else X).add_prefix("x")
    table = table.join(y if y.ndim > 1 else pd.Series(y, name="y"))
    table.to_csv(scratch / "data.csv", index=False, float_format="%.5g")
    return [str(scratch / "data.csv"), "--target", "y", *["--time", "time"] * (y.ndim > 1)]


def in_python(program: str, X, y, scratch: Path, python: str = sys.executable) -> list[str]:
    with (scratch / "data.pickle").open("wb") as file:
        pickle.dump((X, y), file, protocol=5)
    return [python, "-c", program, str(scratch / "data.pickle")]


def measure(command: list[str], limit: float) -> tuple[float, float, float, str, str]:
    """Seconds, CPU seconds, peak GB, how the command ended, and the last line that it printed."""
    with tempfile.TemporaryDirectory() as cache:
        settings = {k: v for k, v in os.environ.items() if not k.startswith("JAX_")}
        settings |= {"XDG_CACHE_HOME": cache, "PYTHONPATH": str(ROOT)}
        logs, start = [Path(cache, name) for name in ("out", "errors")], time.perf_counter()
        with logs[0].open("w") as out, logs[1].open("w") as errors:
            process = subprocess.Popen(command, env=settings, stdout=out, stderr=errors)
        (timer := threading.Timer(limit, process.kill)).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        timer.cancel()
        printed, error = (log.read_text().strip().rpartition("\n")[2] for log in logs)
    ending = {0: "done", 3: "failed its checks", -9: "stopped"}.get(process.returncode, error)
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20, ending, printed


def table(args, scratch: Path) -> None:
    print_header("Job", "Outcome", "Shape", "From", "Seconds", "CPU s", "Peak GB", "Ending")
    for shape, factor, family in itertools.product(args.shapes, args.factors, args.families):
        X, y = simulated(shape, factor, family)
        data, size = data_file(X, y, scratch), f"{shape}, {X.shape[0]} × {X.shape[1]}"
        for way in args.ways:
            folder = Path(tempfile.mkdtemp(dir=scratch))
            model = str(folder / "select" / "selection.nc")
            for job in (job for job in JOBS if job in args.jobs and family in JOBS[job]):
                call, options = f"gb.{job}(X, y, family={family!r})", [*data, "--family", family]
                options += ["--out", str(folder / job)]
                if job == "select":
                    Path(model).parent.mkdir()
                    call += f"; result.save({model!r})"
                elif job == "predict":
                    call, options = f"gb.load({model!r}).predict(X)", [model, data[0]]
                elif job == "check_approximations":  # It has no command of its own.
                    call, options = f"gb.{job}(X, y, q=0.5, lam=2)", []
                if shell := way == "shell" and options:
                    command = [sys.executable, "-m", "ggdbayes", job, *options]
                else:
                    command = in_python(PROGRAM.format(call=call), X, y, scratch)
                found = measure(command, args.limit)[:4]
                print_row(job, family, size, way if shell else "python", *found)


def cases(args, scratch: Path) -> None:
    print_header("Case", "Program", "Seconds", "CPU s", "Peak GB", "Ending", "Found")
    for case in args.cases:
        job, name = case.split(":")
        X, y = named(name, args.data)
        command = in_python(PROGRAM.format(call=f"gb.{job}(X, y)"), X, y, scratch)
        print_row(case, "ggdbayes", *measure(command, args.limit))
        if args.peer and case in WITH_PEER:
            command = in_python(MILLIPEDE, standardised(X), y, scratch, args.peer)
            print_row(case, "millipede", *measure(command, args.limit))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("part", choices=["table", "cases"])
    lists = {"jobs": JOBS, "families": FAMILIES, "shapes": SHAPES}
    for name, choices in (lists | {"ways": ["python", "shell"]}).items():
        options.add_argument(f"--{name}", nargs="+", choices=list(choices), default=list(choices))
    options.add_argument("--cases", nargs="+", default=CASES, help="each as JOB:DATA")
    options.add_argument("--peer", help="a Python that has millipede")
    options.add_argument("--factors", nargs="+", type=int, default=[1, 10])
    options.add_argument("--limit", type=float, default=900, help="seconds for each run")
    args = options.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"table": table, "cases": cases}[args.part](args, Path(scratch))


if __name__ == "__main__":
    main()
