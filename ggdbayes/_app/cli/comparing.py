"""The flags of `ggdbayes compare`. Heavy imports wait for `run`, so that --help is fast."""

import argparse
import runpy
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ggdbayes._study.comparison.result import Comparison


def numbers(text: str) -> list[float]:
    """A flag's value such as 0.5,1,2."""
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError("give numbers separated by commas") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags that only `compare` takes."""
    add = parser.add_argument
    add("--q", type=numbers, default=[0.5, 1, 2], metavar="Q,Q,...", help="default 0.5,1,2")
    add("--lam", type=numbers, metavar="LAM,...", help="one, or one a q (default: a fair prior)")
    add("--learnt", action="store_true", help="add the prior of select, which learns q and lam")
    add("--model", action="append", metavar="FILE.py", help="run this file and add its `model`")
    add("--cv", type=int, metavar="K", help="use K folds (default: leave-one-out if it is safe)")
    add("--evidence", action="store_true", help="add the log evidence and Bayes factors")
    add("--chains", type=int, default=4, metavar="N", help="sampler chains (default 4)")
    add("--draws", type=int, default=500, metavar="N", help="draws a chain (default 500)")
    add("--jobs", type=int, metavar="N", help="processes to spread the fits over (-1: one a core)")


def run(args: argparse.Namespace, study: dict[str, Any]) -> "Comparison":
    """Compare the models that the flags name. `study` holds the data and the shared flags."""
    models = _built_in_models(args.q, args.lam)
    if args.learnt:
        models["learnt"] = "learnt"
    for path in args.model or []:
        name = Path(path).stem
        models[path if name in models else name] = _load_model(path)

    from ggdbayes._study.comparison.api import compare

    options = {name: getattr(args, name) for name in ("cv", "evidence", "chains", "draws")}
    return compare(models=models, n_jobs=args.jobs, **options, **study)


def _built_in_models(qs: list[float], lams: list[float] | None) -> dict[str, Any]:
    from ggdbayes._base.errors import InputError

    if lams is None:
        return {f"q={q:g}": {"q": q} for q in qs}
    if len(qs) == 1 or len(lams) == 1:
        pairs = [(q, lam) for q in qs for lam in lams]
    elif len(qs) == len(lams):
        pairs = list(zip(qs, lams, strict=True))
    else:
        raise InputError(f"--lam has {len(lams)} values but --q has {len(qs)}; give 1, or one a q")
    return {f"q={q:g} lam={lam:g}": {"q": q, "lam": lam} for q, lam in pairs}


def _load_model(path: str) -> Any:
    from ggdbayes._base.errors import InputError

    try:
        names = runpy.run_path(path)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(f"--model {path} could not be run ({cause}); correct it") from error
    if not callable(names.get("model")):
        raise InputError(f"--model {path} has no function named model; define model(X, y=None)")
    return names["model"]
