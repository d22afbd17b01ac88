"""A classifier together with a bound on how often it is wrong."""

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ggdbayes._certificates.accounting import Model
from ggdbayes._data.encoder import Preprocessor
from ggdbayes._data.inputs import Array, Matrix
from ggdbayes._data.matrices import with_ones
from ggdbayes._show.results import Result, round_up

if TYPE_CHECKING:
    import pandas as pd

    from ggdbayes._distribution.ggd import GGD

_NOUNS = {
    "paper": "MAP classifier",
    "tight": "linear classifier",
    "occam": "integer scorecard",
    "holdout": "linear classifier",
}

SHOWN_DIGITS = 6  # Of a scale; a centre is shown to the same decimal place.
EACH_ALONE = "Each bound holds on its own; to pick the least of K afterwards, use delta/K for each."


def percent_up(bound: float) -> str:
    """A bound as a percentage, rounded up."""
    return f"{100 * round_up(bound):.3g}%"


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Result):
    """A linear classifier, and a bound on its risk that holds with probability 1 − `delta`.

    Made by `certify` or `Certificate.load`.

    Attributes:
        bound: On the risk of `predict`, whatever the method.
        gibbs_bound: On the risk of weights drawn from `posterior`; None without one.
        empirical_error: The error that enters the bound, its numerical error included.
        rows: The indices of the rows on which that error was measured.
        nats: The charges that the bound adds to that error, by name.
        delta_shares: How `delta` is spent.
        majority_error: The error of always guessing the larger class, on all rows.
        prior_q: The declared grid of the prior's q; None without a GGD prior.
        classes: The negative label, then the positive one.
        data_hash: SHA-256 of the data, which `verify` compares.
    """

    method: str
    bound: float
    gibbs_bound: float | None
    delta: float
    empirical_error: float
    rows: Array
    nats: dict[str, float]
    delta_shares: dict[str, float]
    majority_error: float
    prior_q: tuple[float, ...] | None
    classes: Array
    n_rows: int
    seed: int
    standardize: bool
    fit_intercept: bool
    data_hash: str
    notes: tuple[str, ...]
    _model: Model
    _preprocessor: Preprocessor
    _reading: dict[str, Any] = field(default_factory=dict)  # How a data file was read.

    @property
    def weights(self) -> Array:
        """The deterministic model, over the columns of `transform`."""
        return self._model.weights

    @property
    def prior(self) -> "GGD | None":
        """The prior P over those columns, for `paper` and `tight`."""
        return self._model.prior.distribution() if self._model.prior else None

    @property
    def posterior(self) -> "GGD | None":
        """The PAC-Bayes posterior Q, centred on `weights`, for `paper` and `tight`."""
        return self._model.posterior.distribution() if self._model.posterior else None

    @property
    def kl(self) -> float | None:
        """The KL(Q‖P) that entered the bound: eq. (4) for `paper`, exact for `tight`."""
        return self.nats.get("KL")

    @property
    def feature_names(self) -> tuple[str, ...]:
        """Every feature after encoding, without the intercept."""
        return self._preprocessor.feature_names

    @property
    def features(self) -> tuple[str, ...]:
        """The features whose weight is not zero."""
        names = self.feature_names
        return tuple(names[j] for j in np.flatnonzero(self.weights[: len(names)]))

    @property
    def beats_majority(self) -> bool:
        """Whether the bound is below the error of always guessing the larger class."""
        return self.bound < self.majority_error

    @property
    def _confidence(self) -> str:
        return f"{100 * (1 - max(self.delta, 1e-12)):.14g}%"

    @property
    def statement(self) -> str:
        """The guarantee in one sentence."""
        return (
            f"With {self._confidence} confidence, if the rows are independent draws "
            f"from one population (i.i.d.), this {len(self.features)}-feature "
            f"{_NOUNS[self.method]} is wrong on at most {percent_up(self.bound)} of new rows "
            "from that population."
        )

    @property
    def _against_guessing(self) -> str:
        verdict = "Always" if self.beats_majority else "That is no better than guessing: always"
        return (
            f"{verdict} naming the larger class is wrong on {self.majority_error:.1%} of the data."
        )

    def transform(self, X: Any) -> Matrix:
        """The matrix that `weights` multiply. With an intercept, its last column is ones."""
        matrix = self._preprocessor.transform(X)
        return with_ones(matrix) if self.fit_intercept else matrix.copy()

    def decision_function(self, X: Any) -> Array:
        """Each row's score; a positive one predicts ``classes[1]``."""
        return np.asarray(self.transform(X) @ self.weights)

    def predict(self, X: Any) -> Array:
        """Predictions in the caller's labels. A data frame's columns are matched by name."""
        return np.asarray(self.classes[(self.decision_function(X) > 0).astype(int)])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write versioned JSON, atomically."""
        from ggdbayes._storage.certificates import save

        save(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Certificate":
        """Read a saved certificate. This takes its numbers on trust; `verify` does not."""
        from ggdbayes._storage.certificates import load

        return load(path)

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain JSON values. `save` writes the whole certificate."""
        used = np.flatnonzero(self.weights[: len(self.feature_names)])
        centre, scale = self._preprocessor.offsets_and_scales()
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
            "units": self._preprocessor.units,
            "notes": list(self.notes),
        }

    def to_frame(self) -> "pd.DataFrame":
        """The model: a row scores the sum of ``weight × (value − centre) / scale``."""
        import pandas as pd

        names, (centre, scale) = self.feature_names, self._preprocessor.offsets_and_scales()
        used = np.flatnonzero(self.weights[: len(names)])
        used = used[np.argsort(-np.abs(self.weights[used]), kind="stable")]
        rows = [(names[j], self.weights[j], centre[j], scale[j]) for j in used]
        if self.fit_intercept:
            rows.append(("(intercept)", self.weights[-1], 0.0, 1.0))
        frame = pd.DataFrame(rows, columns=["feature", "weight", "centre", "scale"])
        return frame.astype({"weight": int}) if self.method == "occam" else frame

    def _shown(self) -> "pd.DataFrame":
        """A scorecard is applied by hand, so it keeps every row, and the digits that matter."""
        frame = self.to_frame()
        extra = np.log10(np.maximum(np.abs(frame["centre"]) / frame["scale"], 1)).astype(int)
        centres = [f"{c:.{SHOWN_DIGITS + e}g}" for c, e in zip(frame["centre"], extra, strict=True)]
        frame = frame.assign(
            centre=centres, scale=frame["scale"].map(f"{{:.{SHOWN_DIGITS}g}}".format)
        )
        if self.method == "occam":
            frame.attrs["most_rows"] = None
        return frame

    def _headline(self) -> str:
        kind = "Training" if self.method != "holdout" else "Held-out"
        charges = ", ".join(f"{name} {value:.3g}" for name, value in self.nats.items())
        lines = [
            f"Certificate ({self.method}). {self.statement}",
            self._against_guessing,
            f"{kind if self.gibbs_bound is None else 'Gibbs training'} error "
            f"{self.empirical_error:.2%} on {len(self.rows)} rows. Charges in nats: {charges}.",
        ]
        if self.gibbs_bound is not None and self._model.prior:
            lines.append(
                "With weights drawn at random about these (the Gibbs classifier; prior q = "
                f"{self._model.prior.q[0]:g}) the risk is at most {percent_up(self.gibbs_bound)}; "
                "the bound above is twice that."
            )
        lines += [f"Note: {note}" for note in self.notes]
        lines.append(
            f"Predict {self.classes.tolist()[1]!r} when the sum of weight × (value − centre) / "
            "scale is above 0 (rounded here; the bound is for predict):"
        )
        return "\n".join(lines)
