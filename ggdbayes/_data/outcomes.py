"""What kind of outcome y is, y as a plain array, and the columns of X that would give it away."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ggdbayes._base.arguments import check_choice
from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._base.text import preview
from ggdbayes._data.frames import as_pandas, is_frame
from ggdbayes._data.inputs import (
    check_labels,
    label_vector,
    sorted_classes,
    usual_positive,
    usual_sense,
)
from ggdbayes._data.matrices import dense
from ggdbayes._data.table import Table

FAMILIES = ("binomial", "multinomial", "gaussian", "cox")
ANY_OUTCOME = "select, evaluate or analyze, with family left out"
# Whole numbers may be codes for classes if they take this few values, or if they count up from 0
# or 1 to no more than the second limit. Both are rules of thumb.
FEW_VALUES, MOST_CODES = 10, 40
LEAST_CLASS = 3  # Each fold of a cross-validation can then train on two rows of the class.
# A column that follows the time this closely, over this many rows, is that time in other units.
SAME_TIME, LEAST_COMPARED = 0.999, 10

_UNIT = r"(times?|days?|weeks?|months?|years?|yrs|duration)"
_ENDPOINT = r"(os|pfs|dfs|rfs|dss|efs|dmfs|mfs|pfi|dfi|fu|surv|(\w+ )*survival)"
_EVENT = r"(events?|death|dead|died|deceased|relapsed?|recurrence|progression|cens(or(ed|ing)?)?)"
_FOLLOW_UP = re.compile(
    rf"({_ENDPOINT}|{_EVENT}) ?{_UNIT}( \w+)*|(\w+ )*follow ?up( (in )?{_UNIT})*|tte|lenfol"
    rf"|(t|{_UNIT}) ?(to |until )?({_ENDPOINT}|{_EVENT}|last \w+( \w+)?)( {_UNIT})?"
)
# Every name that the patterns above and below match has one of these. Few genes' names do.
_HINT = re.compile(
    rf"{_UNIT}|{_EVENT}|surv|fol|last|^[\W_]*(t|{_ENDPOINT}(?![^\W_]))", re.IGNORECASE
)
_TIME = re.compile(rf"t|{_UNIT}( (in )?{_UNIT})?|{_ENDPOINT}")
_EVENT_NAME = re.compile(
    rf"(\w+ )*{_EVENT}( \w+)*|(({_ENDPOINT}|vital|f) ?)?stat(us)?|(e )?{_ENDPOINT}|alive"
)


class Outcome(NamedTuple):
    """A checked y, as `Design` holds it."""

    family: str
    y: Array
    classes: Array


def check_outcome(y: Any, rows: int, family: Any = None, positive: Any = None) -> Outcome:
    """y as one of `FAMILIES`. If `family` is None, it follows from y where that is plain.

    With several classes, `positive` sets that class against the rest.
    """
    family = None if family is None else check_choice("family", family, FAMILIES)
    columns, no_classes = _columns(y), np.zeros(0, int)
    if positive is not None and (family not in (None, "binomial") or (columns and not family)):
        raise InputError("positive sets one class against another, or the rest; leave it out here")
    if family == "cox" or (columns and family is None):
        return Outcome("cox", _survival(columns or _unnamed_columns(y), rows), no_classes)
    if columns:
        raise InputError(
            f"y has the columns {preview(columns)}, but a {family} outcome is one column; for a "
            f"time and an event, use {ANY_OUTCOME}"
        )
    labels = label_vector(y, rows)
    values = sorted_classes(labels)
    if family is None and (positive is not None or len(values) == 2):
        family = "binomial"
    declared = str(getattr(y, "dtype", "")) == "category"
    family = family or ("multinomial" if declared else _family_from(values, rows))
    if family == "gaussian":
        amounts = _numbers("y", labels)
        if len(values) == 1:
            raise InputError(
                f"y is {amounts[0]:g} in every row, a constant or only one class; give an outcome "
                "that varies"
            )
        return Outcome(family, amounts, no_classes)
    if len(values) > 2 and family == "multinomial":
        return Outcome(family, *_several_classes(labels, values))
    if len(values) > 2 and positive is not None:
        if np.ndim(positive) or positive not in values.tolist():
            raise InputError(f"positive must be one of {preview(values)}, not {positive!r}")
        classes = np.array([f"not {positive}", str(positive)])
        return Outcome("binomial", (labels == positive).astype(int), classes)
    if len(values) > 2:
        cure = "set one class against the rest, or " if len(values) <= FEW_VALUES else ""
        raise InputError(
            f"y has {len(values):,} different values ({preview(values)}), but two classes are "
            f"needed here; {cure}for several classes, amounts or survival times, use {ANY_OUTCOME}"
        )
    return Outcome("binomial", *check_labels(labels, rows, positive))


def check_reference(reference: Any, y: Any, outcome: Outcome) -> int:
    """The place among several classes of the one that the others are compared with.

    By default it is the first level of a ``Categorical``, or else the only class with a name like
    "control", or else the largest.
    """
    labels = outcome.classes.tolist()
    if outcome.family != "multinomial":
        if reference is not None:
            raise InputError(
                "reference is for three or more classes; leave it out, and of two classes name "
                "the other one as positive"
            )
        return 0
    if reference is not None:
        if np.ndim(reference) or reference not in labels:
            raise InputError(f"reference must be one of {preview(labels)}, not {reference!r}")
        return int(labels.index(reference))
    declared = getattr(getattr(y, "dtype", None), "categories", ())
    controls = [label for label in labels if usual_sense(label) < 0]
    usual = [level for level in declared if level in labels] or controls * (len(controls) == 1)
    return int(labels.index(usual[0]) if usual else np.bincount(outcome.y).argmax())


def _family_from(values: Array, rows: int) -> str:
    """The family of a one-column outcome with these distinct values, of which there are not two."""
    numbers = np.array(values.tolist())
    if numbers.dtype.kind not in "iuf":
        return "multinomial"
    count, whole = len(numbers), bool((numbers % 1 == 0).all())
    counts_up = numbers[0] in (0, 1) and numbers[-1] - numbers[0] == count - 1
    coded = counts_up and count <= min(MOST_CODES, rows / LEAST_CLASS)
    if whole and count > 1 and (count <= FEW_VALUES or coded):
        raise InputError(
            f"y holds {count} whole numbers ({preview(numbers)}), which could be classes or "
            "amounts; give family='multinomial' or family='gaussian'"
        )
    return "gaussian"


def _several_classes(labels: Array, classes: Array) -> tuple[Array, Array]:
    codes = np.searchsorted(classes, labels)
    if len(rare := classes[np.bincount(codes) < LEAST_CLASS]):
        raise InputError(
            f"y has fewer than {LEAST_CLASS} rows of {preview(rare)}, which is too few to "
            "cross-validate; correct any misspelt label, and merge or drop a rare class, or if y "
            "holds amounts, give them as numbers with family='gaussian'"
        )
    return codes, np.array(classes.tolist())


def _numbers(name: str, values: Array) -> Array:
    try:
        if values.dtype.kind in "mMc":
            raise ValueError(f"it holds {values.dtype} values")
        numbers = values.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers ({error}); convert it first") from None
    if not (finite := np.isfinite(numbers)).all():
        raise InputError(f"{name} is not finite at row {finite.argmin()}; drop or correct the row")
    return numbers


def _columns(y: Any) -> dict[str, Any]:
    """The columns of a data frame or a record array, if it has several."""
    if names := getattr(getattr(y, "dtype", None), "names", None):
        return {name: np.asarray(y[name]) for name in names} if len(names) > 1 else {}
    if len(getattr(y, "shape", ())) == 2 and is_frame(frame := as_pandas(y)) and frame.shape[1] > 1:
        return {str(name): column for name, column in frame.items()}
    return {}


def _unnamed_columns(y: Any) -> dict[str, Any]:
    values = np.asarray(y)
    return {f"column {j}": v for j, v in enumerate(values.T)} if values.ndim == 2 else {}


def _survival(columns: dict[str, Any], rows: int) -> Array:
    """A time and an event, in either order, as (row, 2)."""
    if len(columns) != 2:
        raise InputError(
            "a survival outcome is a data frame or a record array with two columns, a follow-up "
            f"time and whether the event happened, but y has {len(columns) or 1}"
        )
    values = {name: label_vector(column, rows, name) for name, column in columns.items()}

    def likeness_to_an_event(name: str) -> tuple[bool, bool, int]:
        found = set(values[name].tolist())
        named = bool(_EVENT_NAME.fullmatch(_words(name))) and not is_follow_up(name)
        return found <= {0, 1} or values[name].dtype.kind in "US", named, -len(found)

    time_name, event_name = sorted(values, key=likeness_to_an_event)
    events = _events(event_name, values[event_name])
    times = _numbers(f"the time {time_name!r}", values[time_name])
    if set(times.tolist()) <= {0, 1}:
        raise InputError(
            f"y's columns {preview(values)} both hold only 0 and 1; give classes as one column of "
            "labels, or a follow-up time beside the event"
        )
    if times.min() < 0:
        raise InputError(
            f"the time {time_name!r} is negative at row {times.argmin()}; correct or drop that row"
        )
    if not events.any():
        raise InputError(f"{event_name!r} holds no event; code an event as 1, and censoring as 0")
    if not np.ptp(times):
        raise InputError(f"the time {time_name!r} is the same in every row; give the event alone")
    return np.column_stack([times, events])


def _events(name: str, values: Array) -> Array:
    """Whether each row's follow-up ended in the event."""
    codes = sorted_classes(values).tolist()
    # Registries write such codes as "1:DECEASED".
    digits = [str(code).partition(":")[0].strip() for code in codes]
    if set(codes) <= {0, 1}:
        return np.asarray(values == 1)
    if (event := 1 if digits == ["0", "1"] else usual_positive(codes)) is None:
        raise InputError(
            f"the event {name!r} holds {preview(codes)}; code an event as 1 and censoring as 0, "
            "and count any competing event as one of the two"
        )
    return np.asarray(values == codes[event])


