"""Signs that several rows come from one subject, where the groups do not say so."""

import re
from collections.abc import Iterator

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.text import preview
from ggdbayes._data.design import Design
from ggdbayes._data.table import Table

LEAST_SUBJECTS = 5  # A column with fewer values is a category, such as "patient" or "control".
LARGEST_SHARE = 1 / 3  # A value on more of the rows is a count's zero, or a category's usual level.

_SUBJECT = (
    "patient|subject|subj|participant|donor|individual|person|volunteer|respondent|animal|mouse|"
    "rat|family|household|customer|user|speaker"
)
_SUFFIX = "id|identifier|code|name|number|num|no|nr"
_IDENTIFIER = re.compile(
    rf"({_SUBJECT})s?|(.* )?({_SUBJECT}|sample|specimen|case|record) ?({_SUFFIX})"
    r"|(.* )?(id|identifier|uuid|mrn)|id \D*|pid|ptid|usubjid|eid"
)
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


def repeated_subject_notes(design: Design) -> list[str]:
    """A warning that names `groups`, if a column looks like a subject's identifier and repeats."""
    groups = np.arange(len(design)) if design.groups is None else design.groups
    left_out = design.table.schema.reading.repeated
    kept = [name for name, ids in _named_as_identifiers(design.table) if _repeats(ids, groups)]
    if not (names := list(dict.fromkeys([*left_out, *kept]))):
        return []
    looks = "looks like an identifier" if len(names) == 1 else "look like identifiers"
    units = "rows" if design.groups is None else "groups"
    return [
        f"{preview(names)} {looks} with repeated values. If some {units} come from one subject, "
        f"they are not independent, so bounds may fail and estimates are too sure: give "
        f"groups={names[0]!r} (--groups on the command line)."
    ]


def _named_as_identifiers(table: Table) -> Iterator[tuple[str, Array]]:
    """Each column of text or whole numbers that has such a name, with NaN where missing."""
    if table.is_sparse or not table.schema.named:
        return
    places = {name: j for j, name in enumerate(table.schema.numeric_names)}
    for name in table.schema.names:
        if not _IDENTIFIER.fullmatch(_WORD_BREAK.sub(" ", name).strip().casefold()):
            continue
        if name in table.texts:
            codes = table.texts[name].codes
            yield name, np.where(codes >= 0, codes, np.nan)
        else:
            values = table.numbers[:, places[name]]
            if not (values % 1 > 0).any():
                yield name, values


def _repeats(ids: Array, groups: Array) -> bool:
    """Whether an identifier's values recur in other groups, as a subject's would."""
    values = np.unique(np.column_stack([ids, groups])[~np.isnan(ids)], axis=0)[:, 0]
    counts = np.unique(values, return_counts=True)[1]
    return len(counts) >= LEAST_SUBJECTS and bool(1 < counts.max() <= LARGEST_SHARE * len(values))
