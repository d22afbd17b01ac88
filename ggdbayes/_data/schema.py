"""What a model knows of its columns: their names, kinds and levels, and how they were read."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ggdbayes._base.text import text_key
from ggdbayes._data.inputs import default_names
from ggdbayes._data.reading import Reading

RULES = 2
"""The rules by which text becomes levels. Under rules 1, those of certificate format 1, no level
is declared, levels match in any letter case and, in a file, with or without a full stop, and
which columns held dates is not known."""


def _without_stop(text: str) -> str:
    return text_key(text).removesuffix(".")


def _without_zeros(text: str) -> str:
    """A code such as 007 as a spreadsheet saves it again, or as a column of floats holds it."""
    key = text_key(text)
    digits = key.removesuffix(".0")
    return digits.lstrip("0") or "0" if digits.isdecimal() else key


@dataclass(frozen=True, eq=False)
class Schema:
    """Columns hold numbers, unless they have `levels`. Dates are numbers that `reading` lists.

    Attributes
    ----------
    width, given_names
        The number of columns, and their names unless they were those of a matrix.
    named
        Whether the names mean something, so that new rows must have them.
    levels
        The levels of each text column.
    declared
        The text columns whose levels the user or the file's format listed.
    open_ended
        The text columns in which new rows are expected to hold new levels.
    """

    width: int
    given_names: tuple[str, ...] | None = None
    named: bool = False
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    declared: frozenset[str] = frozenset()
    open_ended: frozenset[str] = frozenset()
    reading: Reading = field(default_factory=Reading)
    rules: int = RULES

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The columns' names, or else x0, x1 and so on."""
        return self.given_names or default_names(self.width)

    @property
    def numeric_names(self) -> list[str]:
        """The names of the columns that are not text."""
        return [name for name in self.names if name not in self.levels]

    def level_codes(self, column: str, texts: Sequence[str], *, of_file: bool = False) -> list[int]:
        """Each text's place among a column's levels, or −1. No text's place depends on another.

        The exact spelling comes first, and then each looser one that suits a single level.
        """
        forms: tuple[Callable[[str], str], ...] = (str, text_key, _without_stop, _without_zeros)
        if self.rules == 1:
            forms = (text_key, _without_stop) if of_file else (text_key,)
        codes = [-1] * len(texts)
        for form in forms:
            places = defaultdict(list)
            for place, level in enumerate(self.levels[column]):
                places[form(level)].append(place)
            for i, text in enumerate(texts):
                if codes[i] < 0 and len(found := places.get(form(text), [])) == 1:
                    codes[i] = found[0]
            if -1 not in codes:
                break
        return codes
