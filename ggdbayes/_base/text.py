"""Users' text: how it is compared, and how it is shown."""

import re
import unicodedata
from collections.abc import Collection
from itertools import islice
from typing import Any

LONGEST_NAME = 40

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_CONTROLS = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0)], 0x20)
_INVISIBLE = dict.fromkeys([0xAD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF])
_PLAIN = _FULL_WIDTH | _CONTROLS | _INVISIBLE
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_WHOLE_WITH_POINT = re.compile(r"(-?[0-9]+)[.,]0{1,2}")


def clean(text: str) -> str:
    """Text without the differences that a reader cannot see, and without single quotes."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", _COLOUR_CODE.sub("", text).translate(_PLAIN))
    text = " ".join(text.split())
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] == "'" else text


def spelling(text: str) -> str:
    """A category or identifier as it is shown: cleaned, and with 3.0 written as 3."""
    text = clean(text)
    whole = _WHOLE_WITH_POINT.fullmatch(text)
    return whole[1] if whole else text


def text_key(text: object) -> str:
    """The form in which names and categories are compared."""
    return spelling(str(text)).casefold()


def printable(text: str) -> str:
    """Text that stays on one line and cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def plain(text: str) -> str:
    """`printable`, for text of several lines."""
    return "\n".join(map(printable, text.split("\n")))


def shortened(name: str) -> str:
    """A name cut to fit a column of a table or the axis of a plot."""
    return name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 1] + "…"


def preview(values: Collection[Any], most: int = 5) -> str:
    """The first few values, quoted, for a one-line message."""
    shown = [repr(v.item() if hasattr(v, "item") else v) for v in islice(values, most)]
    return ", ".join(shown) + (f" and {len(values) - most} more" if len(values) > most else "")
