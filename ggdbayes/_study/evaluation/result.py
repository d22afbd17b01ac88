"""The result of `evaluate`: estimates, told apart from guarantees."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._base.results import Result, fitted_text, json_values, table_html, text_html, wrap
from ggdbayes._base.text import distinct, plain
from ggdbayes._study.evaluation.held_out import HeldOut
from ggdbayes._study.evaluation.two_classes import LONGEST_CLASS, TwoClasses

SHOWN_FEATURES = 5
LEAST_DIFFERENCE = 5e-4  # A smaller difference in loss prints as 0.000.
COMPARED = ("error", "auc", "log_loss")  # The measures that are printed for each baseline.


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """How a model did on rows that it had not seen, as `evaluate` returns it.

    Attributes
    ----------
    model : str
        What was evaluated.
    kept : series or None
        For each feature, the share of the folds whose model kept it, the most often kept first.
        Covariates are not listed. It is None for a fitted model, and for a classifier that does not
        show what it keeps.
    covariates, n_rows, n_groups, seed
        As given. `n_groups` is None without groups.
    faults : tuple of str
        A sentence for each kind of fit that failed its checks in some folds.
    held_out
        The predictions and their measures, for the package's own use.
    signature : Evaluation or None
        For `select`, the evaluation of its signature, whose features each fold chose anew.
    refitted : bool
        Whether this is a cross-validation, and not a test of a fitted model.
    """

    model: str
    kept: pd.Series | None
    covariates: tuple[str, ...]
    n_rows: int
    n_groups: int | None
    seed: int
    faults: tuple[str, ...]
    held_out: HeldOut
    signature: "Evaluation | None" = None
    refitted: bool = True
    _baselines: dict[str, HeldOut] = field(default_factory=dict)
    _remarks: tuple[str, ...] = ()

    @property
    def table(self) -> pd.DataFrame:
        """The "value" of each measure, and the "lower" and "upper" ends of its interval.

        The rows are "error", "sensitivity", "specificity", "ppv", "npv", "auc", "log_loss",
        "brier", "calibration_intercept" and "calibration_slope". One that is not defined is NaN,
        and `notes` says why. An interval is for the mean performance on new rows of the folds'
        models, or for that of the fitted model.
        """
        return self.held_out.table.copy()

    @property
    def baselines(self) -> pd.DataFrame:
        """The same measures as columns, for "lasso", "ridge" and any "covariates" alone."""
        values = [other.table["value"].to_numpy() for other in self._baselines.values()]
        index = pd.Index(list(self._baselines), name="baseline")
        return pd.DataFrame(values, index, self.table.index, float)

    @property
    def differences(self) -> pd.DataFrame:
        """The model's log loss minus each baseline's, with a paired interval. Below 0 is better.

        For a model without probabilities it is the difference in error.
        """
        values = [self.held_out.excess_loss(other) for other in self._baselines.values()]
        index = pd.Index(list(self._baselines), name="baseline")
        return pd.DataFrame(values, index, self.table.columns, float)

    @property
    def comparison(self) -> tuple[str, ...]:
        """In words, whether the features add to the covariates, and if a baseline does better."""
        measure, sentences = next(iter(self.held_out.losses())), []
        ours = self.table.loc[measure, "value"]
        for name, difference, lower, upper in self.differences.iloc[::-1].itertuples():
            figures = (
                f"{measure.replace('_', ' ')} {ours - difference:.3f}, against {ours:.3f} for the "
                f"model (a difference of {-difference:.3f}, from {-upper:.3f} to {-lower:.3f})."
            )
            if name == "covariates":
                if self.kept is None or len(self.kept):  # Otherwise every column is a covariate.
                    finding = "add" if upper < 0 else "are NOT shown to add"
                    sentences.append(
                        f"Its features {finding} to the covariates, which alone have {figures}"
                    )
            elif lower > LEAST_DIFFERENCE:
                sentences.append(f"Plain {name} predicts better, with {figures}")
            elif difference > LEAST_DIFFERENCE and name == "ridge":
                sentences.append(f"Plain {name} may predict better, with {figures}")
        return tuple(sentences)

    @property
    def signature_agreement(self) -> float | None:
        """The share of held-out rows to which the signature gives the model's label."""
        if self.signature is None:
            return None
        return self.held_out.share(self.held_out.predicted == self.signature.held_out.predicted)[0]

    @property
    def level(self) -> float:
        """The level of the intervals."""
        return self.held_out.level

    @property
    def classes(self) -> Array:
        """The labels, in sort order."""
        return np.sort(self.held_out.classes)

    @property
    def positive(self) -> Any:
        """The class of the sensitivity, the positive predictive value and the probabilities."""
        return self._two_classes.classes.tolist()[1]

    @property
    def reliable(self) -> bool:
        """Whether the fit in every fold passed its checks."""
        return not self.faults

    @property
    def n_folds(self) -> int:
        """The number of folds, which is 1 for a fitted model."""
        return int(self.held_out.folds.max()) + 1

    @property
    def probabilities(self) -> Array:
        """Each row's held-out probability of `positive`, as (row,).

        It is the mean for a row that was tested several times, and NaN for one that never was.
        """
        means = self.predictions.groupby("row")["probability"].mean()
        return np.asarray(means.reindex(range(self.n_rows)))

    @property
    def predictions(self) -> pd.DataFrame:
        """Each tested row and its fold, both from 0, with its label, prediction and probability."""
        held = self._two_classes
        columns = {
            "row": held.rows,
            "fold": held.folds,
            "label": held.classes[held.y],
            "prediction": held.classes[held.predicted],
            "probability": np.nan if held.probabilities is None else held.probabilities[:, 1],
        }
        return pd.DataFrame(columns).sort_values(["row", "fold"], ignore_index=True)

    @property
    def confusion(self) -> pd.DataFrame:
        """Counts of `predictions`, as (label, prediction), with the positive class first.

        A row counts each time that it was tested. `table` counts a row or a group once instead, so
        with groups or repeated folds its rates may differ from those of these counts.
        """
        held, count = self.held_out, len(self.classes)
        cells = np.bincount(count * held.y + held.predicted, minlength=count**2)[::-1]
        index, columns = (pd.Index(held.classes[::-1], name=n) for n in ("label", "prediction"))
        return pd.DataFrame(cells.reshape(count, count), index, columns)

    @property
    def roc(self) -> pd.DataFrame:
        """The mean of the folds' ROC curves: "sensitivity" at each "false_positive_rate"."""
        return self._two_classes.roc_curve()

    @property
    def calibration(self) -> pd.DataFrame:
        """In bins of rows, the "predicted" and the "observed" share of `positive`."""
        return self._two_classes.calibration_curve()

    @property
    def net_benefit(self) -> pd.DataFrame:
        """At each "threshold", the net benefit of the "model", "treat_all" and "treat_none"."""
        return self._two_classes.net_benefit_curve()

    @property
    def majority_error(self) -> float:
        """The error of always guessing the larger class, on the same rows."""
        return self._two_classes.majority_error

    @property
    def beats_chance(self) -> bool:
        """Whether the AUC's interval lies above one half."""
        return bool(self._two_classes.table.loc["auc", "lower"] > 0.5)

    @property
    def verdict(self) -> str:
        """The main measures, in a sentence or two."""
        return self.held_out.verdict()

    @property
    def description(self) -> str:
        """What was estimated, and from what."""
        data = f"{self.n_rows} rows"
        if self.n_groups is not None:
            data += f" in {self.n_groups} groups, each counted once"
        start = f"Estimates, not guarantees, for {self.model} on new rows, from"
        if not self.refitted:
            return f"{start} {data}. They hold only if it never saw these rows."
        if self.n_folds == 1:
            return f"{start} 1 split of {data}."
        return f"{start} {self.n_folds} folds of {data}. Intervals are for the folds' models."

    @property
    def notes(self) -> tuple[str, ...]:
        """Remarks on the data and the fits, and why any measure is missing."""
        return (*self._remarks, *self.faults, *self.held_out.notes())

    def to_frame(self) -> pd.DataFrame:
        """`table`, with the measure's name as a column."""
        return self.table.reset_index()

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain JSON values; an undefined or infinite number is None."""
        content = {
            "statement": self.headline,
            "model": self.model,
            "classes": self.classes,
            "positive": self.positive,
            "covariates": self.covariates,
            "n_rows": self.n_rows,
            "n_groups": self.n_groups,
            "n_folds": self.n_folds,
            "seed": self.seed,
            "level": self.level,
            "table": self.table.to_dict("index"),
            "baselines": self.baselines.to_dict("index"),
            "differences": self.differences.to_dict("index"),
            "confusion": self.confusion.stack().rename("count").reset_index().to_dict("records"),
            "majority_error": self.majority_error,
            "reliable": self.reliable,
            "kept": None if self.kept is None else self.kept[self.kept > 0].to_dict(),
            "probabilities": self.probabilities,
            "signature": None if self.signature is None else self.signature.to_dict(),
            "signature_agreement": self.signature_agreement,
            "notes": self.notes,
        }
        return dict(json_values(content))

    def rounded(self) -> pd.DataFrame:
        """`table` as text, with what each measure means. For the package's own summaries."""
        meanings = self.held_out.meanings()
        rows = [
            (name, _number(value), _number(value) and f"{low:.3f} to {high:.3f}", meanings[name])
            for name, value, low, high in self.table.itertuples()
        ]
        columns = ["measure", "estimate", f"{100 * self.level:g}% interval", "meaning"]
        return pd.DataFrame(rows, columns=columns)

    def rounded_baselines(self) -> pd.DataFrame:
        """The model beside its signature and the baselines, as text. For the package's own use."""
        models = {"the model": self.held_out}
        if self.signature is not None:
            models["its signature"] = self.signature.held_out
        models |= self._baselines
        rows = [
            (name, *map(_number, held.table.loc[list(COMPARED), "value"]))
            for name, held in models.items()
        ]
        return pd.DataFrame(rows if len(rows) > 1 else [], columns=["same folds", *COMPARED])

    def rounded_confusion(self) -> pd.DataFrame:
        """`confusion` as text. For the package's own summaries."""
        confusion = self.confusion
        names = distinct([repr(label) for label in confusion.index.tolist()], most=LONGEST_CLASS)
        columns = {
            f"predicted {name}": [f"{count:,}" for count in column]
            for name, column in zip(names, confusion.to_numpy().T, strict=True)
        }
        return pd.DataFrame({"true class": names, **columns})

    @property
    def _two_classes(self) -> TwoClasses:
        if not isinstance(self.held_out, TwoClasses):
            raise InputError("this is defined only for two classes; see the evaluation's table")
        return self.held_out

    def _headline(self) -> str:
        return f"{self.description} {self.verdict}"

    def _footer(self) -> str:
        lists = [_often_kept("Features selected", self)]
        if self.signature is not None:
            lists.append(_often_kept("Features of the signature", self.signature))
        return "\n".join([*self.comparison, *filter(None, lists), *self.notes])

    def _tables(self) -> list[tuple[pd.DataFrame, list[str]]]:
        """Each table to show, with its columns of words."""
        tables = self.rounded(), self.rounded_confusion(), self.rounded_baselines()
        return [(table, [table.columns[0], "meaning"]) for table in tables if len(table)]

    def __repr__(self) -> str:
        tables = (fitted_text(*table) for table in self._tables())
        return plain("\n\n".join([wrap(self.headline), *tables, wrap(self._footer())])).rstrip()

    def _repr_html_(self) -> str:
        tables = "".join(table_html(*table) for table in self._tables())
        return f"<div>{text_html(self.headline)}{tables}{text_html(self._footer())}</div>"


def _often_kept(title: str, result: Evaluation) -> str:
    """A line on the features that most folds kept, or "" if there were none to choose from."""
    kept = result.kept
    if kept is None or kept.empty:
        return ""
    counts = (kept[kept > 0] * result.n_folds).round().astype(int)
    names = distinct(list(counts.index[:SHOWN_FEATURES]), kept.index)
    listed = [f"{name!r} ({count})" for name, count in zip(names, counts, strict=False)]
    more = f" and {len(counts) - len(listed)} more" if len(counts) > len(listed) else ""
    return f"{title}, and in how many folds: {', '.join(listed) or 'none'}{more}."


def _number(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.3f}"
