"""The result of `evaluate`: estimates, told apart from guarantees."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ggdbayes._base.text import plain, shortened
from ggdbayes._data.inputs import Array
from ggdbayes._evaluation.intervals import LEVEL
from ggdbayes._evaluation.metrics import OutOfFold, calibration_curve, roc_curve
from ggdbayes._show.results import Result, json_values, text_html, wrap

SHOWN_FEATURES = 5


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """How a model did on rows that it had not seen, as `evaluate` returns it.

    Attributes
    ----------
    table : data frame
        The rows "error", "sensitivity", "specificity", "auc", "log_loss", "brier" and
        "calibration_slope". The columns are "value", and "lower" and "upper" for an approximate 95%
        interval. A measure that is not defined is NaN, and `notes` says why.
    kept : series or None
        For each feature, the share of the folds whose model kept it, the most often kept first.
        Covariates are not listed. It is None if a classifier does not show what it keeps.
    model : str
        What was evaluated.
    classes : array
        The negative label, then the positive one.
    covariates, n_rows, n_groups, seed
        As given. `n_groups` is None without groups.
    faults : tuple of str
        A sentence for each kind of fit that failed its checks in some folds.
    """

    table: pd.DataFrame
    kept: pd.Series | None
    model: str
    classes: Array
    covariates: tuple[str, ...]
    n_rows: int
    n_groups: int | None
    seed: int
    faults: tuple[str, ...]
    _tested: OutOfFold
    _warnings: tuple[str, ...]
    _remarks: tuple[str, ...]

    @property
    def reliable(self) -> bool:
        """Whether the fit in every fold passed its checks."""
        return not self.faults

    @property
    def n_folds(self) -> int:
        """The number of folds."""
        return int(self._tested.folds.max()) + 1

    @property
    def probabilities(self) -> Array:
        """Each row's out-of-fold probability of ``classes[1]``, as (row,).

        It is the mean for a row that was tested several times, and NaN for one that never was.
        """
        means = pd.Series(self._tested.probabilities).groupby(self._tested.rows).mean()
        return np.asarray(means.reindex(range(self.n_rows)))

    @property
    def predictions(self) -> pd.DataFrame:
        """Each tested row and its fold, both from 0, with its label, prediction and probability."""
        tested = self._tested
        columns = {
            "row": tested.rows,
            "fold": tested.folds,
            "label": self.classes[tested.positive.astype(int)],
            "prediction": self.classes[tested.predicted.astype(int)],
            "probability": tested.probabilities,
        }
        return pd.DataFrame(columns).sort_values(["row", "fold"], ignore_index=True)

    @property
    def roc(self) -> pd.DataFrame:
        """The mean of the folds' ROC curves: "sensitivity" at each "false_positive_rate"."""
        return roc_curve(self._tested)

    @property
    def calibration(self) -> pd.DataFrame:
        """In bins of rows, the "predicted" and the "observed" share of ``classes[1]``."""
        return calibration_curve(self._tested)

    @property
    def majority_error(self) -> float:
        """The error of always guessing the larger class, on the same rows."""
        share = float(np.average(self._tested.positive, weights=self._tested.weights))
        return min(share, 1 - share)

    @property
    def beats_chance(self) -> bool:
        """Whether the AUC's interval lies above one half."""
        return bool(self.table.loc["auc", "lower"] > 0.5)

    @property
    def verdict(self) -> str:
        """The AUC and the error, in a sentence or two."""
        auc, error = self.table.loc["auc"], self.table.loc["error"]
        text = (
            f"The estimated error is {error['value']:.1%}, against {self.majority_error:.1%} for "
            "always guessing the larger class."
        )
        if self.beats_chance or np.isnan(auc["value"]):
            return text
        return f"{text} The AUC does NOT show that it ranks rows better than chance."

    @property
    def notes(self) -> tuple[str, ...]:
        """Warnings on the data and the fits, and why any measure is missing."""
        tested, notes = self._tested, [*self._warnings, *self.faults, *self._remarks]
        if (count := len(np.unique(tested.rows))) < self.n_rows:
            notes.append(f"The folds test only {count} of the {self.n_rows} rows.")
        if not tested.within_folds:
            notes.append(
                "No fold tests both classes in different subjects, so the AUC and the calibration "
                "slope pool the folds, which biases them downwards; use fewer, stratified folds."
            )
        slope = self.table.loc["calibration_slope", "value"]
        if not tested.has_probabilities:
            notes.append(
                f"{self.model} gives no probabilities, so it has no log loss, Brier score or "
                "calibration; wrap it in CalibratedClassifierCV to get them."
            )
        elif np.isnan(slope):
            notes.append("Every fold predicted a constant, so there is no calibration slope.")
        elif np.isinf(slope):
            notes.append("The probabilities separate the classes, so the slope is infinite.")
        return tuple(notes)

    def to_frame(self) -> pd.DataFrame:
        """`table`, with the measure's name as a column."""
        return self.table.reset_index()

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain JSON values; an undefined or infinite number is None."""
        content = {
            "statement": self.headline,
            "model": self.model,
            "classes": self.classes,
            "covariates": self.covariates,
            "n_rows": self.n_rows,
            "n_groups": self.n_groups,
            "n_folds": self.n_folds,
            "seed": self.seed,
            "level": LEVEL,
            "table": self.table.to_dict("index"),
            "majority_error": self.majority_error,
            "reliable": self.reliable,
            "kept": None if self.kept is None else self.kept[self.kept > 0].to_dict(),
            "probabilities": self.probabilities,
            "notes": self.notes,
        }
        return dict(json_values(content))

    def rounded(self) -> pd.DataFrame:
        """`table` as text, with what each measure means. For the package's own summaries."""
        negative, positive = (shortened(repr(label)) for label in self.classes.tolist())
        meanings = (
            "rows predicted wrongly",
            f"{positive} rows found",
            f"{negative} rows found",
            "0.5 is chance",
            "lower is better",
            "lower is better",
            "under 1 is overconfident",
        )
        rows = [
            {
                "measure": name,
                "estimate": "" if np.isnan(value) else f"{value:.3f}",
                f"{LEVEL:.0%} interval": "" if np.isnan(value) else f"{low:.3f} to {high:.3f}",
                "meaning": meaning,
            }
            for (name, value, low, high), meaning in zip(
                self.table.itertuples(), meanings, strict=True
            )
        ]
        return pd.DataFrame(rows)

    def _headline(self) -> str:
        data = f"{self.n_rows} rows"
        if self.n_groups is not None:
            data += f" in {self.n_groups} groups, each kept whole and counted once"
        folds = "1 split" if self.n_folds == 1 else f"{self.n_folds} folds"
        return (
            f"Estimates, not guarantees, for {self.model} on new rows, from {folds} of {data}. "
            f"The intervals are approximate. {self.verdict}"
        )

    def _shown(self) -> pd.DataFrame:
        return self.rounded()

    def _footer(self) -> str:
        lines = list(self.notes)
        if self.kept is not None:
            counts = (self.kept[self.kept > 0] * self.n_folds).round().astype(int)
            listed = [f"{shortened(k)!r} ({v})" for k, v in counts.head(SHOWN_FEATURES).items()]
            text = ", ".join(listed) or "none"
            if len(counts) > len(listed):
                text += f" and {len(counts) - len(listed)} more"
            lines.insert(0, f"Features kept, and in how many folds: {text}.")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{plain(wrap(self._footer()))}".rstrip()

    def _repr_html_(self) -> str:
        return f"<div>{super()._repr_html_()}{text_html(self._footer())}</div>"
