"""Users' features before encoding: numbers, text and missing values."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ggdbayes._base.arrays import Array, Matrix
from ggdbayes._base.errors import InputError, warn
from ggdbayes._base.text import preview, spelling, text_key
from ggdbayes._data import dates
from ggdbayes._data.cells import MISSING, quote
from ggdbayes._data.counts import log_cpm, undo_logs
from ggdbayes._data.frames import as_pandas, column_names, find_columns, is_frame, select_columns
from ggdbayes._data.inputs import check_matrix
from ggdbayes._data.matrices import dense
from ggdbayes._data.reading import Reading
from ggdbayes._data.schema import Schema
from ggdbayes._data.values import NewColumn

if TYPE_CHECKING:
    import pandas as pd

# A column with this many rare levels, or this many in all, would show new ones in a new sample,
# so its list of levels cannot be taken as known in advance. Rare levels also add up over columns.
RARE_COUNT, OPEN_RARE_LEVELS, OPEN_LEVELS, TABLE_RARE_LEVELS = 2, 5, 100, 10

_GENOTYPE = re.compile(r"([A-Z])(?=[a-z])(?i:\1)")


@dataclass(frozen=True, eq=False)
class TextColumn:
    """Distinct levels in key order, and each row's index among them (−1 when missing).

    `merged` says whether some level was written in more than one letter case.
    """

    levels: tuple[str, ...]
    codes: Array
    merged: bool = False

    @property
    def counts(self) -> Array:
        """How many rows hold each level."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.levels))


@dataclass(frozen=True, eq=False)
class Table:
    """Checked features. `numbers` holds the columns that are not in `texts`, NaN when missing."""

    schema: Schema
    numbers: Matrix
    texts: dict[str, TextColumn]

    def __len__(self) -> int:
        return int(self.numbers.shape[0])

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.numbers))

    @property
    def has_missing_numbers(self) -> bool:
        return not self.is_sparse and bool(np.isnan(self.numbers).any())

    def take(self, rows: Array) -> "Table":
        """Some of the rows, under the same schema."""
        texts = {name: replace(text, codes=text.codes[rows]) for name, text in self.texts.items()}
        return Table(self.schema, self.numbers[rows], texts)

    def looks_open_ended(self, columns: Collection[str]) -> list[str]:
        """Those text columns that look like names or places, rather than a fixed list of levels."""
        counts = {name: text.counts for name, text in self.texts.items() if name in columns}
        rare = {name: np.count_nonzero((c > 0) & (c <= RARE_COUNT)) for name, c in counts.items()}
        enough = 1 if sum(rare.values()) >= TABLE_RARE_LEVELS else OPEN_RARE_LEVELS
        return [
            name
            for name, count in counts.items()
            if rare[name] >= enough or np.count_nonzero(count) > OPEN_LEVELS
        ]

    def described(self) -> "Table":
        """The table, with its own levels and open-ended columns written into its schema."""
        open_ended = self.looks_open_ended(self.texts.keys() - self.schema.declared)
        levels = {name: text.levels for name, text in self.texts.items()}
        schema = replace(self.schema, levels=levels, open_ended=frozenset(open_ended))
        return replace(self, schema=schema)


def check_table(X: Any) -> Table:
    """Rows to fit, with the schema that they show. Only a frame may hold text and dates."""
    X = as_pandas(X)
    reading = Reading.of(X)
    if not is_frame(X):
        matrix = check_matrix(X, masked=True)
        given = tuple(reading.columns) if len(reading.columns) == matrix.shape[1] else None
        schema = Schema(matrix.shape[1], given, bool(given), reading=replace(reading, columns=[]))
        return Table(schema, matrix, {})
    import pandas as pd

    names = tuple(str(name) for name in X.columns)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"X has more than one column named {preview(repeated)}; rename them")
    schema = Schema(len(names), names, not isinstance(X.columns, pd.RangeIndex), reading=reading)
    if _is_sparse_frame(X):
        return Table(schema, check_matrix(X.sparse.to_coo()), {})

    texts, days, declared, guessed = {}, {}, set(), set(reading.guessed)
    for position, (name, dtype) in enumerate(zip(names, X.dtypes, strict=True)):
        if isinstance(dtype, pd.CategoricalDtype) and name not in guessed:
            declared.add(name)
            texts[name] = _text_column(X.iloc[:, position], listed=dtype.categories)
        elif dtype.kind == "M":
            days[name] = dates.days_of(_timestamps(X.iloc[:, position]))
        elif dtype.kind not in "biuf" and _is_text(name, column := X.iloc[:, position]):
            check_letter_case(name, column.dropna().unique(), 'use .astype("category")')
            texts[name] = _text_column(column)
    kept = set(names) - texts.keys()
    dated = {name: order for name, order in reading.dates.items() if name in kept}
    numbers = _numbers(X, names, texts, days)
    held = np.isin(numbers, reading.missing_numbers).sum(axis=0)
    unmarked = list(compress((name for name in names if name in kept), held))
    reading = replace(reading, dates=dict.fromkeys(days) | dated, guessed=[], unmarked=unmarked)
    schema = replace(schema, declared=frozenset(declared), reading=reading)
    return Table(schema, numbers, texts).described()


