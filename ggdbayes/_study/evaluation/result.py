"""The result of `evaluate`: estimates, told apart from guarantees."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ggdbayes._base.arrays import Array
from ggdbayes._base.results import Result, fitted_text, json_values, table_html, text_html, wrap
from ggdbayes._base.text import distinct, plain
from ggdbayes._study.evaluation.intervals import LEVEL
from ggdbayes._study.evaluation.metrics import OutOfFold, calibration_curve, roc_curve

SHOWN_FEATURES = 5
LONGEST_CLASS = 24  # The confusion table has three names in a line.
TRUE_CLASS = "true class"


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
    def confusion(self) -> pd.DataFrame:
        """Counts of `predictions`, as (label, prediction), with the positive class first.

        A row counts each time that it was tested. `table` counts a row or a group once instead, so
        with groups or repeated folds its rates may differ from those of these counts.
        """
        cells = 2 * ~self._tested.positive + ~self._tested.predicted.astype(bool)
        index, columns = (pd.Index(self.classes[::-1], name=n) for n in ("label", "prediction"))
        return pd.DataFrame(np.bincount(cells, minlength=4).reshape(2, 2), index, columns)

    @property
    def confusion_caption(self) -> str:
        """How to read `confusion`. For the package's own summaries."""
        tested, text = self._tested, "Out-of-fold predictions against the true class."
        if len(np.unique(tested.rows)) < len(tested.rows):
            text += " A row counts each time that it was tested."
        if np.ptp(tested.weights):
            unit = "row" if self.n_groups is None else "group"
            text += f" The estimated rates count each {unit} once, so they may differ from these."
        return text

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
            f"The estimated error is {error['value']:.1%} ({LEVEL:.0%} interval "
            f"{error['lower']:.1%} to {error['upper']:.1%}), against {self.majority_error:.1%} for "
            "always guessing the larger class."
        )
        if np.isnan(auc["value"]):
            return text
        text += f" The AUC is {auc['value']:.3f} ({auc['lower']:.3f} to {auc['upper']:.3f})."
        if self.beats_chance:
            return text
        return (
            f"{text} The AUC does NOT show that it ranks rows better than chance: for that, its "
            "interval must lie above 0.5."
        )

    @property
    def description(self) -> str:
        """What was estimated, and from what. For the package's own summaries."""
        data = f"{self.n_rows} rows"
        if self.n_groups is not None:
            data += f" in {self.n_groups} groups, each kept whole and counted once"
        folds = "1 split" if self.n_folds == 1 else f"{self.n_folds} folds"
        return (
            f"Estimates, not guarantees, for {self.model} on new rows, from {folds} of {data}. "
            "The intervals are approximate."
        )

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
            "confusion": self.confusion_rows().to_dict("records"),
            "majority_error": self.majority_error,
            "reliable": self.reliable,
            "kept": None if self.kept is None else self.kept[self.kept > 0].to_dict(),
            "probabilities": self.probabilities,
            "notes": self.notes,
        }
        return dict(json_values(content))

    def rounded(self) -> pd.DataFrame:
        """`table` as text, with what each measure means. For the package's own summaries."""
        negative, positive = distinct([repr(label) for label in self.classes.tolist()])
        meanings = (
            "rows predicted wrongly",
            f"found in class {positive}",
            f"found in class {negative}",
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

    def confusion_rows(self) -> pd.DataFrame:
        """`confusion` with one count a row. For the package's own files."""
        return self.confusion.stack().rename("count").reset_index()

    def rounded_confusion(self) -> pd.DataFrame:
        """`confusion` as text. For the package's own summaries."""
        names = distinct([repr(label) for label in self.classes.tolist()[::-1]], most=LONGEST_CLASS)
        counts = self.confusion.to_numpy().T
        columns = {
            f"predicted {name}": [f"{count:,}" for count in column]
            for name, column in zip(names, counts, strict=True)
        }
        return pd.DataFrame({TRUE_CLASS: names, **columns})

    def _headline(self) -> str:
        return f"{self.description} {self.verdict}"

    def _shown(self) -> pd.DataFrame:
        return self.rounded()

    def _footer(self) -> str:
        lines = list(self.notes)
        if self.kept is not None:
            counts = (self.kept[self.kept > 0] * self.n_folds).round().astype(int)
            names = distinct(list(counts.index[:SHOWN_FEATURES]), self.kept.index)
            listed = [f"{name!r} ({count})" for name, count in zip(names, counts, strict=False)]
            text = ", ".join(listed) or "none"
            if len(counts) > len(listed):
                text += f" and {len(counts) - len(listed)} more"
            lines.insert(0, f"Features kept, and in how many folds: {text}.")
        return "\n".join(lines)

    def __repr__(self) -> str:
        counts = fitted_text(self.rounded_confusion(), [TRUE_CLASS])
        below = plain("\n".join([wrap(self.confusion_caption), counts, wrap(self._footer())]))
        return f"{super().__repr__()}\n{below}".rstrip()

    def _repr_html_(self) -> str:
        counts = table_html(self.rounded_confusion(), [TRUE_CLASS])
        below = text_html(self.confusion_caption) + counts + text_html(self._footer())
        return f"<div>{super()._repr_html_()}{below}</div>"
