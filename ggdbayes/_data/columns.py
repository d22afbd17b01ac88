"""What a column of text holds, in a file or a frame: numbers, booleans, dates or categories."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._base.text import clean, text_key
from ggdbayes._data import dates
from ggdbayes._data.cells import (
    BOOLEANS,
    QUANTITY,
    UNKNOWN,
    any_number,
    is_blank,
    number,
    quote,
    read_numbers,
    shown_mark,
)
from ggdbayes._data.reading import Reading

# Numbers and words together are categories, such as 2, 3, 4 and "5 or more", only if the
# words are too common to be slips, and the numbers take few values or the words many.
MOST_CODES = 10
LEAST_WORD_SHARE = 0.15
LEAST_WORD_CELLS = 3

_UNPLAIN = re.compile(r"[^-+.\deE]|-$")

Changes = defaultdict[str, list[str]]
"""For each kind of change, the columns or values that it touched; one note is made of each."""


@dataclass(frozen=True)
class WrittenColumn:
    """A column of training rows, as its distinct texts and the number of rows that hold each.

    Attributes
    ----------
    where
        Turns the index of a text into a place that the user can find.
    in_file
        Whether the column is in a file, so that errors can name the reader's options.
    markers
        The user's own markers of a missing value.
    given, proven
        The decimal mark that the user or the format states, and one that the whole file shows.
    """

    name: str
    texts: Sequence[str]
    counts: Array
    where: Callable[[int], str]
    in_file: bool = False
    markers: Sequence[str] = ()
    given: str | None = None
    proven: str | None = None

    def values(self, reading: Reading, changes: Changes) -> Array | None:
        """The number that each text stands for, or None for categories. `reading` records how."""
        markers = set(map(text_key, self.markers))
        texts = [clean(text) for text in self.texts]
        texts = ["" if is_blank(t) or (markers and text_key(t) in markers) else t for t in texts]
        filled, counts = np.array([bool(text) for text in texts], bool), self.counts
        if counts[[dates.is_date(text) for text in texts]].sum() > counts[filled].sum() / 2:
            return self._dates(texts, reading, changes)

        values = self._numbers(texts)
        truths = [BOOLEANS.get(text.casefold()) for text in texts]
        boolean = set(truths) != {None} and set(values) <= {None, 0, 1}
        if boolean:
            values = [
                v if truth is None else truth for v, truth in zip(values, truths, strict=True)
            ]
        parsed = np.array([value is not None for value in values], bool)
        words = filled & ~parsed
        if not words.any():
            if boolean:
                changes["Read true and false as 1 and 0 in"].append(self.name)
            elif any(_UNPLAIN.search(text.replace(self.proven or ".", ".")) for text in texts):
                changes["Read separators and signs within the numbers of"].append(self.name)
            if mark := self._own_mark(texts, values):
                reading.marks[self.name] = mark
            return np.array(values, dtype=np.float64)
        if not _are_categories(texts, words, parsed, counts):
            if unknown := [t for t in compress(texts, words) if t.casefold() in UNKNOWN]:
                changes["Read these words among numbers as missing values"].extend(unknown)
                return replace(self, markers=[*self.markers, *unknown]).values(reading, changes)
            raise self._stray(int(words.argmax()), "a number")
        if parsed.any() and not boolean:
            changes["Read a mix of numbers and words as categories in"].append(self.name)
        return None

    @property
    def _as_text(self) -> str:
        if self.in_file:
            return "or give the column to --drop or --categorical"
        return 'or mark the column with .astype("category")'

    def _stray(self, code: int, kind: str) -> InputError:
        blank = "give it to --missing" if self.in_file else "make it NaN"
        return InputError(
            f"{self.where(code)} holds {quote(self.texts[code].strip())} where {kind} is expected; "
            f"correct it, or {blank}, {self._as_text}"
        )

    def _numbers(self, texts: list[str]) -> list[float | None]:
        """Each text's value, or None. One that reads two ways follows the column, then the file."""
        only_points = cache(lambda: not any("," in text for text in texts))
        shown = cache(lambda: shown_mark(texts, self.proven))

        def settle(code: int) -> str:
            if mark := shown() or (only_points() and "."):
                return mark
            cure = "--decimal point or --decimal comma" if self.in_file else "numbers"
            raise InputError(
                f"{quote(texts[code])} at {self.where(code)} could have a decimal mark or a "
                f"thousands separator; give {cure}"
            )

        return read_numbers(texts, self.given, settle)

    def _own_mark(self, texts: list[str], values: list[float | None]) -> str | None:
        """The column's decimal mark, if it has thousands separators or not the file's mark."""
        for text, value in zip(texts, values, strict=True):
            for mark, other in (".,", ",."):
                telling = other in text or (mark in text and mark != (self.proven or "."))
                if telling and value is not None and number(text, mark) == value:
                    return mark
        return None

    def _dates(self, texts: list[str], reading: Reading, changes: Changes) -> Array:
        name, first = self.name, reading.first_year
        used = np.flatnonzero([bool(text) for text in texts])
        options = dates.readings([texts[i] if dates.is_date(texts[i]) else "" for i in used], first)
        if len(options) > 1:
            code = used[np.argmax(options["day"] != options["month"])]
            raise InputError(
                f"the date {quote(texts[code])} at {self.where(code)} could have the day or the "
                f"month first; write dates as YYYY-MM-DD, {self._as_text}"
            )
        ((order, found),) = options.items()
        if np.isnan(found).any():
            raise self._stray(used[np.isnan(found).argmax()], "a date")
        changes[f"Read dates as days since {dates.DAY_ZERO} in"].append(name)
        reading.dates[name] = order
        if any(short := [dates.has_short_year(texts[i]) for i in used]):
            changes[f"Read years of two digits as {first} to {first + 99} in"].append(name)
            reading.short_years.extend([name] if all(short) else [])
        days = np.full(len(texts), np.nan)
        days[used] = found
        return days


def _are_categories(texts: list[str], words: Array, numeric: Array, counts: Array) -> bool:
    """Whether a column that has words holds categories, and not numbers gone wrong."""
    word_cells, number_cells = counts[words].sum(), counts[numeric].sum()
    common = word_cells >= max(LEAST_WORD_CELLS, LEAST_WORD_SHARE * (word_cells + number_cells))
    coded = common and not any((any_number(text) or 0) % 1 for text in texts)
    if numeric.sum() > MOST_CODES:  # Such as tickets, 17599 beside PC 17609.
        unlike = sum(not QUANTITY.fullmatch(text) for text in compress(texts, words))
        return bool(words.sum() > numeric.sum() or (coded and unlike > MOST_CODES))
    if number_cells >= word_cells:
        return bool(coded)
    quantities = [QUANTITY.fullmatch(text) for text in texts if text]
    units = {match["unit"] if match else "" for match in quantities}
    return len(quantities) <= MOST_CODES or len(units) > 1 or "" in units
