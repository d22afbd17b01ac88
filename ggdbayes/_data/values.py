"""A numeric column of new rows, read as it was in training. Files and frames both end here.

Each cell is read on its own. Where only other rows can settle its meaning, a warning says so.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError, warn
from ggdbayes._base.text import clean, text_key
from ggdbayes._data import dates
from ggdbayes._data.cells import BOOLEANS, is_blank, number, proven_marks, quote
from ggdbayes._data.schema import Schema

# A spreadsheet's serial numbers for 1927 to 2119. A year, or a count of days since 1970 for any
# date before 1997, lies below them.
USUAL_DAYS = (10_000, 80_000)
POSSIBLE_DAYS = (-693_593, 2_958_466)  # The years 1 to 9999.
_MARKS = {".": "point", ",": "comma"}


@dataclass(frozen=True)
class NewColumn:
    """One of a model's numeric columns, in new rows.

    `where` turns the index of a value into a place that the user can find. `given` is a decimal
    mark that the user or the format states, and `proven` one that the rest of the file shows.
    """

    schema: Schema
    name: str
    where: Callable[[int], str]
    given: str | None = None
    proven: str | None = None

    def read(self, cells: Sequence[object]) -> Array:
        """The values of some cells, which are text, numbers or dates."""
        markers = set(map(text_key, self.schema.reading.missing))
        values = np.full(len(cells), np.nan)
        numbers: dict[int, str] = {}
        days: dict[int, str] = {}
        for i, cell in enumerate(cells):
            if isinstance(cell, Real | Decimal):
                values[i] = float(cell)
            elif not is_blank(text := clean(str(cell))) and text_key(text) not in markers:
                (days if dates.is_date(text) else numbers)[i] = text
        values[list(numbers)] = self._numbers(numbers)
        values = self.settle(values)
        if days:
            values[list(days)] = self._dates(days)
        return values

    def settle(self, values: Array) -> Array:
        """Numbers as the model takes them. Among dates, 20210304 is one and 44259 counts days."""
        if self.name not in self.schema.reading.dates:
            return values
        values = values.copy()
        unusual = (values < USUAL_DAYS[0]) | (values > USUAL_DAYS[1])
        compact = np.flatnonzero((values < POSSIBLE_DAYS[0]) | (values >= POSSIBLE_DAYS[1]))
        texts = [f"{value:.15g}" for value in values[compact]]
        values[compact] = dates.parse([t if len(t) == 8 else "" for t in texts], "%Y%m%d")
        for i, text in zip(compact.tolist(), texts, strict=True):
            if np.isnan(values[i]):
                raise self._stray(i, text, "a date")
        unusual[compact] = False
        for i in np.flatnonzero(unusual)[:1].tolist():
            warn(
                f"{self.where(i)} holds {values[i]:g} where a date is expected, which is taken as "
                f"days since {dates.DAY_ZERO}; write dates as YYYY-MM-DD"
            )
        return values

    def check_takes_dates(self) -> None:
        """Warn of dates in a column that is known to have held none."""
        if self.name not in self.schema.reading.dates and self.schema.rules > 1:
            warn(
                f"column {quote(self.name)} held plain numbers in training, and its dates are "
                f"taken as days since {dates.DAY_ZERO}; give numbers if that is not what it held"
            )

    def _stray(self, i: int, text: str, kind: str) -> InputError:
        return InputError(
            f"{self.where(i)} holds {quote(text)} where {kind} is expected; correct it, or mark it "
            "as missing"
        )

    def _numbers(self, texts: dict[int, str]) -> list[float]:
        values, mark = [], None
        for i, text in texts.items():
            options = {m: v for m in self.given or _MARKS if (v := number(text, m)) is not None}
            if len(set(options.values())) > 1:
                mark = mark or self._shown_mark(list(texts.values()))
                values.append(options[self._mark_for(i, text, mark)])
            elif options:
                values.append(next(iter(options.values())))
            elif text.casefold() in BOOLEANS:
                values.append(BOOLEANS[text.casefold()])
            else:
                raise self._stray(i, text, "a number")
        return values

    def _shown_mark(self, texts: list[str]) -> str:
        """The decimal mark that the column shows, or else the file; "none" if neither does."""
        marks = proven_marks(texts)
        return marks.pop() if len(marks) == 1 else "none" if marks else self.proven or "none"

    def _mark_for(self, i: int, text: str, shown: str) -> str:
        """The decimal mark of a cell such as 1,234, which is a number under either."""
        reading = self.schema.reading
        trained = reading.decimal_of(self.name)
        # Under rules 1 only a mark that the user gave was saved, and it held for every column.
        grouped = self.name in reading.marks or (self.schema.rules == 1 and reading.decimal)
        if shown in _MARKS and shown != trained:
            warn(
                f"column {quote(self.name)} had a decimal {_MARKS[trained]} in training, but is "
                f"read with a decimal {_MARKS[shown]} because other cells show one; give --decimal "
                "to say which it has"
            )
            return shown
        if trained in text or grouped or shown == trained:
            return trained
        raise InputError(
            f"{quote(text)} at {self.where(i)} could have a decimal mark or a thousands separator; "
            "give --decimal point or --decimal comma, or in a data frame give numbers"
        )

    def _dates(self, texts: dict[int, str]) -> Array:
        self.check_takes_dates()
        reading, places = self.schema.reading, list(texts)
        trained = reading.dates.get(self.name)
        options = dates.readings(list(texts.values()), reading.first_year)
        if trained not in options and len(options) > 1:
            i = places[int(np.argmax(options["day"] != options["month"]))]
            raise InputError(
                f"the date {quote(texts[i])} at {self.where(i)} could have the day or the month "
                "first; write dates as YYYY-MM-DD"
            )
        order = trained if trained in options else next(iter(options))
        for at in np.flatnonzero(np.isnan(options[order]))[:1]:
            raise self._stray(places[at], texts[places[at]], "a date")
        if order not in (trained, None) and self.schema.rules > 1:
            warn(
                f"column {quote(self.name)} is read with the {order} first because some of its "
                "dates show that order, though those in training did not; write dates as YYYY-MM-DD"
            )
        return options[order]
