"""The result of `select`: which features matter, as lists and tables."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from ggdbayes._base.arguments import check_count
from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import ConvergenceWarning, InputError, warn
from ggdbayes._base.memory import blocks
from ggdbayes._base.results import Result, json_values, table_html, table_text, text_html
from ggdbayes._base.text import plain
from ggdbayes._model.predictor import Predictor
from ggdbayes._model.selected import INTERVAL, Findings, Projection
from ggdbayes._model.weights import quantiles, summarise
from ggdbayes._sampler.diagnostics import Diagnostics
from ggdbayes._sampler.result import KERNEL_NAMES, Posterior
from ggdbayes._study.selection import odds, saving, wording
from ggdbayes._study.selection.findings import names_of, ranked_entries, shown_entries
from ggdbayes._study.selection.odds import Term
from ggdbayes._study.selection.projection import default_size
from ggdbayes._study.selection.signature import Signature

if TYPE_CHECKING:
    import pandas as pd

MOST_SHOWN = 20
SUMMARY = ("weight", "lower", "upper")
COVARIATES = "Covariates, which are in every model:"


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Result):
    """Which features matter, as `select` returns it.

    Attributes
    ----------
    posterior : Posterior
        The draws behind it, with those of q. Its weights are on the encoded columns.
    """

    posterior: Posterior
    _findings: Findings
    _projection: Projection

    @property
    def threshold(self) -> float:
        """The probability that a feature or a set must reach to be listed."""
        return self._findings.threshold

    @property
    def classes(self) -> Array:
        """The labels in sort order, which is that of the columns of `predict_proba`."""
        return self.posterior.classes

    @property
    def positive(self) -> Any:
        """The label that a positive weight favours."""
        return self.posterior.positive

    @property
    def predictor(self) -> Predictor:
        """The draws as a classifier of raw rows."""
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
        """One row a variable, the likeliest first. Covariates are in `covariates`.

        "probability" is that it matters. The other columns describe its surest effect: "favours"
        is the class to which that points, "weight" its posterior mean, and "lower" and "upper" a
        90% credible interval. Where the effect is not that of a rising number, "comparison" names
        it, as in "III against I" or "missing against present". "set" is the variable's place in
        `sets` counting from 1, if it is in one.
        """
        return self._table.copy()

    @property
    def ranking(self) -> "pd.DataFrame":
        """`table` without the weights, which take a while to summarise among very many columns."""
        return self._rank(self._ranked)

    @property
    def covariates(self) -> "pd.DataFrame":
        """The covariates' weights, with the columns of `table`.

        Each level of a text column is shown less the reference level, which "against" names.
        "probability" is |P(w > 0) − P(w < 0)|.
        """
        import pandas as pd

        encoder, variables = self.predictor.encoder, self._findings.variables
        terms = odds.all_terms(encoder, [], self.posterior.prior.covariates)
        columns = [term.column for term in terms]
        entries = np.searchsorted(variables.columns, columns)
        signs = variables.probabilities[entries] * (2 * variables.favours[entries] - 1)
        counted = self._summarise(terms, lambda draws: np.sign(draws).mean(axis=0)[None], 1)[0]
        signs = np.where([term.against is None for term in terms], signs, counted)
        table = {
            "probability": np.abs(signs),
            "favours": self.predictor.classes[(signs > 0).astype(int)],
            **dict(zip(SUMMARY, self._summarise(terms, _mean_and_ends), strict=True)),
            "against": [
                f"{encoder.inputs([j])[0]}={odds.reference_of(encoder, j)}"
                if encoder.levels[j] is not None
                else ""
                for j in columns
            ],
        }
        names = [encoder.feature_names[j] for j in columns]
        return pd.DataFrame(table, index=pd.Index(names, name="feature"))

    @property
    def features(self) -> list[str]:
        """The variables whose probability reaches the threshold, the likeliest first."""
        return self._names(self._listed)

    @property
    def expected_false(self) -> float:
        """The expected number of entries in `features` that do not matter."""
        return self._findings.expected_false

    @property
    def sets(self) -> list[list[str]]:
        """Lists of correlated variables that reach the threshold together, but not alone."""
        return [self._names(np.array(one.columns)) for one in self._findings.sets]

    @property
    def set_table(self) -> "pd.DataFrame":
        """Each set's probability, the least correlation between its members, and the members."""
        import pandas as pd

        sets = self._findings.sets
        columns = {
            "probability": [one.probability for one in sets],
            "least_correlation": [one.least_correlation for one in sets],
            "features": self.sets,
        }
        return pd.DataFrame(columns, index=pd.Index(np.arange(len(sets)) + 1, name="set"))

    @property
    def probability_sparse(self) -> float | None:
        """The posterior probability that q is below 0.2. The default prior's is one half."""
        return None if (q := self._findings.sparsity) is None else q.probability

    @property
    def sparsity(self) -> str | None:
        """What q says of the signal: "sparse", "spread out" or "undecided".

        It is None if every column is a covariate, as is `probability_sparse`.
        """
        return None if (q := self._findings.sparsity) is None else wording.sparsity_verdict(q)

    @property
    def remarks(self) -> str:
        """In words, how sparse the signal is, which sampler ran, and the checks that it passed."""
        found = bool(len(self._listed) or self._findings.sets)
        features = len(self.posterior.weights.columns) - len(self.posterior.prior.covariates)
        sparsity = wording.about_sparsity(self._findings, features, found)
        passed = self.diagnostics.verdict if self.reliable else ""
        return f"{sparsity}\nDrawn by {KERNEL_NAMES[self.posterior.kernel]}. {passed}".strip()

    @property
    def separation(self) -> str:
        """In words, the odds ratios that only the prior limits, or "" if there are none."""
        return wording.about_limits(self.odds_ratios()) if self._findings.prior_limited else ""

    @property
    def methods(self) -> str:
        """A paragraph on the model and its probabilities, for a paper's methods section."""
        return wording.about_methods(self._findings, KERNEL_NAMES[self.posterior.kernel])

    def odds_ratios(self, top: int | None = None) -> "pd.DataFrame":
        """Odds ratios for `positive` in the data's own units, with other columns held fixed.

        Parameters
        ----------
        top : int, optional
            How many of the likeliest variables to give. By default they are those in `features`,
            the four likeliest of each set, and at least five. The covariates always follow.

        Returns
        -------
        data frame with a row for each effect, indexed by the name of its encoded column
            - ``odds_ratio``, ``lower``, ``upper``: the posterior median, and an equal-tailed 90%
              credible interval. These may overflow to 0 or infinity; ``log_odds_ratio``,
              ``log_lower`` and ``log_upper`` never do.
            - ``prior_limited``: where it is true, the data would allow a much larger effect. Read
              the ratio as at least ``lower``, or as at most ``upper`` if it is below 1. It is
              judged for the rows that are given by default.
            - ``comparison``, ``step``: what is compared, in words, and the increase in the
              column's own units. For a standardised column, that is the power of ten nearest its
              standard deviation. For any other it is 1, and so it is for log counts per million,
              where it doubles 1 + the rate. The levels of a text column are compared with one
              reference level, which is the first of a ``Categorical``.
            - ``probability``: the variable's, as in `table`, and NaN where ``covariate`` is true.
            - ``reliable``: where it is false, no row can be relied on.

        Examples
        --------
        >>> import numpy as np, ggdbayes as gb
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(100, 1000))
        >>> y = 4 * X[:, 7] > rng.logistic(size=100)
        >>> odds = gb.select(1000 * X, y, progress=False).odds_ratios(top=1)
        >>> odds.index[0], odds["comparison"].iloc[0], bool(odds["lower"].iloc[0] > 1)
        ('x7', 'per 1,000', True)
        """
        findings, encoder = self._findings, self.predictor.encoder
        entries = self._leading if top is None else self._ranked[: check_count("top", top, 0)]
        covariates = self.posterior.prior.covariates
        terms = odds.all_terms(encoder, findings.variables.columns[entries], covariates)
        summaries = self._summarise(terms, lambda draws: quantiles(draws, [0.5, *INTERVAL]))
        chances = self._probabilities_of([term.column for term in terms])
        table = odds.odds_table(
            encoder, terms, summaries, covariates, chances, findings.prior_limited
        )
        return table.assign(reliable=self.reliable)

    def predict_proba(self, X: Any) -> Array:
        """Posterior predictive probabilities for raw rows, as (row, 2), classes in sort order."""
        return self.posterior.predict_proba(X)

    def predict_interval(self, X: Any, prob: float = 0.9) -> Array:
        """A credible interval for each raw row's probability of `positive`, as (row, 2)."""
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
        projection = self._projection
        if size is None:
            size = default_size(projection.divergences)
        elif (size := check_count("size", size, 0)) > len(projection.columns):
            raise InputError(
                f"size is {size}, but the signature's path ends at {len(projection.columns)} "
                "features; ask for no more, or use the selection's own predict_proba"
            )
        caveats = []
        chosen = self._probabilities_of(list(projection.columns[:size]))
        if unsure := int((chosen < self.threshold).sum()):
            caveats.append(
                f"{unsure} of its features fell short of probability {self.threshold:g}, so others "
                "might serve as well."
            )
        if not self.reliable:
            caveats.append(self.diagnostics.verdict)
        covariates = self.posterior.prior.covariates
        return Signature.of(self.predictor, projection, covariates, size, caveats)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the draws, the schema and the findings as one netCDF file, without the rows.

        `ggdbayes.load` and ``arviz.from_netcdf`` open it. It prints the same once loaded. Among
        many columns the draws are rounded, and among very many they are thinned, which adds Monte
        Carlo error to predictions. If writing fails, any earlier file at `path` is left whole.
        """
        saving.save(self.posterior, self._findings, self._projection, path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Selection":
        """Read a file that `save` wrote. It warns if the chains had failed their checks."""
        selection = cls(*saving.load(path))
        if not selection.reliable:
            warn(selection.diagnostics.verdict, ConvergenceWarning)
        return selection

    def to_frame(self) -> "pd.DataFrame":
        """`table`, with a column "reliable": where that is false, no row can be relied on."""
        return self._table.assign(reliable=self.reliable)

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain JSON values. `save` writes the whole model."""
        findings, q = self._findings, self._findings.sparsity
        content = {
            "statement": self.headline,
            "reliable": self.reliable,
            "verdict": self.diagnostics.verdict,
            "classes": self.classes,
            "positive": self.positive,
            "kernel": self.posterior.kernel,
            "n_rows": findings.rows,
            "n_groups": findings.groups,
            "threshold": self.threshold,
            "features": self.features,
            "expected_false": self.expected_false,
            "sets": self.sets,
            "set_probabilities": [one.probability for one in findings.sets],
            "sparsity": self.sparsity,
            "probability_sparse": self.probability_sparse,
            "q": q and {"median": q.median, "lower": q.lower, "upper": q.upper},
            "units": self.predictor.encoder.units,
            "table": _records(self._table),
            "covariates": _records(self.covariates),
            "odds_ratios": _records(self.odds_ratios()),
            "signature": self.signature().to_dict(),
            "notes": findings.notes,
        }
        return dict(json_values(content))

    @cached_property
    def _ranked(self) -> Array:
        """The entries of the findings' variables that are features, the likeliest first."""
        return ranked_entries(self._findings.variables, self.posterior.prior.covariates)

    @cached_property
    def _leading(self) -> Array:
        findings = self._findings
        return shown_entries(findings.variables, self._ranked, findings.sets, self.threshold)

    @property
    def _listed(self) -> Array:
        """The encoded column that stands for each of `features`."""
        variables, entries = self._findings.variables, self._leading
        listed = entries[variables.probabilities[entries] >= self.threshold]
        return np.asarray(variables.columns[listed])

    @cached_property
    def _table(self) -> "pd.DataFrame":
        return self._describe(self._ranked)

    def _names(self, columns: Array) -> list[str]:
        return names_of(self.predictor.encoder, self._findings.variables, columns)

    def _probabilities_of(self, columns: list[int]) -> Array:
        """That of the variable behind each encoded column."""
        variables, sources = self._findings.variables, self.predictor.encoder.sources
        if variables.by_column:
            return variables.probabilities[columns]
        entries = np.searchsorted(sources[variables.columns], sources[columns])
        return np.asarray(variables.probabilities[entries])

    def _summarise(
        self, terms: list[Term], summary: Callable[[Array], Array], rows: int = 3
    ) -> Array:
        """`summary` of the terms' draws as (`rows`, term), from the reported draws if possible."""
        reported, found = self._findings.reported, np.empty((rows, len(terms)))
        held = {None, *reported.columns.tolist()}
        is_held = np.array([held.issuperset(term) for term in terms], bool)
        for weights, chosen in ((reported, is_held), (self.posterior.weights, ~is_held)):
            at, count = np.flatnonzero(chosen), weights.shape[0] * weights.shape[1]
            for part in blocks(len(at), 4 * count):
                draws = odds.effects(weights, [terms[k] for k in at[part]])
                found[:, at[part]] = summary(draws.reshape(count, -1))
        return found

    def _rank(self, entries: Array) -> "pd.DataFrame":
        import pandas as pd

        encoder, variables = self.predictor.encoder, self._findings.variables
        columns = variables.columns[entries]
        places = {j: k for k, one in enumerate(self._findings.sets, 1) for j in one.columns}
        table = {
            "probability": variables.probabilities[entries],
            "favours": self.predictor.classes[variables.favours[entries]],
            "set": pd.array([places.get(j) for j in columns.tolist()], dtype="Int64"),
            "comparison": [
                "" if variables.by_column else odds.comparison(encoder, j) for j in columns.tolist()
            ],
        }
        return pd.DataFrame(table, index=pd.Index(self._names(columns), name="feature"))

    def _describe(self, entries: Array) -> "pd.DataFrame":
        """The rows of `table` for some entries."""
        encoder, variables = self.predictor.encoder, self._findings.variables
        columns, found = variables.columns[entries], np.empty((len(SUMMARY), len(entries)))
        own = np.ones(len(entries), bool)
        if len(entries) > MOST_SHOWN:
            # A plain weight that is not reported can be summarised with all the others at once.
            found = summarise(self.posterior.weights, _mean_and_ends)[:, columns]
            own = np.isin(columns, self._findings.reported.columns)
            own |= np.isin(encoder.sources[columns], list(odds.reference_columns(encoder)))
        terms = odds.leading_terms(encoder, columns[own])
        if variables.by_column:
            terms = [Term(term.column) for term in terms]
        found[:, own] = self._summarise(terms, _mean_and_ends)
        table = self._rank(entries).assign(**dict(zip(SUMMARY, found, strict=True)))
        return table[["probability", "favours", *SUMMARY, "set", "comparison"]]

    def _shown(self) -> "pd.DataFrame":
        table = _rounded(self._describe(self._leading[:MOST_SHOWN]))
        return _without_blanks(table.assign(set=table["set"].astype("string").fillna("")))

    def _headline(self) -> str:
        findings, posterior, encoder = self._findings, self.posterior, self.predictor.encoder
        total, listed = len(self._ranked), self._listed
        used = np.isin(encoder.sources, encoder.sources[posterior.weights.columns])
        empty = int(np.count_nonzero(~used[findings.variables.columns]))
        data = wording.about_rows(findings, bool(posterior.prior.covariates and total), empty)
        shown = findings.variables.columns[self._leading].tolist()
        units = odds.units_of(encoder, [*shown, *posterior.prior.covariates])
        lines = [
            "" if self.reliable else f"NOT RELIABLE. {self.diagnostics.verdict}",
            *findings.notes,
            wording.about_features(findings, self._rank(self._leading), total, data),
            wording.about_gaps(self._names(listed[encoder.is_gap[listed]])),
            *wording.about_sets(findings, self.sets),
            self.remarks,
            self.separation,
            f"Weights are log odds of {self.positive!r} {units}, with 90% credible intervals.",
        ]
        return "\n".join(line for line in lines if line)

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
        return _without_blanks(_rounded(self.covariates).rename_axis("covariate"))


def _mean_and_ends(draws: Array) -> Array:
    """The mean and the interval's ends of (draw, weight), as (3, weight)."""
    return np.vstack([draws.mean(axis=0), quantiles(draws, INTERVAL)])


def _without_blanks(table: "pd.DataFrame") -> "pd.DataFrame":
    """For display, without the columns that are empty in every row."""
    return table.loc[:, [bool((table[name].astype(str) != "").any()) for name in table]]


def _rounded(table: "pd.DataFrame") -> "pd.DataFrame":
    """For display. The last digits are Monte Carlo error, and a weight of 1e-40 is just 0."""
    numbers = table.select_dtypes(float).columns.drop("favours", errors="ignore")
    largest = float(table["weight"].abs().max())
    digits = max(2, 2 - int(np.floor(np.log10(largest)))) if largest > 0 else 2
    rounded = {c: table[c].round(2 if c == "probability" else digits) + 0.0 for c in numbers}
    return table.assign(**rounded)


def _records(table: "pd.DataFrame") -> list[dict[str, Any]]:
    return list(table.reset_index().to_dict("records"))
