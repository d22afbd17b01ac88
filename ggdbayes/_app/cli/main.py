"""Arguments in, exit status out. Nothing heavy is imported until a command runs."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from ggdbayes import __version__
from ggdbayes._app.analysis.stages import STAGES
from ggdbayes._app.cli import comparing, process
from ggdbayes._app.cli.streams import outliving_readers
from ggdbayes._base.errors import ConvergenceWarning, InputError, InputWarning
from ggdbayes._readers import options
from ggdbayes._study.certificates import methods

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def _add_job(commands: Any, name: str, purpose: str) -> argparse.ArgumentParser:
    """A command that fits to labelled data."""
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=purpose, description=purpose, allow_abbrev=False
    )
    add = parser.add_argument
    add("data", nargs="?", metavar="DATA", help="a data file (default: breast-cancer data)")
    add("--seed", type=int, default=0, metavar="N", help="fixes every random choice (default 0)")
    add("--out", metavar="DIR", help="save the results in this folder")
    add("--json", action="store_true", help="print one JSON object")
    add("--no-standardize", dest="standardize", action="store_false", help="leave features as is")
    add("--no-intercept", dest="fit_intercept", action="store_false", help="fit no intercept")
    add("--no-progress", dest="progress", action="store_false", help="show no progress")
    options.add_arguments(parser, labelled=True)
    return parser


def _add_use(commands: Any, name: str, purpose: str, data: dict[str, Any]) -> None:
    """A command that takes a saved result."""
    parser = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
    if name == "verify":
        parser.add_argument("certificate", metavar="CERT", help="a saved certificate")
    else:
        parser.add_argument("certificate", metavar="MODEL", help="a saved selection or certificate")
    parser.add_argument("data", metavar="DATA", **data)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options.add_arguments(parser, labelled=name == "verify")


def _class_error(text: str) -> dict[str, float]:
    label, _, rate = text.rpartition("=")
    try:
        if label:
            return {label: float(rate)}
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("give a class and the error allowed in it, as in cancer=0.1")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


class _Once(argparse.Action):
    """For a flag whose repetition might be taken to ask for both values."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: Any = None) -> None:
        if getattr(namespace, self.dest) is not None:
            parser.error(f"{flag} sets one threshold, so give it once")
        setattr(namespace, self.dest, value)


def _add_guarantees(parser: argparse.ArgumentParser) -> None:
    """The flags that say what a certificate claims."""
    add = parser.add_argument
    add("--delta", type=float, default=0.05, help="chance that a bound fails (default 0.05)")
    add("--per-class", action="store_true", help="bound sensitivity and specificity too")
    add(
        "--max-class-error",
        type=_class_error,
        action=_Once,
        metavar="CLASS=RATE",
        help="set the threshold so that this class's error is at most RATE",
    )
    add("--correlated", action="store_true", help="let the Q of tight have a full covariance")


def _add_select(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--threshold", type=float, metavar="P", help="the probability to reach (default 0.9)")
    add("--expected-features", type=float, metavar="N", help="about how many you expect to matter")
    add("--chains", type=int, metavar="N", help="sampler chains (default 4)")
    add("--draws", type=int, metavar="N", help="draws a chain (default 500)")
    add("--thin", type=int, metavar="N", help="moves for each draw kept (default: as needed)")


def _add_evaluate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", choices=("map", "select"), default="map", help="what to fit (default map)")
    add("--q", type=float, default=0.5, help="the exponent of the MAP's penalty (default 0.5)")
    add("--cv", type=int, metavar="K", help="use K folds (default 5)")
    add("--jobs", type=int, metavar="N", help="processes for the folds (-1: one a core)")


def build_parser() -> argparse.ArgumentParser:
    """Every command and flag."""
    parser = _Parser(
        prog="ggdbayes",
        description="Sparse Lq classifiers, with an honest statement of how wrong they can be.",
    )
    parser.add_argument("--version", action="version", version=f"ggdbayes {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    job = _add_job(commands, "analyze", "select, fit, check, evaluate and certify a classifier")
    add = job.add_argument
    stages = f"run only these, among {', '.join(STAGES)}"
    add("--stages", type=_names, action="extend", metavar="STAGE,...", help=stages)
    add("--q", type=float, default=0.5, help="the penalty's exponent, up to 1 (default 0.5)")
    add("--lam", type=float, help="the penalty's strength (default: by cross-validation)")
    _add_guarantees(job)
    add("--chains", type=int, default=4, metavar="N", help="sampler chains (default 4)")
    add("--draws", type=int, default=1000, metavar="N", help="draws a chain (default 1000)")
    kernels = ("auto", "nuts", "gibbs")
    add("--kernel", choices=kernels, default="auto", help="the sampler (default: the faster)")
    add("--evidence", action="store_true", help="add the evidence and the posterior's KL")

    _add_select(_add_job(commands, "select", "find the features that matter"))
    _add_evaluate(_add_job(commands, "evaluate", "estimate performance by cross-validation"))

    job = _add_job(commands, "certify", "fit a classifier and bound its risk")
    add = job.add_argument
    add(
        "--method", choices=methods.NAMES, default="occam", help="the kind of bound (default occam)"
    )
    _add_guarantees(job)
    add("--q", type=float, help="the exponent of the fits that the search starts from")
    add("--lam", type=float, help="start from this one fit, not a path")
    add(
        "--prior-q",
        type=comparing.numbers,
        metavar="Q,Q,...",
        help="the prior's grid, for tight and paper",
    )
    add("--max-features", type=int, metavar="N", help="the most features that the model may use")
    add("--no-holdout", dest="holdout", action="store_false", help="skip the hold-out comparison")

    comparing.add_arguments(_add_job(commands, "compare", "compare priors by predictive accuracy"))
    _add_use(commands, "predict", "apply a saved model to new rows", {"help": "the new rows"})
    certified = {"nargs": "?", "help": "the data that were certified (default: breast-cancer data)"}
    _add_use(commands, "verify", "recompute a certificate from its parts", certified)
    return parser


def _complain(kind: str, message: object) -> None:
    line = "".join(c if c.isprintable() else " " for c in str(message))
    print(f"ggdbayes: {kind}: {line}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if argv is None:
        process.configure()
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")
    with outliving_readers() as output:
        status = _run(words)
    return FAILED if output.broken and not status else status


def _run(words: list[str]) -> int:
    try:
        args = build_parser().parse_args(words, argparse.Namespace(words=words))
        from ggdbayes._app.cli import commands

        with warnings.catch_warnings():
            for category in (InputWarning, ConvergenceWarning):
                warnings.simplefilter("default", category)
            warnings.showwarning = lambda message, *_, **__: _complain("warning", message)
            succeeded = getattr(commands, args.command)(args)
        sys.stdout.flush()
    except InputError as error:
        _complain("error", error)
        return BAD_INPUT
    except OSError as error:
        _complain("error", f"{error.strerror or error}; earlier results are left as they were")
        return FAILED
    except MemoryError:
        _complain("error", "out of memory; use fewer rows, features or draws")
        return FAILED
    except KeyboardInterrupt:
        _complain("stopped", "interrupted; earlier results are left as they were")
        return INTERRUPTED
    return 0 if succeeded else FAILED
