"""Certificates as versioned JSON. docs/certificates.md describes the format."""

import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from ggdbayes import __version__
from ggdbayes._base.errors import InputError
from ggdbayes._base.files import replacing
from ggdbayes._certificates.accounting import GIBBS_METHODS, METHODS, Model, Product
from ggdbayes._certificates.certificate import Certificate
from ggdbayes._data.encoder import Preprocessor
from ggdbayes._data.inputs import Array

FORMAT = "ggdbayes certificate"
FORMAT_VERSION = 1

_PROBABILITIES = ("bound", "delta", "empirical_error", "majority_error")
_SETTINGS = {
    "method": str,
    "n_rows": int,
    "seed": int,
    "standardize": bool,
    "fit_intercept": bool,
    "data_hash": str,
}
_PARAMETERS = ("loc", "q", "log_scale")


def save(certificate: Certificate, path: str | os.PathLike[str]) -> None:
    """Write the certificate, leaving any earlier file whole if that fails."""
    if not all(isinstance(label, str | int | float) for label in certificate.classes.tolist()):
        raise InputError("only labels that are text or numbers can be saved; recode y and certify")
    lines = [
        f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}"
        for key, value in _encode(certificate).items()
    ]
    with replacing(path) as temporary:
        temporary.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def load(path: str | os.PathLike[str]) -> Certificate:
    """Read a certificate of this format version or an earlier one."""
    name = repr(os.fspath(path))
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}; check the path") from None
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(
            f"{name} is damaged or is not a certificate; give the certificate.json that "
            "`ggdbayes certify --out` or Certificate.save wrote"
        )
    try:
        if (version := _typed(content, "format_version", int)) <= FORMAT_VERSION:
            _require(version >= 1, "format_version is below 1")
            return _decode(content)
    except (KeyError, TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"the certificate {name} is damaged ({cause}); get a fresh copy or certify again"
        ) from None
    raise InputError(
        f"{name} has format version {version}, newer than the {FORMAT_VERSION} that this "
        "ggdbayes reads; upgrade ggdbayes"
    )


def _encode(certificate: Certificate) -> dict[str, Any]:
    c, steps = certificate, certificate._preprocessor
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"ggdbayes {__version__}",
        **{name: getattr(c, name) for name in (*_SETTINGS, *_PROBABILITIES)},
        "gibbs_bound": c.gibbs_bound,
        "nats": c.nats,
        "delta_shares": c.delta_shares,
        "prior_q": c.prior_q,
        "classes": c.classes.tolist(),
        "notes": c.notes,
        "weights": _pack(c.weights),
        "prior": _pack_product(c._model.prior),
        "posterior": _pack_product(c._model.posterior),
        "preprocessing": {
            "columns": steps.columns,
            "named": steps.named,
            "levels": steps.levels,
            "centre": _pack(steps.centre),
            "scale": _pack(steps.scale),
            "fill": None if steps.fill is None else _pack(steps.fill),
        },
        "reading": c._reading,
        "rows": c.rows.tolist(),
    }


def _decode(content: dict[str, Any]) -> Certificate:
    settings = {name: _typed(content, name, kind) for name, kind in _SETTINGS.items()}
    _require(settings["method"] in METHODS, "its method is unknown")
    _require(settings["n_rows"] > 1 and settings["seed"] >= 0, "n_rows or seed is out of range")
    preprocessor = _unpack_preprocessor(_typed(content, "preprocessing", dict))
    width = len(preprocessor.feature_names) + settings["fit_intercept"]
    weights = _unpack(content, "weights", width)
    model, prior_q, gibbs_bound = Model(weights), None, None
    if settings["method"] in GIBBS_METHODS:
        prior, posterior = (
            Product(*(_unpack(_typed(content, part, dict), name, width) for name in _PARAMETERS))
            for part in ("prior", "posterior")
        )
        model, gibbs_bound = Model(weights, prior, posterior), _probability(content, "gibbs_bound")
        prior_q = tuple(float(q) for q in _list(content, "prior_q", int, float))
    classes = np.array(_list(content, "classes", str, int, float, bool))
    _require(len(classes) == 2 and classes[0] != classes[1], "it needs two classes")
    probabilities: dict[str, Any] = {name: _probability(content, name) for name in _PROBABILITIES}
    _require(probabilities["delta"] > 0, "delta is 0")
    return Certificate(
        **settings,
        **probabilities,
        gibbs_bound=gibbs_bound,
        rows=np.array(_list(content, "rows", int), dtype=np.intp),
        nats=_named_numbers(content, "nats"),
        delta_shares=_named_numbers(content, "delta_shares"),
        prior_q=prior_q,
        classes=classes,
        notes=tuple(_list(content, "notes", str)),
        _model=model,
        _preprocessor=preprocessor,
        _reading=_typed(content, "reading", dict),
    )


def _unpack_preprocessor(part: dict[str, Any]) -> Preprocessor:
    columns, texts = tuple(_list(part, "columns", str)), _typed(part, "levels", dict)
    _require(len(set(columns)) == len(columns) > 0, "its columns repeat or are missing")
    _require(set(texts) <= set(columns), "it has levels for a column that it lacks")
    width = len(columns) - len(texts)
    scale = _unpack(part, "scale", width)
    _require((scale > 0).all(), "a scale is not positive")
    return Preprocessor(
        columns,
        _typed(part, "named", bool),
        {name: tuple(_list(texts, name, str)) for name in texts},
        _unpack(part, "centre", width),
        scale,
        None if part["fill"] is None else _unpack(part, "fill", width),
    )


def _pack_product(product: Product | None) -> dict[str, Any] | None:
    if product is None:
        return None
    return {name: _pack(getattr(product, name)) for name in _PARAMETERS}


def _pack(vector: Array) -> dict[str, Any]:
    """A vector as its commonest value and the exceptions, since most are nearly constant."""
    values, counts = np.unique(vector, return_counts=True)
    usual = float(values[counts.argmax()]) if counts.max(initial=0) > len(vector) / 2 else 0.0
    indices = np.flatnonzero(vector != usual)
    return {"default": usual, "indices": indices.tolist(), "values": vector[indices].tolist()}


def _unpack(content: dict[str, Any], name: str, length: int) -> Array:
    packed = _typed(content, name, dict)
    indices, values = _list(packed, "indices", int), _list(packed, "values", int, float)
    fits = len(set(indices)) == len(indices) == len(values)
    _require(fits and all(0 <= j < length for j in indices), f"{name} does not fit the columns")
    vector = np.full(length, float(_typed(packed, "default", int, float)))
    vector[indices] = values
    _require(np.isfinite(vector).all(), f"{name} is not finite")
    return vector


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _typed(content: dict[str, Any], name: str, *kinds: type) -> Any:
    _require(type(content[name]) in kinds, f"{name!r} has the wrong type")
    return content[name]


def _list(content: dict[str, Any], name: str, *kinds: type) -> list[Any]:
    items = _typed(content, name, list)
    _require(all(type(item) in kinds for item in items), f"{name!r} holds the wrong type")
    return list(items)


def _probability(content: dict[str, Any], name: str) -> float:
    _require(0 <= _typed(content, name, int, float) <= 1, f"{name} is not between 0 and 1")
    return float(content[name])


def _named_numbers(content: dict[str, Any], name: str) -> dict[str, float]:
    part = _typed(content, name, dict)
    numbers = {key: float(_typed(part, key, int, float)) for key in part}
    _require(all(map(math.isfinite, numbers.values())), f"{name} is not finite")
    return numbers
