"""Dense ARFF as a table.

SciPy's reader is not used, because it refuses string attributes and text that is not ASCII, and
its errors name no line.
"""

import re
from dataclasses import replace

from ggdbayes._base.errors import InputError
from ggdbayes._base.text import clean
from ggdbayes._data.cells import counted, quote
from ggdbayes._readers.options import Dialect
from ggdbayes._readers.records import SEPARATOR, Records, join, width
from ggdbayes._readers.table import Table, from_records

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{|(?:numeric|real|integer|string|date)\b)",
    re.IGNORECASE,
)
_VALUE = re.compile(rf"\s*+({_QUOTED}|[^,%]*+)\s*+(,|%|$)")


def _unquoted(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return re.sub(r"\\(.)", r"\1", text[1:-1])
    return text


def _record(text: str) -> str:
    if not any(mark in text for mark in "'\"%"):
        return text.replace("," if "," in text else "\t", SEPARATOR)
    values = []
    for match in _VALUE.finditer(text):
        values.append(_unquoted(match[1]))
        if match[2] != ",":
            break
    return join(values)


def read_table(data: bytes, dialect: Dialect, notes: list[str]) -> Table:
    """The table in some ARFF text. Nominal attributes are categories, and the last is the label."""
    names: list[str] = []
    nominal = set()
    records = Records()
    in_data = False
    for line, raw in enumerate(data.split(b"\n"), 1):
        text = raw.decode().replace(SEPARATOR, " ").strip()
        if not text or text.startswith("%"):
            continue
        if in_data:
            if text.startswith("{"):
                raise InputError("it is sparse ARFF; save it as dense ARFF or as LIBSVM")
            record = _record(text)
            if width(record) != len(names):
                raise InputError(
                    f"line {line} has {counted(width(record), 'value')} for "
                    f"{counted(len(names), 'attribute')}; complete or remove that line"
                )
            records.add(line, record)
        elif attribute := _ATTRIBUTE.match(text):
            if attribute[2] == "{":
                nominal.add(len(names))
            names.append(clean(_unquoted(attribute[1])))
        elif text.casefold().startswith("@data"):
            in_data = True
        elif text.casefold().startswith("@attribute"):
            raise InputError(
                f"line {line} ({quote(text)}) is not a numeric, nominal, string or date "
                "attribute; correct it, or save the table as CSV"
            )
    if not records.texts:
        raise InputError("it has no rows under @data, so it may be truncated; give a whole file")
    table = from_records(names, records, replace(dialect, decimal="."), notes)
    return replace(table, text=nominal, label=len(names) - 1)
