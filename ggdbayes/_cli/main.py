"""Arguments in, exit status out. Nothing heavy is imported until a command runs."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from ggdbayes import __version__
from ggdbayes._base.errors import InputError, InputWarning
from ggdbayes._certificates import methods
from ggdbayes._cli import comparing
from ggdbayes._cli.streams import outliving_readers
from ggdbayes._readers import options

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
    """A command that takes a saved certificate."""
    parser = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
    parser.add_argument("certificate", metavar="CERT", help="a saved certificate")
    parser.add_argument("data", metavar="DATA", **data)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options.add_arguments(parser, labelled=name == "verify")


def build_parser() -> argparse.ArgumentParser:
    """Every command and flag."""
    parser = _Parser(
        prog="ggdbayes",
        description="Sparse Lq classifiers, with an honest statement of how wrong they can be.",
    )
    parser.add_argument("--version", action="version", version=f"ggdbayes {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    delta = {"type": float, "default": 0.05, "help": "chance that a bound fails (default 0.05)"}

    add = _add_job(commands, "analyze", "fit, sample, check and certify a classifier").add_argument
    add("--q", type=float, default=0.5, help="the penalty's exponent, up to 1 (default 0.5)")
    add("--lam", type=float, help="the penalty's strength (default: by cross-validation)")
    add("--delta", **delta)  # type: ignore[arg-type]
    add("--chains", type=int, default=4, metavar="N", help="sampler chains (default 4)")
    add("--draws", type=int, default=1000, metavar="N", help="draws a chain (default 1000)")
    kernels = ("auto", "nuts", "gibbs")
    add("--kernel", choices=kernels, default="auto", help="the sampler (default: the faster)")
    add("--evidence", action="store_true", help="add the evidence and the posterior's KL")

    add = _add_job(commands, "certify", "fit a classifier and bound its risk").add_argument
    add(
        "--method", choices=methods.NAMES, default="occam", help="the kind of bound (default occam)"
    )
    add("--delta", **delta)  # type: ignore[arg-type]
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
    _add_use(commands, "predict", "apply a certificate's model to rows", {"help": "the new rows"})
    certified = {"nargs": "?", "help": "the data that were certified (default: breast-cancer data)"}
    _add_use(commands, "verify", "recompute a certificate from its parts", certified)
    return parser


def _complain(kind: str, message: object) -> None:
    line = "".join(c if c.isprintable() else " " for c in str(message))
    print(f"ggdbayes: {kind}: {line}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")
    with outliving_readers() as output:
        status = _run(words)
    return FAILED if output.broken and not status else status


def _run(words: list[str]) -> int:
    try:
        args = build_parser().parse_args(words, argparse.Namespace(words=words))
        from ggdbayes._cli import commands

        with warnings.catch_warnings():
            warnings.simplefilter("default", InputWarning)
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
