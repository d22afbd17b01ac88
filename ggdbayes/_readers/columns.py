"""What a column holds: numbers, booleans, dates or categories."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._base.text import clean, spelling, text_key
from ggdbayes._data import dates
from ggdbayes._data.cells import (
    BOOLEANS,
    QUANTITY,
    any_number,
    counted,
    is_blank,
    number,
    quote,
    read_numbers,
    shown_mark,
)
from ggdbayes._data.reading import Reading
from ggdbayes._data.table import check_letter_case
from ggdbayes._readers.table import Cells, Table

# Numbers and words together are categories, such as 2, 3, 4 and "5 or more", only if the
# words are too common to be slips, and the numbers take few values or the words many.
MOST_CODES = 10
LEAST_WORD_SHARE = 0.15
LEAST_WORD_CELLS = 3

_CURE = ", or give the column to --drop or --categorical"
_UNPLAIN = re.compile(r"[^-+.\deE]|-$")

Changes = defaultdict[str, list[str]]
"""For each kind of change, the columns or values that it touched; one note is made of each."""


def _markers(table: Table) -> set[str]:
    return {text_key(marker) for marker in table.dialect.missing}


def categories(table: Table, j: int, cells: Cells, changes: Changes) -> pd.Categorical:
    """A column as its declared levels, or else sorted, each under its commonest spelling."""
    spellings = [spelling(text) for text in cells.texts]
    if j in table.levels:
        listed = [level for level in table.levels[j] if text_key(level) not in _markers(table)]
        places = pd.Index(listed, dtype=object)
        return pd.Categorical.from_codes(places.get_indexer(spellings)[cells.codes], places)
    missing = table.missing_words
    keys = [text.casefold() for text in spellings]
    present = set(keys) - missing
    keys = [k[:-1] if k.endswith(".") and k[:-1] in present else k for k in keys]
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for text, folded, count in zip(spellings, keys, cells.counts().tolist(), strict=True):
        if folded in present:
            groups[folded][text] += count
        elif text.isalpha():
            changes["Read these words as missing values, not as categories"].append(text)
    shown = {}
    for folded, group in groups.items():
        shown[folded] = max(sorted(group), key=group.__getitem__)
        if len(group) > 1:
            check_letter_case(table.names[j], group, "recode them, for example as 0, 1, 2")
            changes["Merged spellings that differ in case or a full stop into"].append(
                shown[folded]
            )
    order = sorted(shown, key=shown.__getitem__)
    index = {folded: code for code, folded in enumerate(order)}
    codes = np.array([index.get(folded, -1) for folded in keys])
    levels = pd.Index([shown[folded] for folded in order], dtype=object)
    return pd.Categorical.from_codes(codes[cells.codes], levels)


def _numbers(table: Table, j: int, cells: Cells, texts: list[str]) -> list[float | None]:
    """Each text's value, or None. A text that reads two ways follows the column, then the file."""
    only_points = cache(lambda: not any("," in text for text in texts))
    shown = cache(lambda: shown_mark(texts, table.mark))

    def settle(code: int) -> str:
        if mark := shown() or (only_points() and "."):
            return mark
        raise InputError(
            f"{quote(texts[code])} at {table.where(cells.first_row(code), j)} could have a "
            "decimal mark or a thousands separator; give --decimal point or --decimal comma"
        )

    return read_numbers(texts, table.dialect.decimal, settle)


def _stray(table: Table, j: int, cells: Cells, code: int, kind: str) -> InputError:
    return InputError(
        f"{table.where(cells.first_row(code), j)} holds {quote(cells.texts[code].strip())} where "
        f"{kind} is expected; correct it, or give it to --missing{_CURE}"
    )


def _own_mark(table: Table, texts: list[str], values: list[float | None]) -> str | None:
    """A column's decimal mark, if it has thousands separators or not the file's mark."""
    for text, value in zip(texts, values, strict=True):
        for mark, other in (".,", ",."):
            telling = other in text or (mark in text and mark != table.plain_mark)
            if telling and value is not None and number(text, mark) == value:
                return mark
    return None


def _dates(table: Table, j: int, texts: list[str], reading: Reading, changes: Changes) -> Array:
    cells, name, first = table.words[j], table.names[j], reading.first_year
    used = np.flatnonzero([bool(text) for text in texts])
    options = dates.readings([texts[i] if dates.is_date(texts[i]) else "" for i in used], first)
    if len(options) > 1:
        code = used[np.argmax(options["day"] != options["month"])]
        raise InputError(
            f"the date {quote(texts[code])} at {table.where(cells.first_row(code), j)} could have "
            f"the day or the month first; write dates as YYYY-MM-DD{_CURE}"
        )
    ((order, found),) = options.items()
    if np.isnan(found).any():
        raise _stray(table, j, cells, used[np.isnan(found).argmax()], "a date")
    changes[f"Read dates as days since {dates.DAY_ZERO} in"].append(name)
    reading.dates[name] = order
    if any(short := [dates.has_short_year(texts[i]) for i in used]):
        changes[f"Read years of two digits as {first} to {first + 99} in"].append(name)
        reading.short_years.extend([name] if all(short) else [])
    days = np.full(len(texts), np.nan)
    days[used] = found
    return days[cells.codes]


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


