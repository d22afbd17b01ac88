"""Which of the first records is the header, and where the data start."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice, pairwise

from ggdbayes._base.errors import InputError
from ggdbayes._readers.cells import any_number, is_blank, is_word, key, quote, spread
from ggdbayes._readers.names import suggests_identifier, suggests_label
from ggdbayes._readers.records import SEPARATOR, Records, is_comment, span, split, width

TOP_RECORDS = 40  # The header is looked for among this many, comments aside.
SAMPLE_RECORDS = 100  # Rows that show what each column holds.
SAMPLE_COLUMNS = 60  # Columns looked at in a wide table: half at each end.
FEW_ROWS = 5  # With fewer, that a word never recurs below is no sign of a column name.
MOST_HEADER_ROWS = 3  # Group names, column names and units.


@dataclass(frozen=True)
class Top:
    """Indices of the header and the first row of data, and the usual width of a row."""

    header: int | None
    start: int
    width: int


def usual_width(texts: list[str]) -> int:
    """The commonest width. Titles are narrow, so narrow records count for less."""
    sample = [text for text in spread(texts, SAMPLE_RECORDS) if not is_comment(text)] or texts
    counts = Counter(map(width, reversed(sample)))
    return max(counts, key=lambda cells: counts[cells] * min(cells, 6))


def uncommented(record: str) -> str:
    """A header without the "# " that NumPy and others write before it."""
    return record[2:] if record.startswith("# ") else record


class _Profile:
    """What the columns hold, and how a record at the top compares with that."""

    def __init__(self, texts: list[str], count: int) -> None:
        self.count = count
        half = SAMPLE_COLUMNS // 2
        self.columns = [j for j in range(count) if j < half or j >= count - half]
        fitting = [t for t in spread(texts, SAMPLE_RECORDS) if width(t) >= count] or texts[-1:]
        fitting = [text for text in fitting if not is_comment(text)] or fitting
        self.rows = {text: self.cells(text) for text in fitting}
        lower = [self.rows[text] for text in fitting[len(fitting) // 2 :]]
        self.filled = sorted(sum(map(bool, row)) for row in lower)[len(lower) // 2]
        self.numeric = []
        for column in zip(*lower, strict=True):
            words = [is_word(cell) for cell in column if not is_blank(cell)]
            self.numeric.append(sum(words) < len(words) / 2)

    def cells(self, record: str) -> list[str]:
        """The sampled cells. A record that is one short is taken for R's header."""
        cells = record.split(SEPARATOR)
        cells = [""] * (len(cells) == self.count - 1) + cells + [""] * self.count
        return split(SEPARATOR.join(cells[j] for j in self.columns))

    def is_title(self, record: str) -> bool:
        """Whether a record is too short or too empty to be the header or a row."""
        if width(record) < self.count - 1 or (width(record) == 1 < self.count):
            return True
        if span(record) > self.count:
            return True
        cells = self.cells(record)
        filled = sum(map(bool, cells))
        if filled == self.count - 1 and not cells[0]:
            return False
        first = next((cell for cell in cells if cell), "")
        return filled <= min(2, self.filled / 2) and is_word(first) and not self._recurs(record)

    def _recurs(self, record: str) -> bool:
        return any(seen for seen, _ in self.echoes(record))

    def in_numeric(self, record: str) -> list[str]:
        """The cells that stand above numbers and are not blank."""
        pairs = zip(self.cells(record), self.numeric, strict=True)
        return [cell for cell, numeric in pairs if numeric and not is_blank(cell)]

    def is_wordy(self, record: str) -> bool:
        """Whether words stand above most of the columns of numbers."""
        cells = self.in_numeric(record)
        return sum(map(is_word, cells)) > len(cells) / 2

    def echoes(self, record: str) -> list[tuple[bool, str]]:
        """For each column of categories, whether the record's cell recurs in it, and that cell."""
        others = [row for text, row in self.rows.items() if text != record]
        result = []
        for j, cell in enumerate(self.cells(record)):
            if not self.numeric[j] and not is_blank(cell):
                values = {row[j].casefold() for row in others}
                if cell.casefold() in values or len(values) <= len(others) / 2:
                    result.append((cell.casefold() in values, cell))
        return result

    def has_fractions(self) -> bool:
        """Whether any sampled number is not whole."""
        return any((any_number(cell) or 0) % 1 for row in self.rows.values() for cell in row)


