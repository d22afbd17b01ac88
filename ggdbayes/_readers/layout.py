"""From records to a rectangle of data and its column names."""

import re
from collections.abc import Collection
from dataclasses import replace

from ggdbayes._base.errors import InputError
from ggdbayes._base.text import clean, text_key
from ggdbayes._data.cells import any_number, counted, is_word, quote, spread
from ggdbayes._readers import limits
from ggdbayes._readers.header import SAMPLE_RECORDS, Top, find_top, uncommented
from ggdbayes._readers.names import suggests_identifier, suggests_label
from ggdbayes._readers.options import Dialect
from ggdbayes._readers.records import SEPARATOR, Records, is_comment, span, split, width

ANNOTATION_SAMPLE = 200  # Features looked at to tell a column of descriptions from a sample.
SAMPLE_COLUMN = "sample ID"  # The name that a transposed header takes as a column.

_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average|median|summe|gesamt):?")


def _ragged(records: Records, index: int, expected: int) -> InputError:
    last = index == len(records.texts) - 1
    found = width(records.texts[index])
    if found > expected:
        cure = "put quotes around cells that hold the delimiter, or give --delimiter"
    elif last:
        cure = "the file may be truncated, so complete or remove that line"
    else:
        cure = "give every row all its cells, or give --delimiter or --header"
    return InputError(
        f"{records.unit} {records.lines[index]} has {counted(found, 'field')} "
        f"where {expected:,} are expected; {cure}"
    )


def _first_cell(record: str) -> str:
    return clean(record.lstrip().partition(SEPARATOR)[0])


def _skip_top(records: Records, top: Top, dialect: Dialect, notes: list[str]) -> None:
    """Account for the lines above the data, and refuse to skip one that could be a broken row."""
    skipped = [i for i in range(top.start) if i != top.header]
    for i in skipped:
        cells = [cell for cell in split(records.texts[i]) if cell]
        if dialect.header or is_comment(records.texts[i]):
            continue
        mostly_numbers = sum(map(is_word, cells)) <= len(cells) / 2 and not is_word(cells[0])
        if top.header is None and (mostly_numbers or len(cells) > max(2, top.width / 2)):
            raise _ragged(records, i, top.width)
    if skipped:
        notes.append(
            f"Skipped {counted(len(skipped), records.unit)} of titles, comments or units above "
            f"the data, starting with {quote(_first_cell(records.texts[skipped[0]]))}."
        )


def _column_names(
    records: Records, top: Top, index: int, notes: list[str]
) -> tuple[list[str], int]:
    """The header's names, and the least width that a row may have."""
    record = uncommented(records.texts[index])
    names = split(record)[: span(record)]
    body = [t for t in spread(records.texts[top.start :], SAMPLE_RECORDS) if width(t) == top.width]
    used = max(map(span, body), default=0)
    if width(record) == top.width - 1 == used - 1:  # R writes no name above its row names.
        firsts = [_first_cell(text) for text in body]
        if len(set(firsts)) == len(firsts) and not any((any_number(c) or 0) % 1 for c in firsts):
            names.insert(0, "")
            notes.append("Took the first column for row names, as the header is one name short.")
        else:
            raise _ragged(records, top.start, width(record))
    elif width(record) < used:
        raise _ragged(records, index, used)
    if sum(any_number(name) is not None for name in spread(names, SAMPLE_RECORDS)) > 1:
        line = f"{records.unit} {records.lines[index]}"
        notes.append(f"Took {line} for the header, although it has numbers; see --header.")
    return names + [""] * (top.width - len(names)), max(len(names), used)


