"""A classifier together with a bound on how often it is wrong."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ggdbayes._certificates.methods import NAMES, method_named
from ggdbayes._data.inputs import Array, Matrix
from ggdbayes._data.matrices import with_ones
from ggdbayes._model.certified import Certified
from ggdbayes._model.predictor import Predictor
from ggdbayes._show.results import Result, confidence, percent_up
from ggdbayes._storage import certificates as storage

if TYPE_CHECKING:
    import pandas as pd

    from ggdbayes._distribution.ggd import GGD

SHOWN_DIGITS = 6  # Of a scale; a centre is shown to the same decimal place.
EACH_ALONE = "Each bound holds on its own; to pick the least of K afterwards, use delta/K for each."


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Certified, Result):
    """A linear classifier, and a bound on its risk that holds with probability 1 − `delta`.

    Made by `certify` or `Certificate.load`. It takes raw rows, and reads them as it read those
    that it was made on.

    Attributes
    ----------
    classes : array
        The negative label, then the positive one.
    n_rows : int
        The number of rows that were given.
    majority_error : float
        The error of always guessing the larger class, on all of them.
    data_hash : str
        SHA-256 of the data, which `verify` compares.
    notes : tuple of str
        What the bound assumes.
    """

    @property
    def method(self) -> str:
        """The kind of bound."""
        return self.settings.method

    @property
    def delta(self) -> float:
        """The probability, over the draw of the rows, that the certificate is false."""
        return self.settings.delta

    @property
    def seed(self) -> int:
        """What fixed the rows that were set aside."""
        return self.settings.seed

    @property
    def standardize(self) -> bool:
        """Whether columns were centred and scaled."""
        return self.settings.standardize

    @property
    def fit_intercept(self) -> bool:
        """Whether the last of `weights` is an intercept."""
        return self.settings.fit_intercept

    @property
    def prior_q(self) -> tuple[float, ...] | None:
        """The declared grid of the prior's q; None without a GGD prior."""
        return self.settings.prior_q or None

    @property
    def bound(self) -> float:
        """The bound on the risk of `predict`, whatever the method."""
        return self.claims[0].bound

    @property
    def gibbs_bound(self) -> float | None:
        """The bound on the risk of weights drawn from `posterior`; None without one."""
        return self.claims[0].gibbs_bound

    @property
    def empirical_error(self) -> float:
        """The error that enters the bound, its numerical error included."""
        return self.claims[0].empirical_error

    @property
    def rows(self) -> Array:
        """The indices of the rows on which that error was measured."""
        return self.claims[0].rows

    @property
    def nats(self) -> dict[str, float]:
        """The charges that the bound adds to that error, by name."""
        return self.claims[0].nats

    @property
    def delta_shares(self) -> dict[str, float]:
        """How the bound spends `delta`."""
        return self.claims[0].delta_shares

    @property
    def weights(self) -> Array:
        """The deterministic model, over the columns of `transform`."""
        return self.model.weights

    @property
    def prior(self) -> "GGD | None":
        """The prior P over those columns, for `paper` and `tight`."""
        return self.model.prior.distribution() if self.model.prior else None

    @property
    def posterior(self) -> "GGD | None":
        """The PAC-Bayes posterior Q, centred on `weights`, for `paper` and `tight`."""
        return self.model.posterior.distribution() if self.model.posterior else None

    @property
    def kl(self) -> float | None:
        """The KL(Q‖P) that entered the bound: eq. (4) for `paper`, exact for `tight`."""
        return self.nats.get("KL")

    @property
    def feature_names(self) -> tuple[str, ...]:
        """Every feature after encoding, without the intercept."""
        return self.encoder.feature_names

    @property
    def features(self) -> tuple[str, ...]:
        """The features whose weight is not zero."""
        names = self.feature_names
        return tuple(names[j] for j in np.flatnonzero(self.weights[: len(names)]))

    @property
    def beats_majority(self) -> bool:
        """Whether the bound is below the error of always guessing the larger class.

        A model with no features is such a guess, so it never is, however lucky its rows.
        """
        return bool(self.features) and self.bound < self.majority_error

    @property
    def statement(self) -> str:
        """The guarantee in one sentence."""
        return (
            f"With {confidence(self.delta)} confidence, if the rows are independent draws "
            f"from one population (i.i.d.), this {len(self.features)}-feature "
            f"{method_named(self.method).noun} is wrong on at most {percent_up(self.bound)} of "
            "new rows from that population."
        )

    @property
    def against_guessing(self) -> str:
        """How the bound compares with always naming the larger class, in one sentence."""
        verdict = "Always" if self.beats_majority else "That is no better than guessing: always"
        return (
            f"{verdict} naming the larger class is wrong on {self.majority_error:.1%} of the data."
        )

    @cached_property
    def predictor(self) -> Predictor:
        """The classifier, for the package's own use."""
        coef, intercept = np.split(self.weights, [len(self.feature_names)])
        return Predictor(self.encoder, coef, float(intercept.sum()), self.classes)

    def transform(self, X: Any) -> Matrix:
        """The matrix that `weights` multiply. With an intercept, its last column is ones."""
        matrix = self.encoder.transform(X)
        return with_ones(matrix) if self.fit_intercept else matrix.copy()

    def decision_function(self, X: Any) -> Array:
        """Each row's score; a positive one predicts ``classes[1]``."""
        return self.predictor.decision_function(X)

    def predict(self, X: Any) -> Array:
        """Predictions in the caller's labels. A data frame's columns are matched by name."""
        return self.predictor.predict(X)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write versioned JSON, atomically."""
        storage.save(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Certificate":
        """Read a saved certificate. This takes its numbers on trust; `verify` does not."""
        parts = storage.load(path)
        if (name := parts.settings.method) not in NAMES:
            raise storage.damaged(path, "its method is unknown")
        if bool(method_named(name).prior_q) != (parts.model.prior is not None):
            raise storage.damaged(path, "its prior does not suit its method")
        return cls(**vars(parts))

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain JSON values. `save` writes the whole certificate."""
        used = np.flatnonzero(self.weights[: len(self.feature_names)])
        centre, scale = self.encoder.offsets_and_scales()
        return {
            "method": self.method,
            "statement": self.statement,
            "bound": self.bound,
            "gibbs_bound": self.gibbs_bound,
            "delta": self.delta,
            "majority_error": self.majority_error,
            "beats_majority": self.beats_majority,
            "empirical_error": self.empirical_error,
            "kl": self.kl,
            "nats": dict(self.nats),
            "n_rows": self.n_rows,
            "n_bound_rows": len(self.rows),
            "n_features": len(self.feature_names),
            "classes": self.classes.tolist(),
            "features": list(self.features),
            "weights": self.weights[used].tolist(),
            "centres": centre[used].tolist(),
            "scales": scale[used].tolist(),
            "intercept": float(self.weights[-1]) if self.fit_intercept else None,
            "units": self.encoder.units,
            "notes": list(self.notes),
        }

    def to_frame(self) -> "pd.DataFrame":
        """The model: a row scores the sum of ``weight × (value − centre) / scale``."""
        import pandas as pd

        names, (centre, scale) = self.feature_names, self.encoder.offsets_and_scales()
        used = np.flatnonzero(self.weights[: len(names)])
        used = used[np.argsort(-np.abs(self.weights[used]), kind="stable")]
        rows = [(names[j], self.weights[j], centre[j], scale[j]) for j in used]
        if self.fit_intercept:
            rows.append(("(intercept)", self.weights[-1], 0.0, 1.0))
        frame = pd.DataFrame(rows, columns=["feature", "weight", "centre", "scale"])
        return frame.astype({"weight": int}) if method_named(self.method).integer else frame

    def _shown(self) -> "pd.DataFrame":
        """A scorecard is applied by hand, so it keeps every row, and the digits that matter."""
        frame = self.to_frame()
        extra = np.log10(np.maximum(np.abs(frame["centre"]) / frame["scale"], 1)).astype(int)
        centres = [f"{c:.{SHOWN_DIGITS + e}g}" for c, e in zip(frame["centre"], extra, strict=True)]
        frame = frame.assign(
            centre=centres, scale=frame["scale"].map(f"{{:.{SHOWN_DIGITS}g}}".format)
        )
        if method_named(self.method).integer:
            frame.attrs["most_rows"] = None
        return frame

    def _headline(self) -> str:
        charges = ", ".join(f"{name} {value:.3g}" for name, value in self.nats.items())
        lines = [
            f"Certificate ({self.method}). {self.statement}",
            self.against_guessing,
            f"{method_named(self.method).error_name} "
            f"{self.empirical_error:.2%} on {len(self.rows)} rows. Charges in nats: {charges}.",
        ]
        if self.gibbs_bound is not None and self.model.prior:
            lines.append(
                "With weights drawn at random about these (the Gibbs classifier; prior q = "
                f"{self.model.prior.q[0]:g}) the risk is at most {percent_up(self.gibbs_bound)}; "
                "the bound above is twice that."
            )
        lines += [f"Note: {note}" for note in self.notes]
        lines.append(
            f"Predict {self.classes.tolist()[1]!r} when the sum of weight × (value − centre) / "
            "scale is above 0 (rounded here; the bound is for predict):"
        )
        return "\n".join(lines)
