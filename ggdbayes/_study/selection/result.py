"""The result of `select`: which features matter, as lists and tables."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from ggdbayes._base.arguments import check_count
from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._base.results import Result, json_values, table_html, table_text, text_html
from ggdbayes._base.text import plain
from ggdbayes._model.predictor import Predictor
from ggdbayes._model.selected import Findings
from ggdbayes._model.weights import quantiles, summarise
from ggdbayes._sampler.diagnostics import Diagnostics
from ggdbayes._sampler.result import Posterior
from ggdbayes._study.selection import saving, wording
from ggdbayes._study.selection.odds import INTERVAL, odds_ratios
from ggdbayes._study.selection.projection import default_size
from ggdbayes._study.selection.signature import CAVEAT, Signature
from ggdbayes._study.selection.sparsity import Sparsity

if TYPE_CHECKING:
    import pandas as pd

MOST_SHOWN = 20
LEAST_ODDS, MOST_MEMBERS = 5, 4  # Features in a table of odds ratios, and those of each set.
SUMMARY = ("weight", "lower", "upper")
COVARIATES = "Covariates, which are in every model:"


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Result):
    """Which features matter, as `select` returns it.

    Attributes
    ----------
    posterior : Posterior
        The draws behind it, with those of q. Its weights are on the encoded columns.
    findings
        For the package's own use.
    """

    posterior: Posterior
    findings: Findings

    @property
    def threshold(self) -> float:
        """The probability that a feature or a set must reach to be listed."""
        return self.findings.threshold

    @property
    def classes(self) -> Array:
        """The two labels. A positive weight favours ``classes[1]``."""
        return self.posterior.design.classes

    @property
    def predictor(self) -> Predictor:
        """The draws as a classifier of raw rows. For the package's own use."""
        return self.posterior.predictor

    @property
    def diagnostics(self) -> Diagnostics:
        """How well the chains agree on what is reported here."""
        return self.posterior.diagnostics

    @property
    def reliable(self) -> bool:
        """Whether the chains passed their checks. If not, the printed result says why."""
        return self.diagnostics.ok

    @property
    def table(self) -> "pd.DataFrame":
        """One row a feature, the likeliest first. Covariates are in `covariates`.

        "probability" is |P(w > 0) − P(w < 0)|, and "favours" the class to which high values point.
        "weight" is the posterior mean, and "lower" and "upper" are a 90% credible interval.
        "set" is the feature's place in `sets` counting from 1, if it is in one.
        """
        return self._table.copy()

    @property
    def covariates(self) -> "pd.DataFrame":
        """The covariates' weights, with the columns of `table`.

        Only differences between a text column's levels mean anything, so each level is shown less
        the first, which "against" names.
        """
        encoder, coef = self.predictor.encoder, self.posterior.weights
        columns = np.array(self.posterior.prior.covariates, int)
        firsts = np.searchsorted(encoder.sources, encoder.sources[columns])
        is_text = np.array([encoder.levels[j] is not None for j in columns], bool)
        is_text &= np.bincount(encoder.sources)[encoder.sources[columns]] > 1
        kept = ~is_text | (columns != firsts)
        columns, firsts, is_text = columns[kept], firsts[kept], is_text[kept]
        draws = coef.take(columns) - np.where(is_text, coef.take(firsts), 0.0)
        counted_signs = np.sign(draws).mean(axis=(0, 1))
        mean_signs = np.where(is_text, counted_signs, self.findings.mean_signs[columns])
        return self._describe_signs(columns, mean_signs).assign(
            **dict(zip(SUMMARY, _summary(np.concatenate(draws)), strict=True)),
            against=np.where(is_text, [encoder.feature_names[j] for j in firsts], ""),
        )

    @property
    def features(self) -> list[str]:
        """The features whose probability reaches the threshold, the likeliest first."""
        return [self.posterior.feature_names[j] for j in self._listed]

    @property
    def expected_false(self) -> float:
        """The expected number of false entries in `features`: the sum of 1 − probability."""
        return float((1 - self._probabilities[self._listed]).sum())

    @property
    def sets(self) -> list[list[str]]:
        """Lists of correlated features that reach the threshold together, but not alone."""
        names = self.posterior.feature_names
        return [[names[j] for j in one.columns] for one in self.findings.sets]

    @property
    def set_table(self) -> "pd.DataFrame":
        """Each set's probability, the least correlation between its members, and the members."""
        import pandas as pd

        sets = self.findings.sets
        columns = {
            "probability": [one.probability for one in sets],
            "least_correlation": [one.least_correlation for one in sets],
            "features": self.sets,
        }
        return pd.DataFrame(columns, index=pd.Index(np.arange(len(sets)) + 1, name="set"))

    @property
    def probability_sparse(self) -> float:
        """The posterior probability that q is below 0.2. The default prior's is one half."""
        return Sparsity(self.posterior.q).probability

    @property
    def sparsity(self) -> str:
        """What q says of the signal: "sparse", "spread out" or "undecided"."""
        return Sparsity(self.posterior.q).verdict

    @property
    def ranking(self) -> "pd.DataFrame":
        """`table` without the weights, so that it reads no draws. For the package's own use."""
        return self._describe_signs(self._ranked).assign(set=self._places(self._ranked))

    @property
    def answer(self) -> str:
        """Any doubts, then the features and the sets, in words. For the package's own use."""
        lines = [
            *([] if self.reliable else [f"NOT RELIABLE. {self.diagnostics.verdict}"]),
            *(f"Warning: {note}" for note in self.findings.notes),
            wording.about_features(
                self.posterior,
                self.findings,
                self._ranked,
                len(self._sampled),
                self.features,
                self.expected_false,
            ),
            *wording.about_sets(self.posterior, self.findings),
        ]
        return "\n".join(lines)

    @property
    def remarks(self) -> str:
        """What follows `answer`: the sparsity and the sampler. For the package's own use."""
        lines = [
            wording.about_sparsity(
                self.posterior, self.findings, len(self._sampled), self.features
            ),
            *([] if len(self._listed) or not self.posterior.caveat else [self.posterior.caveat]),
            *([self.diagnostics.verdict] if self.reliable else []),
        ]
        return "\n".join(lines)

    @property
    def separation(self) -> str:
        """A warning if the prior alone limits the weights, or "". For the package's own use."""
        return wording.about_separation(self.findings)

    def odds_ratios(self, top: int | None = None) -> "pd.DataFrame":
        """Odds ratios for ``classes[1]`` in the data's own units, with other columns held fixed.

        Parameters
        ----------
        top : int, optional
            How many of the likeliest features to give. By default they are those in `features`,
            the four likeliest of each set, and at least five. The covariates always follow.

        Returns
        -------
        data frame of shape (features + covariates, 11), indexed by name
            - ``odds_ratio``, ``lower``, ``upper``: the posterior median, and an equal-tailed 90%
              credible interval. Where the classes are separable these may overflow to 0 or
              infinity; ``log_odds_ratio``, ``log_lower`` and ``log_upper`` never do.
            - ``comparison``, ``step``: what is compared, in words, and the increase in the
              column's own units. For a standardised column, that is the power of ten nearest its
              standard deviation. For any other it is 1, and so it is for log counts per million,
              where it doubles 1 + CPM. A level of a text column is compared with the first level,
              and the first with the second; no pair comes twice.
            - ``probability``: as in `table`, and NaN where ``covariate`` is true.
            - ``reliable``: where it is false, no row can be relied on.

        Examples
        --------
        >>> import numpy as np, ggdbayes as gb
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(100, 200))
        >>> y = 4 * X[:, 7] > rng.logistic(size=100)
        >>> odds = gb.select(1000 * X, y, progress=False).odds_ratios(top=1)
        >>> odds.index[0], odds["comparison"].iloc[0], bool(odds["lower"].iloc[0] > 1)
        ('x7', 'per 1,000', True)
        """
        if top is None:
            members = [j for one in self.findings.sets for j in one.columns[:MOST_MEMBERS]]
            shown = np.isin(self._ranked, members)
            shown[: max(len(self._listed), LEAST_ODDS)] = True
            columns = self._ranked[shown]
        else:
            columns = self._ranked[: check_count("top", top, 0)]
        posterior, chances = self.posterior, self._probabilities
        table = odds_ratios(
            self.predictor.encoder, posterior.weights, columns, posterior.prior.covariates, chances
        )
        return table.assign(reliable=self.reliable)

    def predict_proba(self, X: Any) -> Array:
        """Posterior predictive probabilities for raw rows, as (row, 2), classes in sort order."""
        return self.posterior.predict_proba(X)

    def predict_interval(self, X: Any, prob: float = 0.9) -> Array:
        """A credible interval for each raw row's probability of ``classes[1]``, as (row, 2)."""
        return self.posterior.predict_interval(X, prob)

    def predict(self, X: Any) -> Array:
        """The more probable label for each raw row."""
        return self.posterior.predict(X)

    def signature(self, size: int | None = None) -> Signature:
        """A logistic regression on a few features that predicts nearly as the posterior does.

        Parameters
        ----------
        size : int, optional
            The number of features, covariates apart, up to 30. By default it is the least that
            explains 95% of what the features add to the posterior's predictions.

        Returns
        -------
        Signature
            It has `features`, `coef`, `intercept`, `path`, `predict` and `predict_proba`. Its fit
            to these rows is no estimate of its error on new ones.
        """
        projection = self.findings.projection
        if size is None:
            size = default_size(projection.divergences)
        elif (size := check_count("size", size, 0)) > len(projection.columns):
            raise InputError(
                f"size is {size}, but the signature's path ends at {len(projection.columns)} "
                "features; ask for no more, or use the selection's own predict_proba"
            )
        caveats = [CAVEAT]
        chosen = self._probabilities[list(projection.columns[:size])]
        if unsure := int((chosen < self.threshold).sum()):
            caveats.append(
                f"{unsure} of its features fell short of probability {self.threshold:g}, so others "
                "might serve as well."
            )
        if not self.reliable:
            caveats.append(self.diagnostics.verdict)
        covariates, encoder = self.posterior.prior.covariates, self.predictor.encoder
        return Signature(size, self.classes, tuple(caveats), projection, encoder, covariates)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the draws, the schema and the findings as one netCDF file, without the rows.

        `ggdbayes.load` and ``arviz.from_netcdf`` open it. If writing fails, any earlier file at
        `path` is left whole.
        """
        saving.save(self.posterior, self.findings, path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Selection":
        """Read a file that `save` wrote."""
        return cls(*saving.load(path))

    def to_frame(self) -> "pd.DataFrame":
        """`table`, with a column "reliable": where that is false, no row can be relied on."""
        return self._table.assign(reliable=self.reliable)

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain JSON values. `save` writes the whole model."""
        findings, low, median, high = self.findings, *Sparsity(self.posterior.q).quantiles
        content = {
            "statement": self.headline,
            "reliable": self.reliable,
            "verdict": self.diagnostics.verdict,
            "classes": self.classes,
            "n_rows": findings.rows,
            "n_groups": findings.groups,
            "threshold": self.threshold,
            "features": self.features,
            "expected_false": self.expected_false,
            "sets": self.sets,
            "set_probabilities": [one.probability for one in findings.sets],
            "sparsity": self.sparsity,
            "probability_sparse": self.probability_sparse,
            "q": {"median": median, "lower": low, "upper": high},
            "units": self.predictor.encoder.units,
            "table": _records(self._table),
            "covariates": _records(self.covariates),
            "odds_ratios": _records(self.odds_ratios()),
            "signature": self.signature().to_dict(),
            "notes": findings.notes,
        }
        return dict(json_values(content))

    @cached_property
    def _probabilities(self) -> Array:
        return np.abs(self.findings.mean_signs)

    @cached_property
    def _ranked(self) -> Array:
        """The columns that are not covariates, the likeliest first."""
        order = np.argsort(-self._probabilities, kind="stable")
        return order[~np.isin(order, self.posterior.prior.covariates)]

    @property
    def _listed(self) -> Array:
        return np.asarray(self._ranked[self._probabilities[self._ranked] >= self.threshold])

    @cached_property
    def _table(self) -> "pd.DataFrame":
        return self._describe_features(self._ranked)

    def _places(self, columns: Array) -> Any:
        """The set that each column is in, counting from 1."""
        import pandas as pd

        places = {j: k for k, one in enumerate(self.findings.sets, 1) for j in one.columns}
        return pd.array([places.get(j) for j in columns.tolist()], dtype="Int64")

    @cached_property
    def _sampled(self) -> Array:
        """The features that are not empty columns, whose weights are 0 in every draw."""
        return np.setdiff1d(self.posterior.weights.columns, self.posterior.prior.covariates)

    def _describe_features(self, columns: Array) -> "pd.DataFrame":
        weights = self.posterior.weights
        if len(columns) <= MOST_SHOWN:
            summary = _summary(np.concatenate(weights.take(columns)))
        else:
            summary = summarise(weights, _summary)[:, columns]
        return self._describe_signs(columns).assign(
            **dict(zip(SUMMARY, summary, strict=True)), set=self._places(columns)
        )

    def _describe_signs(self, columns: Array, mean_signs: Array | None = None) -> "pd.DataFrame":
        import pandas as pd

        signs = self.findings.mean_signs[columns] if mean_signs is None else mean_signs
        table = {"probability": np.abs(signs), "favours": self.classes[(signs > 0).astype(int)]}
        names = [self.posterior.feature_names[j] for j in columns]
        return pd.DataFrame(table, index=pd.Index(names, name="feature"))

    def _shown(self) -> "pd.DataFrame":
        count = int(np.clip(len(self._listed), wording.LEAST_SHOWN, MOST_SHOWN))
        table = _rounded(self._describe_features(self._ranked[:count]))
        if table["set"].isna().all():
            return table.drop(columns="set")
        return table.assign(set=table["set"].astype("string").fillna(""))

    def _headline(self) -> str:
        weights = (
            f"Weights are log odds of {self.classes.tolist()[1]!r} {self.predictor.encoder.units}, "
            f"with 90% credible intervals. {self.separation}"
        )
        return "\n".join([self.answer, self.remarks, weights.rstrip()])

    def __repr__(self) -> str:
        text = super().__repr__()
        if not self.posterior.prior.covariates:
            return text
        return f"{text}\n{COVARIATES}\n{plain(table_text(self._shown_covariates()))}"

    def _repr_html_(self) -> str:
        html = super()._repr_html_()
        if not self.posterior.prior.covariates:
            return html
        return f"{html}<div>{text_html(COVARIATES)}{table_html(self._shown_covariates())}</div>"

    def _shown_covariates(self) -> "pd.DataFrame":
        table = _rounded(self.covariates).rename_axis("covariate")
        return table.drop(columns="against") if (table["against"] == "").all() else table


def _summary(draws: Array) -> Array:
    """The mean and the interval's ends of (draw, weight), as (3, weight)."""
    return np.vstack([draws.mean(axis=0), quantiles(draws, INTERVAL)])


def _rounded(table: "pd.DataFrame") -> "pd.DataFrame":
    """For display. The last digits are Monte Carlo error, and a weight of 1e-40 is just 0."""
    numbers = table.select_dtypes(float).columns.drop("favours", errors="ignore")
    largest = float(table["weight"].abs().max())
    digits = max(2, 2 - int(np.floor(np.log10(largest)))) if largest > 0 else 2
    rounded = {c: table[c].round(2 if c == "probability" else digits) + 0.0 for c in numbers}
    return table.assign(**rounded)


def _records(table: "pd.DataFrame") -> list[dict[str, Any]]:
    return list(table.reset_index().to_dict("records"))