def _words(name: object) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return re.sub(r"[\W_]+", " ", spaced).strip().lower()


def is_follow_up(name: str) -> bool:
    """Whether a column's name says that it is a follow-up time, as "os_months" does."""
    return bool(_HINT.search(name) and _FOLLOW_UP.fullmatch(_words(name)))


def giveaways(table: Table, outcome: Outcome, y: Any, asked: set[str]) -> list[str]:
    """The columns that record a continuous or a survival outcome, and so are no features of it.

    They are those that equal it or have the name of a column of `y`, the follow-up time in other
    units, and, unless they are `asked` for, those that are named like a follow-up time.
    """
    if len(outcome.classes):
        return []
    names, numbers = table.schema.numeric_names, table.numbers
    found = {name for name in _columns(y) if name in table.schema.names}
    # Only a column that matches in the row where the outcome is greatest need be read in full.
    for values in np.atleast_2d(outcome.y.T):
        for j in np.flatnonzero(dense(numbers[[values.argmax()]])[0] == values.max()).tolist():
            found |= {names[j]} if np.array_equal(dense(numbers[:, [j]])[:, 0], values) else set()
    if outcome.family == "cox":
        found |= {name for name in table.schema.given_names or () if is_follow_up(name)} - asked
        if not table.is_sparse:
            found |= {names[j] for j in _proportional(numbers, outcome.y[:, 0])}
    return [name for name in table.schema.names if name in found] if found else []


