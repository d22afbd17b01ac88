"""What the text of one cell means."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from ggdbayes._base.text import preview

Item = TypeVar("Item")

MISSING = frozenset(
    {"", "?", "na", "n/a", "n.a.", "nan", "-nan", "<na>", "null", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
    # As the GDC, the TCGA and cBioPortal write them.
    | {"'--", "[not available]", "[not applicable]", "[not evaluated]", "[unknown]"}
    | {"[discrepancy]", "[not reported]", "[pending]"}
)
# Among words these can be categories, as "-" is beside "+".
MISSING_AMONG_NUMBERS = frozenset({".", "-", "--", "–", "—", "missing"})
BLANKS = MISSING | MISSING_AMONG_NUMBERS
# These are missing where a number or a label is needed, and are otherwise a category of their own.
UNKNOWN = frozenset(
    {"unknown", "unk", "not reported", "not available", "not applicable", "not recorded"}
    | {"not known", "nat", "#nv", "#n/d", "k.a.", "unbekannt", "inconnu", "desconocido"}
)
BOOLEANS = {"false": 0.0, "true": 1.0}
LARGEST_WHOLE = 2**53  # From here on, float64 does not hold every integer.
LONGEST_QUOTE = 40  # Characters of a user's text that a message repeats.
# A number with a unit or a detection limit, such as "12 mg" or "<0.05".
QUANTITY = re.compile(r"[<>≤≥~]?=? ?[-+]?[0-9][0-9.,]* ?(?P<unit>[^\W\d_]{1,8}(/\w+)?|°[CF]?)?")


_CURRENCY = "[$€£¥₹]"
_DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])?(?:{_CURRENCY} ?(?P<inner>-)?)?"
    r"(?P<digits>[0-9.,](?:[0-9.,'’ ]*[0-9.])?)(?P<exponent>[eE][-+]?[0-9]+)?"
    rf"(?: ?(?:(?P<percent>%)|{_CURRENCY}))?(?P<trailing>-)?(?(open)\))"
)
_DIGITS = {
    mark: re.compile(
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}(?P<group>[{other}'’ ])[0-9]{{3}}"
        rf"(?:(?P=group)[0-9]{{3}})*)(?:[{mark}](?P<fraction>[0-9]*))?"
    )
    for mark, other in (".,", ",.")
}
_ONES = str.maketrans("23456789", "11111111")
_INFINITY = re.compile(r"[-+]?inf(?:inity)?", re.IGNORECASE)


def number(text: str, mark: str) -> float | None:
    """The value of a cleaned cell under a decimal mark, or None if it is not a number.

    Thousands separators, currency signs, percentages and accountants' negatives are understood.
    """
    text = text.replace("−", "-").replace("–", "-")
    dressed = _DRESSED.fullmatch(text)
    if dressed is None:
        return float(text) if text.isascii() and _INFINITY.fullmatch(text) else None
    digits = _DIGITS[mark].fullmatch(dressed["digits"])
    signs = [sign for sign in dressed.group("open", "sign", "inner", "trailing") if sign]
    if digits is None or not (digits["whole"] or digits["fraction"]) or len(signs) > 1:
        return None
    whole = digits["whole"].replace(digits["group"] or " ", "")
    fraction = digits["fraction"] or ""
    if dressed["percent"]:  # Moving the point is exact, and dividing by 100 is not.
        whole, fraction = whole[:-2], whole[-2:].zfill(2) + fraction
    value = float(f"0{whole}.{fraction}{dressed['exponent'] or ''}")
    return -value if signs and signs != ["+"] else value


def any_number(text: str) -> float | None:
    """The value of a cleaned cell under whichever decimal mark fits, the point first."""
    value = number(text, ".")
    return number(text, ",") if value is None else value


def is_blank(text: str) -> bool:
    """Whether a cleaned cell would count as missing in a column of numbers."""
    return text.casefold() in BLANKS


def is_word(text: str) -> bool:
    """Whether a cleaned cell is neither a number nor missing."""
    return not is_blank(text) and any_number(text) is None


def proven_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks without which some cell is no number: 1,5 proves one, 1,500 neither."""
    marks = set()
    for text in {text.translate(_ONES) for text in texts}:  # Few shapes among many numbers.
        point, comma = number(text, "."), number(text, ",")
        if (point is None) != (comma is None):
            marks.add("," if point is None else ".")
    return marks


def read_numbers(
    texts: Sequence[str], given: str | None, settle: Callable[[int], str]
) -> list[float | None]:
    """The values of some cleaned cells, with None for those that are not numbers.

    Unless a decimal mark is `given`, `settle` gives it for the index of a cell such as 1,234, which
    is a number under either.
    """
    if given:
        return [number(text, given) for text in texts]
    values: list[float | None] = []
    for i, text in enumerate(texts):
        point = number(text, ".")
        comma = number(text, ",") if "," in text or "." in text else point
        if point is not None and comma is not None and point != comma:
            values.append(point if settle(i) == "." else comma)
        else:
            values.append(comma if point is None else point)
    return values


def shown_mark(texts: Iterable[str], otherwise: str | None) -> str | None:
    """The one decimal mark that some cells prove; `otherwise` if they prove neither."""
    marks = proven_marks(texts)
    return marks.pop() if len(marks) == 1 else None if marks else otherwise


def from_number(value: float) -> str:
    """A stored number as the text of a cell, with no digit lost."""
    return "" if value != value else repr(value).removesuffix(".0")


def shorten(text: str) -> str:
    """A user's text, cut to a length that suits a message."""
    return text if len(text) <= LONGEST_QUOTE else text[: LONGEST_QUOTE - 3] + "..."


def quote(*texts: str) -> str:
    """The first few texts for a message: quoted, shortened, and with control characters escaped."""
    return preview([shorten(text) for text in texts])


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "1 row" and "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spread(items: Sequence[Item], most: int) -> Sequence[Item]:
    """At most `most` items, evenly spaced."""
    return items[:: max(1, -(-len(items) // max(1, most)))]
