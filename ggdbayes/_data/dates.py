"""Columns of dates, as numbers of days."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ggdbayes._data.inputs import Array

# Spreadsheets count from here, so a column saved as their serial numbers reads the same.
DAY_ZERO = np.datetime64("1899-12-30")

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"(?:(?P<iso>\d{4}([-/.])\d\d?\2\d\d?)|(?P<either>\d\d?([-/.])\d\d?\4\d{4}|\d\d?/\d\d?/\d\d)"
    rf"|\d\d?[ -]{_MONTH}[ -]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}})"
    r"(?:[ T]\d\d?:\d\d[\d:.]*(?: ?[ap]m| ?z| ?[-+][\d:]+)?)?",
    re.IGNORECASE,
)


def is_date(text: str) -> bool:
    """Whether a cleaned cell has the shape of a date, with or without a time."""
    return bool(_DATE.fullmatch(text))


def _days(texts: Sequence[str], **options: object) -> Array:
    stamps = pd.to_datetime(pd.Series(texts, dtype=object), errors="coerce", utc=True, **options)
    instants = stamps.dt.tz_localize(None).to_numpy().astype("datetime64[ms]")
    return np.asarray((instants - DAY_ZERO) / np.timedelta64(1, "D"))


def readings(texts: Sequence[str]) -> list[Array]:
    """The days that texts stand for: one array, or two if day and month could be exchanged.

    NaN marks a date that does not exist, under the order that leaves the fewest such.
    """
    days = _days(texts, format="ISO8601")
    rest = np.flatnonzero(np.isnan(days)).tolist()
    options = []
    for day_first in (True, False):
        ordered = [_ordered(texts[i], day_first) for i in rest]
        option = days.copy()
        option[rest] = _days(ordered, format="mixed")
        options.append(option)
    gaps = [np.isnan(option).sum() for option in options]
    if gaps[0] == gaps[1] == 0 and not np.array_equal(options[0], options[1]):
        return options
    return [options[int(np.argmin(gaps))]]


def _ordered(text: str, day_first: bool) -> str:
    """A date with its month spelled out, since pandas exchanges day and month to make one fit."""
    match = _DATE.fullmatch(text)
    if match is None or not match["either"]:
        return text
    first, second, year = re.split(r"[-/.]", match["either"])
    day, month = (first, int(second)) if day_first else (second, int(first))
    if not 1 <= month <= 12:
        return ""
    name = "JanFebMarAprMayJunJulAugSepOctNovDec"[3 * month - 3 : 3 * month]
    return f"{name} {day}, {year}{text[match.end('either') :]}"