def _proportional(numbers: Array, times: Array) -> Array:
    """The columns that are a multiple of the times, to within rounding, where they have values."""
    present, values = ~np.isnan(numbers), np.nan_to_num(numbers)
    counts, times = np.maximum(present.sum(axis=0), 1), times - times.mean()
    sums, time_sums = values.sum(axis=0), times @ present
    spreads = np.einsum("ij,ij->j", values, values) - sums**2 / counts
    spreads *= times**2 @ present - time_sums**2 / counts
    products = times @ values - sums * time_sums / counts
    close = (products > 0) & (spreads > 0) & (products**2 > SAME_TIME**2 * spreads)
    return np.flatnonzero(close & (counts >= LEAST_COMPARED))


def check_no_follow_up(names: Sequence[str], target: object, classes: Array) -> None:
    """Refuse an event as two classes if one of the numeric columns `names` is its follow-up time.

    Rows that had the event left the study early, so the time would seem to predict it.
    """
    is_event = any(_EVENT_NAME.fullmatch(_words(word)) for word in (target, *classes.tolist()))
    if not (is_event or target is None):
        return
    for name in filter(_HINT.search, names):
        if is_follow_up(name) or (is_event and _TIME.fullmatch(_words(name))):
            raise InputError(
                f"column {name!r} looks like the follow-up time of the event in y, and would give "
                "it away; drop the column, or give the time and the event as a data frame y to "
                "select, evaluate or analyze; if it is no such time, name it in keep"
            )