def _interpret(table: Table, j: int, reading: Reading, changes: Changes) -> Array | pd.Categorical:
    """A column of `table.words` as float64 values or as categories. `reading` records how."""
    cells, name = table.words[j], table.names[j]
    markers = _markers(table)
    texts = [clean(text) for text in cells.texts]
    texts = ["" if is_blank(t) or (markers and text_key(t) in markers) else t for t in texts]
    filled = np.array([bool(text) for text in texts])
    counts = cells.counts()

    if counts[[dates.is_date(text) for text in texts]].sum() > counts[filled].sum() / 2:
        return _dates(table, j, texts, reading, changes)

    values = _numbers(table, j, cells, texts)
    truths = [BOOLEANS.get(text.casefold()) for text in texts]
    boolean = set(truths) != {None} and set(values) <= {None, 0, 1}
    if boolean:
        values = [v if truth is None else truth for v, truth in zip(values, truths, strict=True)]
    parsed = np.array([value is not None for value in values])
    words = filled & ~parsed
    if not words.any():
        if boolean:
            changes["Read true and false as 1 and 0 in"].append(name)
        elif any(_UNPLAIN.search(text.replace(table.mark or ".", ".")) for text in texts):
            changes["Read separators and signs within the numbers of"].append(name)
        if mark := _own_mark(table, texts, values):
            reading.marks[name] = mark
        return np.array(values, dtype=np.float64)[cells.codes]
    if not _are_categories(texts, words, parsed, counts):
        raise _stray(table, j, cells, int(words.argmax()), "a number")
    if parsed.any() and not boolean:
        changes["Read a mix of numbers and words as categories in"].append(name)
    return categories(table, j, cells, changes)


def check_finite(table: Table, values: Array, columns: Sequence[int]) -> None:
    """Refuse infinities, which no model can weigh."""
    infinite = np.isinf(values)
    if infinite.any():
        row, column = np.unravel_index(infinite.argmax(), infinite.shape)
        raise InputError(
            f"{table.where(int(row), columns[int(column)])} is infinite or too large; "
            f"correct it, or give --missing={values[row, column]} to read it as missing"
        )


def report(changes: Changes, notes: list[str]) -> None:
    """Add one note for each kind of change."""
    notes.extend(f"{kind}: {quote(*dict.fromkeys(items))}." for kind, items in changes.items())


def feature_frame(
    table: Table, columns: Sequence[int], text: Collection[int], reading: Reading, notes: list[str]
) -> pd.DataFrame:
    """Columns as a data frame, with those in `text` as categories. `reading` records how."""
    changes: Changes = defaultdict(list)
    written = table.cells(j for j in columns if j in text)
    numbers = table.numbers[:, columns]
    worded = {}
    for at, j in enumerate(columns):
        if j in written:
            worded[at] = categories(table, j, written[j], changes)
        elif j in table.words:
            values = _interpret(table, j, reading, changes)
            if isinstance(values, pd.Categorical):
                worded[at] = values
            else:
                numbers[:, at] = values
    numbers[:, list(worded)] = 0.0
    check_finite(table, numbers, columns)
    report(changes, notes)
    reading.guessed.extend(
        table.names[columns[at]] for at in worded if columns[at] not in table.levels
    )

    gaps = np.isnan(numbers).sum(axis=0)
    gaps[list(worded)] = [(values.codes < 0).sum() for values in worded.values()]
    names = np.array([table.names[j] for j in columns], dtype=object)
    if gaps.any():
        notes.append(f"Found {counted(gaps.sum(), 'missing value')}, in {quote(*names[gaps > 0])}.")
    if len(table) > 1 and (gaps == len(table)).any():
        notes.append(f"Found no values at all in {quote(*names[gaps == len(table)])}.")
    return join_columns(numbers, worded, names)


def join_columns(
    numbers: Array, worded: dict[int, Any], names: Sequence[str] | Array
) -> pd.DataFrame:
    """A frame of `numbers`, with other columns in the places that `worded` gives."""
    frame = pd.DataFrame(numbers, copy=False)
    if worded:  # Joined in one step, because setting columns one by one takes quadratic time.
        parts = [frame.drop(columns=list(worded)), pd.DataFrame(worded)]
        frame = pd.concat(parts, axis=1).sort_index(axis=1)
    frame.columns = pd.Index(names, dtype=object)
    return frame