def conform(X: Any, schema: Schema) -> Table:
    """New rows, read as `schema` says: by name if both sides have names, else by position."""
    if isinstance(X, Table):
        return X
    X = as_pandas(X)
    table, theirs, ours = _conform(X, schema), Reading.of(X), schema.reading
    if theirs.counts and not ours.counts and (ours.options or ours.delimiter):
        warn("X holds log counts per million, and the training rows did not; leave log_cpm out")
    return _with_log_counts(X, table, theirs) if ours.counts not in ([], theirs.counts) else table


def _with_log_counts(X: Any, table: Table, theirs: Reading) -> Table:
    """The table with its counts as in training: logs per million of the same columns' total."""
    schema, names = table.schema, table.schema.reading.counts
    place = {name: j for j, name in enumerate(schema.numeric_names)}
    if place.keys() >= set(names):
        counts = table.numbers[:, [place[name] for name in names]]
    else:  # The model was fitted to some of the genes, after their logs were taken.
        present = set(map(text_key, column_names(X) or theirs.columns))
        if absent := [name for name in names if text_key(name) not in present]:
            raise InputError(
                f"the model takes counts per million of a row's total over {len(names):,} columns, "
                f"and X lacks {preview(absent)}; give the raw counts of all of them"
            )
        counts = _conform(X, Schema(len(names), tuple(names), True, reading=schema.reading)).numbers
    if theirs.counts:  # Logs under another total, whose ratios are still those of the counts.
        if not set(map(text_key, theirs.counts)) >= set(map(text_key, names)):
            raise InputError("only some of the model's counts are logs in X; leave log_cpm out")
        counts = undo_logs(counts)
    logs, used = log_cpm(counts, names), {name: j for j, name in enumerate(names) if name in place}
    if len(used) == len(place):
        return replace(table, numbers=logs[:, [used[name] for name in place]])
    numbers = np.array(dense(table.numbers))
    numbers[:, [place[name] for name in used]] = dense(logs[:, list(used.values())])
    return replace(table, numbers=numbers)


def _conform(X: Any, schema: Schema) -> Table:
    theirs, ours = Reading.of(X), schema.reading
    if {theirs.first_index, ours.first_index} == {0, 1} and "first_index" not in theirs.options:
        warn(
            f"X was read with LIBSVM indices from {theirs.first_index}, and the training file from "
            f"{ours.first_index}, which shifts every column; give read_data the first_index"
        )
    if not is_frame(X):
        if schema.levels:
            raise InputError("the model has text columns; give X as a data frame")
        if theirs.columns and schema.named and tuple(theirs.columns) != schema.names:
            X = X[:, find_columns(theirs.columns, schema.names)]
        matrix = check_matrix(X, columns=schema.width, masked=True)
        if sparse.issparse(matrix) or not (schema.reading.dates or schema.reading.missing):
            return Table(schema, matrix, {})
        import pandas as pd

        X = pd.DataFrame(matrix, columns=schema.names)

    if schema.named or set(map(str, X.columns)) == set(schema.names):
        X = select_columns(X, schema.names)
    elif X.shape[1] != schema.width:
        raise InputError(
            f"X has {X.shape[1]} columns but the model has {schema.width} unnamed ones; give just "
            "those, in their order"
        )
    if _is_sparse_frame(X) and not schema.levels:
        return Table(schema, check_matrix(X.sparse.to_coo()), {})
    texts, read = {}, {}
    for position, (name, dtype) in enumerate(zip(schema.names, X.dtypes, strict=True)):
        if name in schema.levels:
            listed = schema.levels[name] if name in schema.declared else None
            column = X.iloc[:, position]
            if schema.rules == 1 and theirs.decimal and dtype == "category":
                column = _as_version_1(column, schema, name)
            texts[name] = _text_column(column, listed=listed)
        elif name in theirs.short_years and theirs.first_year != ours.first_year:
            read[name] = dates.in_century(X.iloc[:, position], ours.first_year)
        elif dtype.kind not in "biuf" or (name in ours.dates and name not in theirs.dates):
            read[name] = _new_numbers(X.iloc[:, position], schema, name)
    numbers = _numbers(X, schema.names, texts, read)
    if theirs.delimiter and not theirs.decimal:
        _warn_of_guessed_points(numbers, schema)
    # Rules 1 know no unmarked columns, so rows that a reader has marked are left as they are.
    if ours.missing_numbers and (schema.rules > 1 or not theirs.missing):
        marked = ~np.isin(schema.numeric_names, ours.unmarked)
        numbers = np.where(np.isin(numbers, ours.missing_numbers) & marked, np.nan, numbers)
    return Table(schema, numbers, texts)


