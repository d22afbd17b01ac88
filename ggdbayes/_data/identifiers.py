"""Columns that name rows or subjects, and do not describe them. Files and frames share this rule.

In a table sorted by class an identifier gives the label away. One that repeats shows that several
rows come from one subject. The counts here are rules of thumb.
"""

import re
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.text import clean
from ggdbayes._data.cells import BLANKS, QUANTITY, any_number, shorten, spread
from ggdbayes._data.dates import is_date

LEAST_ROWS = 10  # In fewer rows, values can all differ or be in order by chance.
LEAST_FALLING_ROWS = 20  # A shorter list is more likely to be ranked by a measurement.
DISTINCT_SHARE = 0.9  # Real identifiers repeat now and then, as when a patient returns.
ORDERED_SHARE = 0.95  # Of the steps between rows. Numbering may start again with each class.
TEXT_SAMPLE = 200  # Cells looked at to tell names from numbers and dates that are held as text.
LARGEST_SHARE = 1 / 3  # A number on more of the rows is a count's zero, and no subject.

_SUFFIX = "id|identifier|code|code number|name|number|num|no|nr"
_PERSON = "patient|subject|subj|participant|donor|individual|person|volunteer|respondent"
_PERSON += "|animal|mouse|rat|speaker"
_THING = "sample|specimen|case|record"
_IDENTIFIER = re.compile(
    r"(.* )?(id|ids|uuid|guid|identifier)|id (number|no|ref)|row ?(names?|number|no)"
    rf"|({_PERSON}|{_THING}|user|customer|row|gene|probe)id|usubjid|ptid"
    r"|unnamed 0( \d+)?|index level \d+"
)
_PERHAPS_IDENTIFIER = re.compile(
    rf"({_PERSON}|{_THING}|row|obs|observation|serial|gene|probe)s?( ({_SUFFIX}|symbol))?"
    r"|(first |last |full |file )?name|index|idx|no|nr|number|barcode|accession|mrn|symbol|id \D*"
    r"|eid|pid"
)
_NUMBERED = re.compile(r".* (no|nr|num|barcode|accession)")
# Names under which repeated values are subjects, each with the fewest values that it must have. The
# vaguer the name, the likelier it is that a few values are categories.
_SUBJECTS = {
    re.compile(rf"(.* )?({_PERSON}) ?({_SUFFIX})|usubjid|ptid"): 3,
    re.compile(
        rf"{_PERSON}|id|id (number|no)|mrn|pid|eid|fid"
        rf"|(.* )?({_THING}|family|household|customer|user) ?({_SUFFIX})"
    ): 5,
    re.compile(
        r"sample|specimen|(biobank|lab|study|registry|chart) (no|nr|num|number)"
        r"|(?!.*\b(site|cent(er|re)|hospital|clinic|batch|plate|run|visit|type|source|gene)\b)"
        r".* (id|uuid|guid|identifier)"
    ): 10,
}
_ANY_NAME = re.compile(
    "|".join(p.pattern for p in (_IDENTIFIER, _PERHAPS_IDENTIFIER, _NUMBERED, *_SUBJECTS))
)
_ENDPOINT = r"os|pfs|dfs|rfs|dss|efs|mfs|dmfs|pfi|dfi|surv(ival)?|event|death|relapse|recurrence"
_ENDPOINT += r"|progression|metastasis|failure|censor\w*"
_EVENT = re.compile(
    rf"\b({_ENDPOINT}|(fu|v)?stat(us)?|outcome|cens|delta|dead|died|deceased|alive|living|mortality"
    r"|relapsed|recurred|progressed|ereignis|verstorben|décès|evento|muerte|óbito)\b"
)
_DURATION = r"(time|days?|weeks?|months?|mos?|years?|yrs?|duration)"
_FOLLOW_UP = re.compile(
    rf"(t|(f|s|r|fu|surv|event)?time|tte|duration|days|months|zeit|temps|tiempo|tempo)( in)?"
    rf"( {_DURATION})?|(.* )?({_ENDPOINT}|fu|obs)( .*)? {_DURATION}( .*)?"
    rf"|(t|{_DURATION})( .*)? ({_ENDPOINT}|last)( .*)?|(overall |.* free )?survival|os|pfs|dfs|rfs"
    r"|.*(follow ?up|überleben|survie|suivi|supervivencia|seguimiento).*"
)
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_REPEAT = re.compile(r"( \(\d+\)|\.\d+)$")  # As the readers and pandas number a repeated name.


class Distinct(NamedTuple):
    """A column's distinct values as text, without the blank ones, and how many rows hold each."""

    texts: list[str]
    counts: Array

    @classmethod
    def of(cls, texts: Sequence[str], counts: Array) -> "Distinct":
        """From values that may include blank ones."""
        kept = [text.strip().casefold() not in BLANKS for text in texts]
        return cls(list(compress(texts, kept)), counts[kept])

    @property
    def sample(self) -> list[str]:
        """A few of the values, cleaned."""
        return [clean(text) for text in spread(self.texts, TEXT_SAMPLE)]


