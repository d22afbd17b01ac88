"""Dates, as numbers of days. No reading depends on the day on which it is made."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ggdbayes._base.arrays import Array

if TYPE_CHECKING:
    import pandas as pd

# Spreadsheets count from here, so a column saved as their serial numbers reads the same.
DAY_ZERO = np.datetime64("1899-12-30")
ORDERS = ("day", "month")  # What comes first in a date such as 04/03/2021.

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"(?:(?P<iso>\d{4}([-/.])\d\d?\2\d\d?)|(?P<either>\d\d?([-/.])\d\d?\4\d{4}|\d\d?/\d\d?/\d\d)"
    rf"|(?P<worded>\d\d?[ -]{_MONTH}[ -]\d\d(?:\d\d)?)|{_MONTH} \d\d?,? \d{{4}})"
    r"(?:[ T]\d\d?:\d\d[\d:.]*(?: ?[ap]m| ?z| ?[-+][\d:]+)?)?",
    re.IGNORECASE,
)
_SHORT_YEAR = re.compile(r"(?<=[ /-])\d\d$")


def is_date(text: str) -> bool:
    """Whether a cleaned cell has the shape of a date, with or without a time."""
    return bool(_DATE.fullmatch(text))


def has_short_year(text: str) -> bool:
    """Whether a cleaned cell is a date whose year has two digits."""
    match = _DATE.fullmatch(text)
    return bool(match and _SHORT_YEAR.search(match["either"] or match["worded"] or ""))


def days_of(stamps: "pd.Series") -> Array:
    """A column of pandas timestamps as days, with NaN for those that are missing."""
    if stamps.dt.tz is not None:
        stamps = stamps.dt.tz_convert(None)
    instants = stamps.to_numpy().astype("datetime64[ms]")
    return np.asarray((instants - DAY_ZERO) / np.timedelta64(1, "D"))


def in_century(days: "pd.Series", first_year: int) -> Array:
    """Dates whose years had two digits, moved into the hundred years from `first_year`."""
    import pandas as pd

    stamps = DAY_ZERO + pd.to_timedelta(days, unit="D").dt.round("ms")
    century, years = pd.DateOffset(years=100), stamps.dt.year - first_year
    return days_of(stamps.mask(years < 0, stamps + century).mask(years > 99, stamps - century))


def parse(texts: Sequence[str], layout: str) -> Array:
    """The days that texts in one of pandas' formats stand for, with NaN where one does not fit."""
    import pandas as pd

    column = pd.Series(texts, dtype=object)
    return days_of(pd.to_datetime(column, errors="coerce", utc=True, format=layout))


def readings(texts: Sequence[str], first_year: int) -> dict[str | None, Array]:
    """The days that texts stand for, under each order of day and month that suits them best.

    The one key is None if the order makes no difference. NaN marks a date that does not exist.
    """
    days = parse(texts, "ISO8601")
    rest = np.flatnonzero(np.isnan(days)).tolist()
    options: dict[str | None, Array] = {}
    for order in ORDERS:
        options[order] = days.copy()
        options[order][rest] = parse([_in_full(texts[i], order, first_year) for i in rest], "mixed")
    if np.array_equal(options["day"], options["month"], equal_nan=True):
        return {None: options["day"]}
    best = min(options, key=lambda order: np.isnan(options[order]).sum())
    if any(np.isnan(option).any() for option in options.values()):
        return {best: options[best]}
    return options


def _in_full(text: str, order: str, first_year: int) -> str:
    """A date with its month and century spelled out, since pandas would guess at both."""
    match = _DATE.fullmatch(text)
    if match is None or not (date := match["either"] or match["worded"]):
        return text
    time = text[len(date) :]
    date = _SHORT_YEAR.sub(lambda year: str(first_year + (int(year[0]) - first_year) % 100), date)
    if match["worded"]:
        return date + time
    first, second, year = re.split(r"[-/.]", date)
    day, month = (first, int(second)) if order == "day" else (second, int(first))
    if not 1 <= month <= 12:
        return ""
    name = "JanFebMarAprMayJunJulAugSepOctNovDec"[3 * month - 3 : 3 * month]
    return f"{name} {day}, {year}{time}"