def _as_version_1(column: "pd.Series", schema: Schema, name: str) -> "pd.Series":
    """A file's declared levels as rules 1 read them: NA as missing, and "a." as "a"."""
    texts = list(map(str, column.cat.categories))
    codes = schema.level_codes(name, texts, of_file=True)
    levels = [
        schema.levels[name][code] if code >= 0 else None if text_key(text) in MISSING else text
        for text, code in zip(texts, codes, strict=True)
    ]
    return column.astype(object).map(dict(zip(column.cat.categories, levels, strict=True)))


def _warn_of_guessed_points(numbers: Array, schema: Schema) -> None:
    """For a file that showed no decimal mark, so that its 8.654 was read as a fraction."""
    commas = [schema.reading.decimal_of(name) == "," for name in schema.numeric_names]
    if any(commas) and (numbers[:, commas] % 1 > 0).any():
        warn(
            "X was read with a decimal point, which nothing in its file proved, and the training "
            "file with a decimal comma; give read_data the decimal"
        )


def check_letter_case(name: str, values: Collection[object], cure: str) -> None:
    """Refuse text such as AA and Aa, which means different things but would become one level."""
    groups = defaultdict(set)
    for value in values:
        groups[text_key(value)].add(spelling(str(value)))
    for group in groups.values():
        if len(group) > 1 and any(map(_GENOTYPE.fullmatch, group)):
            raise InputError(
                f"column {quote(name)} holds {quote(*sorted(group))}, which differ only in letter "
                f"case, and text ignores case; {cure}"
            )


def _is_sparse_frame(X: "pd.DataFrame") -> bool:
    import pandas as pd

    if 0 in X.shape:
        raise InputError(f"X has shape {X.shape}; give at least one row and one feature")
    return all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in X.dtypes)


def _timestamps(column: "pd.Series") -> "pd.Series":
    """Dates of any pandas or Arrow type as NumPy's."""
    import pandas as pd

    return column if isinstance(column.dtype, np.dtype) else pd.to_datetime(column.astype(object))


def _numbers(
    X: "pd.DataFrame", names: Sequence[str], texts: Collection[str], read: dict[str, Array]
) -> Array:
    """The columns that are not text. Those in `read` have their values there."""
    plain = [name not in texts and name not in read for name in names]
    numeric = X if all(plain) else X.iloc[:, plain]
    if any(dtype.kind == "O" for dtype in numeric.dtypes):
        numeric = numeric.astype(object).where(numeric.notna(), np.nan)
    numbers = numeric.to_numpy(dtype=np.float64, na_value=np.nan)
    kept = [name for name in names if name not in texts]
    if read:
        given, numbers = numbers, np.empty((len(X), len(kept)), order="F")
        is_read = np.array([name in read for name in kept])
        numbers[:, ~is_read], numbers[:, is_read] = given, np.transpose(list(read.values()))
    if np.isinf(numbers).any():
        row, column = np.argwhere(np.isinf(numbers))[0]
        raise InputError(
            f"X holds infinity at row {row}, column {kept[column]!r}; "
            "drop the row or give a finite value"
        )
    return np.asarray(numbers)


def _check_real(name: str, column: "pd.Series") -> None:
    if column.dtype.kind in "mc":
        raise InputError(
            f"column {name!r} holds {column.dtype} values; turn it into real numbers or drop it"
        )


def _new_numbers(column: "pd.Series", schema: Schema, name: str) -> Array:
    _check_real(name, column)
    codes, cells = column.factorize()
    reader = NewColumn(schema, name, lambda i: f"row {np.argmax(codes == i)}, column {name!r}")
    if column.dtype.kind == "M":
        reader.check_takes_dates()
        return dates.days_of(_timestamps(column))
    return np.append(reader.read(cells.tolist()), np.nan)[codes]


def _is_text(name: str, column: "pd.Series") -> bool:
    """Whether a column without a numeric type is text. Numbers with a stray word are an error."""
    import pandas as pd

    _check_real(name, column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    present = column.notna().to_numpy()
    words = present & pd.to_numeric(column.astype(object), errors="coerce").isna().to_numpy()
    if 0 < words.sum() < present.sum() / 2:
        row = int(words.argmax())
        raise InputError(
            f"column {name!r} holds numbers, but row {row} has {column.iloc[row]!r}; correct it, "
            'or mark the column with .astype("category")'
        )
    return bool(words.any())


def _text_column(column: "pd.Series", *, listed: Collection[object] | None = None) -> TextColumn:
    """Text merges spellings that differ in case. Declared levels are `listed`, and stay apart."""
    codes, values = column.factorize()
    spellings = [spelling(str(value)) for value in values]
    identity = text_key if listed is None else str
    every = spellings + [spelling(str(level)) for level in (() if listed is None else listed)]
    shown = {identity(text): text for text in sorted(every, reverse=True) if text}
    levels = sorted(shown.values(), key=lambda text: (text_key(text), text))
    position = {identity(text): index for index, text in enumerate(levels)}
    recode = np.array([position.get(identity(text), -1) for text in spellings] + [-1])
    return TextColumn(tuple(levels), recode[codes], len(shown) < len(set(every) - {""}))
