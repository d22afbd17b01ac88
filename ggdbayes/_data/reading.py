"""How a file's cells were read. It rides on the features into the model that is fitted to them."""

import json
from dataclasses import dataclass, field
from typing import Any

from scipy import sparse

from ggdbayes._base.text import clean
from ggdbayes._data.cells import number

KEY = "ggdbayes_reading"
# Format 1 read two-digit years as lying within 50 years of the day, and was released in 2026.
VERSION_1_FIRST_YEAR = 1976  # Certificates of format 1 count from here, and no others do.
FIRST_YEAR = 1930  # Two-digit years run from here to 2029, as they do in spreadsheets.


@dataclass(frozen=True)
class Reading:
    """What the reader was told and what it found. Features that came from no file have defaults.

    Attributes
    ----------
    options
        The keywords that `read_data` was given, apart from `labels`.
    named
        Whether the columns' names came from the file.
    delimiter, decimal
        The file's delimiter and decimal mark, if it showed them.
    marks
        The decimal mark of each column that had thousands separators, or not the file's mark.
    dates
        The columns of dates, each with "day" or "month" for what came first, or None.
    short_years, first_year
        The columns in which every year had two digits, and the earliest year that those stand for.
    first_index
        The LIBSVM index of the first column.
    dropped
        The columns that the user left out.
    guessed
        The categorical columns whose levels were collected from the rows, and not declared.
    unmarked
        The columns in which a number given as `missing` was data, as 0 is for "false".
    repeated
        The identifier columns that were left out and whose values repeat, as a subject's would.
    counts
        The columns that held read counts, and that were turned into log counts per million of
        their total.
    columns
        The names of a sparse matrix's columns, which it cannot carry itself.
    """

    options: dict[str, Any] = field(default_factory=dict)
    named: bool = True
    delimiter: str | None = None
    decimal: str | None = None
    marks: dict[str, str] = field(default_factory=dict)
    dates: dict[str, str | None] = field(default_factory=dict)
    short_years: list[str] = field(default_factory=list)
    first_year: int = FIRST_YEAR
    first_index: int | None = None
    dropped: list[str] = field(default_factory=list)
    guessed: list[str] = field(default_factory=list)
    unmarked: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)
    counts: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)

    @property
    def missing(self) -> list[str]:
        """The user's own markers of a missing value."""
        return list(self.options.get("missing", ()))

    @property
    def missing_numbers(self) -> list[float]:
        """The values of those markers that are numbers."""
        values = (number(clean(marker), self.decimal or ".") for marker in self.missing)
        return [value for value in values if value is not None]

    def decimal_of(self, column: str) -> str:
        """The decimal mark that a column had."""
        return self.marks.get(column) or self.decimal or "."

    def attach_to(self, X: Any) -> None:
        """Mark a data frame or a sparse matrix. As JSON text, the mark survives `to_parquet`."""
        (vars(X) if sparse.issparse(X) else X.attrs)[KEY] = json.dumps(vars(self))

    @classmethod
    def of(cls, X: Any) -> "Reading":
        """The reading with which X was marked, or the defaults."""
        text = (vars(X) if sparse.issparse(X) else getattr(X, "attrs", {})).get(KEY)
        return cls() if text is None else cls(**json.loads(text))