def _rows(records: Records, top: Top, count: int, least: int, notes: list[str]) -> Records:
    """The rows of data, each with exactly `count` cells."""
    rows = Records(unit=records.unit, delimiter=records.delimiter)
    header = None if top.header is None else records.texts[top.header]
    if header and (count == 1 or not any(map(is_word, split(header)[:SAMPLE_RECORDS]))):
        header = None  # A row of data could look the same.
    asides = []
    for i in range(top.start, len(records.texts)):
        text = records.texts[i]
        cells = width(text)
        if text == header or (is_comment(text) and (cells != count or span(text) == 1 < count)):
            asides.append(records.lines[i])
            continue
        if cells != count:
            if cells < least or span(text) > count:
                raise _ragged(records, i, least)
            text = text.rstrip() + SEPARATOR * (count - span(text))
        rows.texts.append(text)
        rows.lines.append(records.lines[i])
    blanks = sum(rows.lines[0] < line < rows.lines[-1] for line in records.blanks if rows.lines)
    if blanks:
        notes.append(f"Skipped {counted(blanks, 'blank row')} among the data.")
    if asides:
        notes.append(
            f"Skipped {counted(len(asides), 'comment or repeated header')} among the data, "
            f"starting at {records.unit} {asides[0]}."
        )
    return rows


def _drop_summaries(rows: Records, levels: Collection[str], notes: list[str]) -> None:
    """Remove closing rows of totals, unless their first word is an ordinary value."""
    while len(rows.texts) > 2 and _SUMMARY.fullmatch(word := text_key(_first_cell(rows.texts[-1]))):
        if word in levels or any(text_key(_first_cell(text)) == word for text in rows.texts[:-1]):
            return
        rows.texts.pop()
        notes.append(f"Skipped the summary row {quote(word)} at {rows.unit} {rows.lines.pop()}.")


def _transpose(
    names: list[str] | None, rows: Records, notes: list[str]
) -> tuple[list[str] | None, Records]:
    """Samples as rows. The old header becomes a first column, of the samples' names."""
    if names is not None:
        rows = replace(rows, texts=[SEPARATOR.join(names), *rows.texts])
    turned = rows.transposed()
    words, numbers = [], []
    for text in turned.texts:
        values = text.split(SEPARATOR)[names is not None :]
        cells = [clean(cell) for cell in spread(values, ANNOTATION_SAMPLE)]
        words.append(sum(map(is_word, cells)))
        numbers.append(sum(any_number(cell) is not None for cell in cells))

    corner = None if names is None else names[turned.lines[0] - 1]
    features = None
    if words[0] > numbers[0] or corner == "" or (corner and suggests_identifier(corner)):
        features = split(turned.texts[0])
    elif corner is not None:
        features = [""] * width(turned.texts[0])
    if features and corner is not None and not suggests_label(corner):
        features[0] = SAMPLE_COLUMN
    first = int(words[0] > numbers[0] or any((features or [])[1:]))

    # Every sample has words where features are categorical; a description has them throughout.
    usual_words = min((w for w, n in zip(words, numbers, strict=True) if n), default=max(words))
    samples = Records(unit=turned.unit, delimiter=turned.delimiter)
    annotations = []
    for i in range(first, len(turned.texts)):
        if words[i] > max(numbers[i], 2 * usual_words) or numbers[i] + words[i] == 0:
            annotations.append(_first_cell(turned.texts[i]))
        else:
            samples.add(turned.lines[i], turned.texts[i])
    if annotations:
        notes.append(f"Left out columns that hold no sample's numbers: {quote(*annotations)}.")
    return features, samples


def lay_out(
    records: Records, dialect: Dialect, known: Collection[str], notes: list[str]
) -> tuple[list[str] | None, Records]:
    """The column names, or None if there are none, and rows that all have the same width."""
    if not records.texts and not dialect.header:
        raise InputError("it is empty; give a file with rows of data")
    limits.check_dense(1, max(map(width, records.texts), default=0))
    top = find_top(records, dialect.header, known, transpose=dialect.transpose)
    _skip_top(records, top, dialect, notes)
    if top.header is None:
        names, count = None, top.width
        least = max(map(span, spread(records.texts[top.start :], SAMPLE_RECORDS)))
        if dialect.header is None:
            notes.append("Found no header; if there is one, give its line with --header.")
    else:
        names, least = _column_names(records, top, top.header, notes)
        count = len(names)
    limits.check_dense(len(records.texts) - top.start, count)
    rows = _rows(records, top, count, min(least, count), notes)
    _drop_summaries(rows, dialect.habits.levels, notes)
    if rows.texts and dialect.transpose:
        names, rows = _transpose(names, rows, notes)
    if not rows.texts:
        raise InputError("it has a header but no rows of data; give a file with rows of data")
    return names, rows
