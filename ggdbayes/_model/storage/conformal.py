"""Conformal intervals as JSON: each fold's linear model of raw rows, and its held-out errors."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._base.files import replacing
from ggdbayes._model.predictor import Predictor
from ggdbayes._model.storage.encoders import encoder_document, read_encoder
from ggdbayes._model.storage.fields import (
    NUMBER,
    Document,
    UnknownFeatureError,
    listed,
    pack,
    require,
    typed,
    unpack,
)

FORMAT, VERSION = "ggdbayes-conformal", 1


def save(
    models: Sequence[Predictor],
    residuals: Sequence[Array],
    grouped: bool,
    path: str | os.PathLike[str],
) -> None:
    """Write the file whole, or not at all. Its first key is "format", by which it is known."""
    folds = [
        {
            "intercept": model.intercept,
            "weights": pack(np.asarray(model.weights)),
            "residuals": errors.tolist(),
            **encoder_document(model.encoder),
        }
        for model, errors in zip(models, residuals, strict=True)
    ]
    content = {"format": FORMAT, "version": VERSION, "grouped": grouped, "folds": folds}
    try:
        with replacing(path) as temporary:
            temporary.write_text(json.dumps(content, allow_nan=False), encoding="utf-8")
    except OSError as error:
        raise InputError(
            f"cannot write {os.fspath(path)!r}: {error.strerror}; give another path"
        ) from None


def load(path: str | os.PathLike[str]) -> tuple[tuple[Predictor, ...], tuple[Array, ...], bool]:
    """The arguments of `save`."""
    name = repr(os.fspath(path))
    try:
        content = json.loads(Path(path).read_bytes())
        require(typed(content, "format", str) == FORMAT, "it is of another kind")
        if typed(content, "version", int) != VERSION:
            raise UnknownFeatureError(f"version {content['version']}")
        folds = listed(content, "folds", dict)
        require(len(folds) > 1, "it has fewer than two folds")
        models, residuals = zip(*map(_read_fold, folds), strict=True)
        return models, residuals, typed(content, "grouped", bool)
    except UnknownFeatureError as error:
        raise InputError(f"{name} has {error}, from a newer release; upgrade ggdbayes") from None
    except (KeyError, OverflowError, RecursionError, TypeError, ValueError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{name} is damaged ({fault}); get a fresh copy") from None


def _read_fold(part: Document) -> tuple[Predictor, Array]:
    encoder, intercept = read_encoder(part), float(typed(part, "intercept", *NUMBER))
    weights = unpack(part, "weights", len(encoder.feature_names))
    errors = np.array(listed(part, "residuals", *NUMBER), float)
    require(len(errors) and errors.min() >= 0, "a fold's errors are missing or negative")
    require(np.isfinite([errors.max(), intercept]).all(), "a number is not finite")
    return Predictor(encoder, weights, intercept, np.zeros(0, int), "gaussian"), errors
