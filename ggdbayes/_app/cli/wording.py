"""The library's advice in the command line's words: ``family='cox'`` becomes ``--family cox``."""

import re
import shlex

# Settings whose flag is not their name followed by their value.
_SWITCHES = {
    "standardize=False (or --no-log-cpm)": "--no-log-cpm",
    "standardize=False": "--no-standardize",
    "groups=False (--groups none)": "--groups none",
    "groups=False": "--groups none",
    "groups (--groups)": "--groups",
    "with fit_intercept=True": "without --no-intercept",
    "match=False": "--no-match",
    "evaluate(rebalance=False)": "evaluate --no-rebalance",
    "evidence=True": "--evidence",
    "correlated=True": "--correlated",
    "effects() gives": "With --out, a CSV file gives",
    "n_jobs": "--jobs",
    "in keep": "in --keep",
    "see keep": "see --keep",
}
# Ways to cure a fault that are open only to a program.
_PYTHON_ONLY = re.compile(
    r"(?<=give )(it and the event together|both) as y, or (as )?| when reading a file| in y(?=,)"
    r"|, or if they are two classes, give y as a pandas Categorical"
)
_COMPOUND = "per_class|max_class_error|max_features|prior_q|target_accept|expected_features"
_OPTIONS = (
    f"{_COMPOUND}|family|target|time|times|positive|reference|method|model|kernel|horizon|stages|"
    "groups|level|delta|threshold|chains|draws|thin|seed|cv"
)
_QUOTES = "'\""
_QUOTED = r"""'[^']*'(?!\w)|"[^"]*"(?!\w)"""
_VALUE = rf"{_QUOTED}|[\w.+-]*\w"


def _advice(options: str) -> re.Pattern[str]:
    """Quoted text is the user's own, so it is matched first, and left as it is."""
    switches = "|".join(map(re.escape, _SWITCHES))
    return re.compile(
        rf"(?<![\w=])(?:{_QUOTED})|(?<![^\s(])(?:(?P<switch>{switches})"
        rf"|(?P<name>{options})=(?P<value>{_VALUE})|(?P<bare>{_COMPOUND}))(?!\w)"
    )


def _flag(found: re.Match[str]) -> str:
    if found["switch"]:
        return _SWITCHES[found["switch"]]
    if not (name := found["name"] or found["bare"]):
        return found[0]
    flag, value = f"--{name.replace('_', '-')}", found["value"]
    return flag if value is None else f"{flag} {shlex.quote(value.strip(_QUOTES))}"


def with_flags(text: str) -> str:
    """A printed result, with the settings that it advises as flags."""
    return _advice(_OPTIONS).sub(_flag, text)


def as_error(message: str) -> str:
    """An error or a warning, which may also begin with the name of an argument."""
    message = re.sub(r"(^|(?<= if ))y(?= )", "the target", re.sub(r"^X(?= )", "the file", message))
    message = re.sub(rf"^({_OPTIONS}|q|lam)(?= (must|is|asks|sets|names) )", r"--\1", message)
    message = re.sub(r"^--\w+", lambda flag: flag[0].replace("_", "-"), message)
    return _advice(f"{_OPTIONS}|q|lam").sub(_flag, _PYTHON_ONLY.sub("", message))
