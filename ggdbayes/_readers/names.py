"""Column names: what they suggest, and how the user's choices are looked up."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence

from ggdbayes._base.errors import InputError
from ggdbayes._base.text import text_key
from ggdbayes._data.cells import quote
from ggdbayes._data.identifiers import words

_LABEL = re.compile(r"y|(.* )?(class|classes|label|labels|target|outcome|diagnosis|response)")
_ROW_INDEX = re.compile(r"unnamed 0( \d+)?|row ?(names?|number|no)?|index( level \d+)?|idx|x|v1|")
_ANNOTATION = re.compile(
    r"((gene|probe|probeset|set|feature|transcript|protein|marker|entrez|ensembl|description"
    r"|accession|symbol|name|title|id|ref|number)s?( |$))+"
)
_POSITIONAL = re.compile(r"column([1-9][0-9]{0,8})")
_POSITION = re.compile(r"[-+]?[0-9]{1,9}")


def suggests_label(name: str) -> bool:
    """Whether a name is one that people give to the column of classes."""
    return bool(_LABEL.fullmatch(words(name)))


def names_label(name: str) -> bool:
    """Whether a name says outright that its column holds the classes, with no word before it."""
    return suggests_label(name) and " " not in words(name)


def suggests_annotation(name: str) -> bool:
    """Whether a name is one that people give to a column of genes' names or descriptions."""
    return bool(_ANNOTATION.fullmatch(words(name)))


def suggests_row_index(name: str) -> bool:
    """Whether a name is one that programs give to their own count of the rows."""
    return bool(_ROW_INDEX.fullmatch(words(name)))


def positional_name(index: int) -> str:
    """The name of a column that has none. It records the position, for use on new rows."""
    return f"column{index + 1}"


def named_index(name: str) -> int | None:
    """The inverse of `positional_name`, or None for any other name."""
    match = _POSITIONAL.fullmatch(name)
    return int(match[1]) - 1 if match else None


def repeat_name(name: str, use: int) -> str:
    """The name of a later column that repeats another's, as in "TP53 (2)"."""
    return f"{name} ({use})"


def unique_names(names: Sequence[str], notes: list[str]) -> list[str]:
    """Names with the empty ones filled in and repeats numbered."""
    result = [name or positional_name(j) for j, name in enumerate(names)]
    taken = set(result)
    uses: dict[str, int] = {}
    for j, name in enumerate(result):
        uses[name] = uses.get(name, 0) + 1
        if uses[name] > 1:
            while repeat_name(name, uses[name]) in taken:
                uses[name] += 1
            result[j] = repeat_name(name, uses[name])
    repeated = [name for name, count in uses.items() if count > 1]
    if repeated:
        notes.append(f"Numbered the later columns that repeat a name: {quote(*repeated)}.")
    return result


def _loosely(name: str) -> str:
    """A name as it is compared. Programs that dislike spaces write "_" or "." for them."""
    return text_key(name).replace("_", " ").replace(".", " ")


class Lookup:
    """Finds columns, or sheets, by name or position."""

    def __init__(self, names: Sequence[str], noun: str = "column", last: int | None = None) -> None:
        self.names, self.noun = names, noun
        self.count = len(names) if last is None else last  # Any after `last` have no position.
        self.exact = {name: j for j, name in enumerate(names)}
        self.loose: dict[str, list[int]] = {}
        for j, name in enumerate(names):
            self.loose.setdefault(_loosely(name), []).append(j)

    def by_name(self, name: str) -> int | None:
        """The index of a name. Case and spaces count only if they tell two names apart."""
        if name in self.exact:
            return self.exact[name]
        found = self.loose.get(_loosely(name), [])
        if len(found) > 1:
            rivals = quote(*(self.names[j] for j in found))
            raise InputError(f"{quote(name)} could be any of {rivals}; spell it as one of them")
        return found[0] if found else None

    def one(self, choice: str | int, flag: str) -> int:
        """The index of a name or else a 1-based position, where -1 is the last."""
        if isinstance(choice, str):
            index = self.by_name(choice)
            if index is not None:
                return index
            if not _POSITION.fullmatch(choice.strip()):
                close = difflib.get_close_matches(_loosely(choice), self.loose, 3, cutoff=0.75)
                hint = [self.names[self.loose[name][0]] for name in close]
                raise InputError(
                    f"{flag} {quote(choice)} names no {self.noun}; "
                    + (f"did you mean {quote(*hint)}?" if hint else f"it has {quote(*self.names)}")
                )
        position, count = int(choice), self.count
        if not 1 <= abs(position) <= count:
            raise InputError(
                f"{flag} {position} is no {self.noun}'s position; "
                f"count from 1 to {count}, or back from -1 for the last"
            )
        return position - 1 if position > 0 else count + position

    def split(self, choices: Iterable[str | int]) -> Iterator[str | int]:
        """Each choice on its own. Commas separate choices, unless they are in a name."""
        for choice in choices:
            if isinstance(choice, str) and self.by_name(choice) is None:
                yield from (part for part in choice.split(",") if part.strip())
            else:
                yield choice

    def several(self, choices: Iterable[str | int], flag: str) -> set[int]:
        """The indices of several choices."""
        return {self.one(choice, flag) for choice in self.split(choices)}