def _ambiguous(records: Records, index: int, cause: str) -> InputError:
    line = records.lines[index]
    return InputError(
        f"cannot tell whether {records.unit} {line} holds column names or data, since {cause}; "
        f"give --header {line} or --header none"
    )


def _is_header(records: Records, index: int, profile: _Profile, known: Collection[str]) -> bool:
    record = uncommented(records.texts[index])
    if profile.is_wordy(record):
        return True
    cells, echoes = profile.cells(record), profile.echoes(record)
    recurring = {cell for seen, cell in echoes if seen}
    words = [cell for cell in cells if is_word(cell) and cell not in recurring]
    familiar = any(key(w) in known or suggests_label(w) or suggests_identifier(w) for w in words)
    above_numbers = profile.in_numeric(record)
    if not any(profile.numeric):
        if len(recurring) and sum(seen for seen, _ in echoes) >= len(echoes) / 2:
            return familiar and len(words) > len(cells) / 2
        if familiar or len(records.texts) - index > FEW_ROWS:
            return bool(words)
        if index == len(records.texts) - 1:
            return False
        raise _ambiguous(records, index, "these few rows are all text")

    # Names can be numbers: wavelengths, or the 0, 1, 2 of a data frame.
    numbers = [value for value in map(any_number, above_numbers) if value is not None]
    strays = [cell for cell in above_numbers if is_word(cell)]
    if familiar and not recurring and len(set(numbers)) == len(numbers):
        return True
    steps = [b - a for a, b in pairwise(numbers)]
    counting = len(steps) > 1 and numbers[0] in (0, 1) and steps.count(1) >= len(steps) - 1 > 0
    counting = counting and min(steps) >= 1 and not recurring
    rising = len(steps) > 2 and min(steps) > 0 and not recurring
    if (counting and profile.has_fractions() and numbers[0] == 0) or (
        rising and (strays or echoes or not cells[0])
    ):
        return True
    if counting and (numbers[0] == 0 or len(steps) > FEW_ROWS):
        raise _ambiguous(records, index, "it counts upwards")
    if strays:
        raise _ambiguous(records, index, f"it has {quote(strays[0])} among numbers")
    return False


def find_top(
    records: Records, header: int | None, known: Collection[str], *, transpose: bool
) -> Top:
    """Locate the header. `known` holds the keys of names that the caller expects in it."""
    texts = records.texts
    if header:
        if header not in records.lines:
            raise InputError(f"--header {header} is a blank or absent {records.unit}; count from 1")
        index = records.lines.index(header)
        return Top(index, index + 1, usual_width(texts[index + 1 :] or texts))

    profile = _Profile(texts, usual_width(texts))
    plain = (i for i, text in enumerate(texts) if not _is_remark(text, profile))
    tops = (i for i in islice(plain, TOP_RECORDS) if not profile.is_title(texts[i]))
    first = next(tops, 0)
    if header == 0:
        return Top(None, first, profile.count)
    if not _is_header(records, first, profile, known):
        above = uncommented(texts[first - 1]) if first else ""
        if first and width(above) == profile.count == span(above) and profile.is_wordy(above):
            return Top(first - 1, first, profile.count)
        return Top(None, first, profile.count)

    # Of several rows of words, the names are the most varied. A transposed table's second row of
    # words holds the classes.
    stack = [first]
    while not transpose and len(stack) < MOST_HEADER_ROWS and stack[-1] + 2 < len(texts):
        below = texts[stack[-1] + 1]
        if not profile.is_wordy(below) or any(seen for seen, _ in profile.echoes(below)):
            break
        stack.append(stack[-1] + 1)
    best = max(stack, key=lambda i: len(set(profile.cells(texts[i])) - {""}))
    return Top(best, stack[-1] + 1, profile.count)


def _is_remark(record: str, profile: _Profile) -> bool:
    """Whether a record is a comment, and not a header or row such as "#,age" or "#N/A,3"."""
    if not is_comment(record):
        return False
    return record.startswith(("# ", "!", "//")) or width(record) != profile.count