@lru_cache(maxsize=1)  # Each name is tested against several patterns in turn.
def words(name: str) -> str:
    """A column's name as lower-case words, so that PatientID and patient_id are alike."""
    return _WORD_BREAK.sub(" ", _REPEAT.sub("", shorten(name))).strip().casefold()


def names_identifier(name: str) -> bool:
    """Whether a name says outright that its column identifies rows."""
    return name == "#" or bool(_IDENTIFIER.fullmatch(words(name)))


def suggests_identifier(name: str) -> bool:
    """Whether a name might be an identifier's, as "sample" and "index" might."""
    return names_identifier(name) or bool(_PERHAPS_IDENTIFIER.fullmatch(words(name)))


def suggests_subject(name: str) -> bool:
    """Whether a name is one that people give to the column of patients or donors."""
    return any(pattern.fullmatch(words(name)) for pattern in _SUBJECTS)


def could_identify(column: Distinct) -> bool:
    """Whether a column holds text or whole numbers, as no measurement with decimals is a name."""
    sample = column.sample
    numbers = [value for value in map(any_number, sample) if value is not None]
    fractions = sum(not value.is_integer() for value in numbers)
    return bool(sample) and (not fractions or len(numbers) < len(sample) / 2)


def holds_subjects(name: str, column: Distinct) -> bool:
    """Whether a column is named as subjects are, and its values repeat as theirs would."""
    least = next((n for pattern, n in _SUBJECTS.items() if pattern.fullmatch(words(name))), None)
    counts = column.counts
    if least is None or len(counts) < least or counts.max() == 1 or not could_identify(column):
        return False
    mostly_zero = (
        column.texts[counts.argmax()] == "0" and counts.max() > LARGEST_SHARE * counts.sum()
    )
    return names_identifier(name) or not mostly_zero


def is_named_identifier(name: str, column: Distinct, rows: int) -> bool:
    """Whether a column's name suggests an identifier, and its values agree."""
    distinct = len(column.texts)
    return holds_subjects(name, column) or (
        could_identify(column)
        and (
            names_identifier(name)
            or (suggests_identifier(name) and distinct >= DISTINCT_SHARE * rows)
            or (bool(_NUMBERED.fullmatch(words(name))) and distinct == rows >= LEAST_ROWS)
        )
    )


def suggests_event(*names: str) -> bool:
    """Whether a target's name, or one of its classes, speaks of an event such as a relapse."""
    return any(_EVENT.search(words(name)) for name in names)


def is_follow_up(name: str, distinct: Callable[[], Distinct]) -> bool:
    """Whether a column is named as follow-up times are, and has more numbers than visits would."""
    if not _FOLLOW_UP.fullmatch(words(name)):
        return False
    return sum(any_number(text) is not None for text in distinct().sample) >= LEAST_ROWS


def _holds_names(column: Distinct) -> bool:
    """Whether most of a column's text is no date, number or quantity."""
    sample = column.sample
    measured = sum(
        is_date(text) or any_number(text) is not None or bool(QUANTITY.fullmatch(text))
        for text in sample
    )
    return measured < len(sample) / 2


def _ordered(numbers: Array) -> list[int]:
    """The columns of whole numbers that never repeat, and rise or fall from row to row."""
    with np.errstate(invalid="ignore"):  # An infinity is refused later, by its place.
        whole = np.flatnonzero((numbers[:LEAST_ROWS] % 1 == 0).all(axis=0))
        top = np.sign(np.diff(numbers[:LEAST_ROWS, whole], axis=0)).sum(axis=0)
        found = []
        for j in whole[np.abs(top) >= LEAST_ROWS - 3].tolist():  # At most one step is astray.
            values = numbers[:, j]
            rising = np.mean(np.diff(values) > 0)
            falling = 1 - rising if len(values) >= LEAST_FALLING_ROWS else 0.0
            in_order = max(rising, falling) >= ORDERED_SHARE
            if in_order and (values % 1 == 0).all() and len(np.unique(values)) == len(values):
                found.append(j)
    return found


def find_identifiers(
    names: dict[int, str],
    numbers: Array,
    text: Collection[int],
    distinct: Callable[[int], Distinct],
) -> set[int]:
    """Those of some columns whose name or evident kind shows that they identify rows or subjects.

    `names` has the columns to consider, by position. `numbers` holds every column, with NaN in
    those of `text`, and `distinct` gives the values of any one.
    """
    rows = len(numbers)
    with np.errstate(invalid="ignore"):  # A fraction at the top rules out most of a wide table.
        whole = np.flatnonzero(~(numbers[:LEAST_ROWS] % 1 > 0).any(axis=0)).tolist()
    names = {j: names[j] for j in whole if j in names}
    named = (j for j, name in names.items() if name == "#" or _ANY_NAME.fullmatch(words(name)))
    found = {j for j in named if is_named_identifier(names[j], distinct(j), rows)}
    if rows >= LEAST_ROWS:
        found.update(names.keys() & _ordered(numbers))
        for j in names.keys() & text:
            column = distinct(j)
            unique = len(column.texts) == column.counts.sum() >= DISTINCT_SHARE * rows
            if unique and _holds_names(column):
                found.add(j)
    return found
