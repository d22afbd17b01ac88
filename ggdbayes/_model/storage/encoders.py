"""An encoder and its schema as JSON: the keys "preprocessing" and "reading" of a saved model."""

from dataclasses import asdict, fields

from ggdbayes._data.dates import ORDERS
from ggdbayes._data.encoder import Encoder
from ggdbayes._data.reading import Reading
from ggdbayes._data.schema import RULES, Schema
from ggdbayes._model.storage.fields import (
    NONE,
    Document,
    known,
    listed,
    pack,
    require,
    typed,
    unpack,
)

_PREPROCESSING = (
    *("rules", "columns", "named", "levels", "declared", "open_ended"),
    *("centre", "scale", "fill"),
)


def encoder_document(encoder: Encoder) -> Document:
    """The two keys that hold an encoder."""
    schema = encoder.schema
    return {
        "preprocessing": {
            "rules": schema.rules,
            "columns": schema.names,
            "named": schema.named,
            "levels": schema.levels,
            "declared": sorted(schema.declared),
            "open_ended": sorted(schema.open_ended),
            "centre": pack(encoder.centre),
            "scale": pack(encoder.scale),
            "fill": None if encoder.fill is None else pack(encoder.fill),
        },
        "reading": asdict(schema.reading),
    }


def read_encoder(content: Document) -> Encoder:
    """The inverse of `encoder_document`."""
    part = known(content, "preprocessing", _PREPROCESSING)
    columns, texts = tuple(listed(part, "columns", str)), typed(part, "levels", dict)
    declared, open_ended = (frozenset(listed(part, key, str)) for key in ("declared", "open_ended"))
    require(len(set(columns)) == len(columns) > 0, "its columns repeat or are missing")
    require(set(texts) <= set(columns), "it has levels for a column that it lacks")
    require(declared | open_ended <= set(texts), "it lacks the levels of a text column")
    require(1 <= typed(part, "rules", int) <= RULES, "its rules are unknown")
    schema = Schema(
        len(columns),
        columns,
        typed(part, "named", bool),
        {name: tuple(listed(texts, name, str)) for name in texts},
        declared,
        open_ended,
        _read_reading(known(content, "reading", [field.name for field in fields(Reading)])),
        part["rules"],
    )
    width = len(columns) - len(texts)
    scale = unpack(part, "scale", width)
    require((scale > 0).all(), "a scale is not positive")
    fill = None if part["fill"] is None else unpack(part, "fill", width)
    return Encoder(schema, unpack(part, "centre", width), scale, fill)


def _optional_names(part: Document, key: str) -> list[str]:
    return listed(part, key, str) if key in part else []


def _read_reading(part: Document) -> Reading:
    reading = Reading(
        options=typed(part, "options", dict),
        named=typed(part, "named", bool),
        delimiter=typed(part, "delimiter", str, NONE),
        decimal=typed(part, "decimal", str, NONE),
        marks=typed(part, "marks", dict),
        dates=typed(part, "dates", dict),
        short_years=listed(part, "short_years", str),
        first_year=typed(part, "first_year", int),
        first_index=typed(part, "first_index", int, NONE),
        dropped=listed(part, "dropped", str),
        guessed=listed(part, "guessed", str),
        unmarked=listed(part, "unmarked", str),
        repeated=_optional_names(part, "repeated"),
        counts=_optional_names(part, "counts"),
        columns=_optional_names(part, "columns"),
    )
    marks = {reading.decimal or ".", *reading.marks.values()}
    require(marks <= {".", ","}, "a decimal mark is neither a point nor a comma")
    require(set(reading.dates.values()) <= {*ORDERS, None}, "an order of dates is unknown")
    require(1000 <= reading.first_year < 9900, "first_year is out of range")
    require(reading.first_index in (None, 0, 1), "first_index is neither 0 nor 1")
    if "missing" in reading.options:
        listed(reading.options, "missing", str)
    return reading
