"""A model that is already fitted, scored on new rows as it is."""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._base.text import preview, text_key
from ggdbayes._data.design import Design
from ggdbayes._model.predictor import Predictor
from ggdbayes._study.evaluation.held_out import Predictions


class FittedModel(Protocol):
    """A selection, signature, certificate, analysis or any other result that predicts."""

    @property
    def predictor(self) -> Predictor: ...

    def predict(self, X: Any) -> Array: ...

    def decision_function(self, X: Any) -> Array:
        """It is called only if the model has no `predict_proba`, as a certificate has not."""


def with_classes_of(model: FittedModel, design: Design, positive: object) -> Design:
    """The design with the model's own labels, and its positive class unless another is given."""
    known, given = model.predictor.classes, design.classes.tolist()
    places = [_place(label, known) for label in given]
    if unknown := [label for label, place in zip(given, places, strict=True) if place is None]:
        raise InputError(
            f"y has {preview(unknown)}, but the model's classes are {preview(np.sort(known))}; "
            "give the labels that it was fitted to"
        )
    if places[0] == places[1]:
        raise InputError(f"y's labels {preview(given)} name one class of the model; give both")
    if positive is not None or places[1] == 1:
        return replace(design, classes=known[np.array(places)])
    return replace(design, y=1 - design.y, classes=known)


def _place(label: object, classes: Array) -> int | None:
    """A file may spell a label in another case, or give as text what was a number."""
    own = classes.tolist()
    if label in own:
        return int(own.index(label))
    keys = [text_key(other) for other in own]
    return keys.index(text_key(label)) if text_key(label) in keys else None


def predictions_of(model: FittedModel, X: Any, classes: Array) -> Predictions:
    """What the model says of raw rows, through the methods that its users call."""
    predicted = (model.predict(X) == classes[1]).astype(int)
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(X)[:, classes.argsort().argsort()]
        logs = np.log(np.maximum(probabilities, np.finfo(float).tiny))
        return Predictions(predicted, logs[:, 1] - logs[:, 0], probabilities)
    side = 1 if classes[1] == model.predictor.classes[1] else -1
    return Predictions(predicted, side * model.decision_function(X), None)
