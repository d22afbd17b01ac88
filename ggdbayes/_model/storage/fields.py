"""Reading the fields of a JSON document without trusting it. A fault raises `ValueError`."""

import math
from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np

from ggdbayes._base.arrays import Array

Document: TypeAlias = dict[str, Any]
NUMBER, NONE = (int, float), type(None)


class UnknownFeatureError(ValueError):
    """The file uses something that this version cannot honour, and must not ignore."""


def require(condition: object, fault: str) -> None:
    """Refuse the document unless `condition` holds."""
    if not condition:
        raise ValueError(fault)


def typed(content: Document, name: str, *kinds: type) -> Any:
    """A field that has one of some types."""
    require(type(content[name]) in kinds, f"{name!r} has the wrong type")
    return content[name]


def listed(content: Document, name: str, *kinds: type) -> list[Any]:
    """A list whose items each have one of some types."""
    items = typed(content, name, list)
    require(all(type(item) in kinds for item in items), f"{name!r} holds the wrong type")
    return list(items)


def known(content: Document, name: str, keys: Collection[str]) -> Document:
    """An object with no key but `keys`."""
    part: Document = typed(content, name, dict)
    if unknown := sorted(part.keys() - set(keys)):
        raise UnknownFeatureError(f"{unknown[0]!r} in {name!r}")
    return part


def probability(content: Document, name: str) -> float:
    """A number from 0 to 1."""
    require(0 <= typed(content, name, *NUMBER) <= 1, f"{name} is not between 0 and 1")
    return float(content[name])


def named_numbers(content: Document, name: str) -> dict[str, float]:
    """An object of finite numbers."""
    part = typed(content, name, dict)
    numbers = {key: float(typed(part, key, *NUMBER)) for key in part}
    require(all(map(math.isfinite, numbers.values())), f"{name} is not finite")
    return numbers


def pack(vector: Array) -> Document:
    """A vector as its commonest value and the exceptions, since most are nearly constant."""
    values, counts = np.unique(vector, return_counts=True)
    usual = float(values[counts.argmax()]) if counts.max(initial=0) > len(vector) / 2 else 0.0
    indices = np.flatnonzero(vector != usual)
    return {"default": usual, "indices": indices.tolist(), "values": vector[indices].tolist()}


def unpack(content: Document, name: str, length: int) -> Array:
    """The inverse of `pack`."""
    packed = typed(content, name, dict)
    indices, values = listed(packed, "indices", int), listed(packed, "values", *NUMBER)
    fits = len(set(indices)) == len(indices) == len(values)
    require(fits and all(0 <= j < length for j in indices), f"{name} does not fit the columns")
    vector = np.full(length, float(typed(packed, "default", *NUMBER)))
    vector[indices] = values
    require(np.isfinite(vector).all(), f"{name} is not finite")
    return vector
