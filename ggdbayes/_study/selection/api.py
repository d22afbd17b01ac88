"""The public entry to feature selection."""

from dataclasses import replace
from typing import Any

import numpy as np

from ggdbayes._base.arguments import check_count, check_number, check_seed
from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import ConvergenceWarning, warn
from ggdbayes._data.design import Design, check_design
from ggdbayes._data.subjects import repeated_subject_notes
from ggdbayes._model.prior import check_prior
from ggdbayes._model.selected import Findings
from ggdbayes._sampler.chains import Settings
from ggdbayes._sampler.result import Posterior
from ggdbayes._sampler.sampling import draw_posterior, widened
from ggdbayes._study.selection.projection import project
from ggdbayes._study.selection.result import Selection
from ggdbayes._study.selection.sets import find_sets

CHAINS, DRAWS, WARMUP = 4, 500, 100
# A run that fails goes on until it is twice as long, at most this often, and only while the entries
# of X times that growth stay within a limit. Past it, the user should decide on the wait.
MOST_DOUBLINGS, GROWN_ENTRIES = 4, 5_500_000
SPARSE_COST = 14  # A stored entry of a sparse matrix costs as much as this many dense ones.


def select(
    X: Any,
    y: Any,
    *,
    covariates: Any = None,
    groups: Any = None,
    positive: Any = None,
    threshold: float = 0.9,
    expected_features: float | None = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    chains: int = CHAINS,
    draws: int = DRAWS,
    thin: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Selection:
    """Find the features that matter, from a posterior that learns how sparse the signal is.

    Parameters
    ----------
    X : data frame, array or sparse matrix of shape (rows, features)
        Raw rows, which may hold text, dates and missing values.
    y : labels of shape (rows,)
        Any two labels.
    covariates : list of column names or positions, optional
        Columns that stay in every model, under a weak normal prior. Features are judged given them.
    groups : a value for each row, or the name of a column, optional
        Marks the rows of one subject. Each group counts once in the likelihood.
    positive : label, optional
        The class that a positive weight favours. By default it is the greater label.
    threshold : float in (0, 1)
        The probability that a feature or a set must reach to be listed.
    expected_features : number, optional
        About how many features you expect to matter. It narrows the prior on q.
    standardize : bool
        Whether to scale numeric columns to mean 0 and sd 1, which the prior assumes. Sparse X and
        columns of 0 and 1 are never scaled.
    fit_intercept : bool
        Whether there is an intercept.
    chains, draws : int
        The number of chains, at least 2, and the draws kept from each.
    thin : int, optional
        Moves for each draw kept. Raising it buys precision with time and no memory. By default the
        sampler chooses, and a run that fails its checks goes on for longer.
    seed : int
        The same seed gives the same result on the same machine.
    progress : bool
        Whether a long run shows progress on standard error.

    Returns
    -------
    Selection
        Print it for the answer in words. Its numbers are estimates by MCMC, and not guarantees.

    Warns
    -----
    ConvergenceWarning
        If the chains fail their checks, when `reliable` is false too.
    InputWarning
        If a column looks like a repeated subject's identifier and `groups` is not given.

    Examples
    --------
    >>> import numpy as np, ggdbayes as gb
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 200))
    >>> y = 4 * X[:, 7] > rng.logistic(size=100)
    >>> gb.select(X, y, progress=False).features
    ['x7']
    """
    design = check_design(
        X, y, standardize=standardize, covariates=covariates, groups=groups, positive=positive
    )
    selection = select_features(
        design,
        threshold=check_number("threshold", threshold, 0, 1),
        expected_features=expected_features,
        fit_intercept=bool(fit_intercept),
        chains=check_count("chains", chains, 2),
        draws=check_count("draws", draws),
        thin=None if thin is None else check_count("thin", thin),
        seed=check_seed(seed),
        progress=progress,
    )
    for note in selection.findings.notes:
        warn(note)
    if not selection.reliable:
        warn(selection.diagnostics.verdict, ConvergenceWarning)
    return selection


def select_features(
    design: Design,
    *,
    threshold: float = 0.9,
    expected_features: float | None = None,
    fit_intercept: bool = True,
    chains: int = CHAINS,
    draws: int = DRAWS,
    thin: int | None = None,
    seed: int = 0,
    progress: bool = False,
) -> Selection:
    """`select` on checked arguments. It issues no warning: the result holds them."""
    columns = design.informative_columns
    used = design if len(columns) == design.X.shape[1] else design.with_columns(columns)
    prior = check_prior(
        q=None,
        lam=None,
        fit_intercept=fit_intercept,
        columns=len(columns),
        covariates=used.covariate_columns,
        expected_features=expected_features,
    )
    settings = Settings(
        chains=chains, draws=draws, warmup=WARMUP, thin=thin, seed=seed, progress=progress
    )
    entries = min(len(used) * len(columns), SPARSE_COST * used.X.size + 1)
    affordable = int(np.log2(max(GROWN_ENTRIES / entries, 1)))
    doublings = min(MOST_DOUBLINGS, affordable) if thin is None and draws >= DRAWS else 0
    posterior = draw_posterior(used, prior, settings, "gibbs", doublings)
    selection = summarize(posterior, threshold, expected_features)
    return selection if used is design else _with_empty_columns(selection, design, columns)


def _with_empty_columns(selection: Selection, design: Design, columns: Array) -> Selection:
    """A selection among some `columns` as one among all. The others have weight 0."""
    posterior, found = selection.posterior, selection.findings
    prior = replace(posterior.prior, covariates=tuple(design.covariate_columns.tolist()))
    posterior = replace(posterior, saved_diagnostics=posterior.diagnostics)
    mean_signs = np.zeros(design.X.shape[1])
    mean_signs[columns] = found.mean_signs

    def moved(part: Any) -> Any:
        return replace(part, columns=tuple(int(columns[j]) for j in part.columns))

    findings = replace(
        found,
        mean_signs=mean_signs,
        sets=tuple(map(moved, found.sets)),
        projection=moved(found.projection),
        notes=tuple(repeated_subject_notes(design)),
    )
    return Selection(widened(posterior, design, prior, columns, None), findings)


def summarize(
    posterior: Posterior, threshold: float, expected_features: float | None = None
) -> Selection:
    """The selection that a posterior's draws make."""
    design, signs = posterior.design, posterior.signs
    probabilities, intercept = np.abs(signs.means), posterior.intercept is not None
    findings = Findings(
        mean_signs=signs.means,
        sets=find_sets(design, posterior.coef, signs, probabilities, threshold),
        projection=project(design, signs.predictions, probabilities, intercept),
        separated=signs.separated,
        threshold=threshold,
        expected_features=None if expected_features is None else float(expected_features),
        rows=len(design),
        groups=None if design.groups is None else int(design.groups.max()) + 1,
        notes=tuple(repeated_subject_notes(design)),
    )
    return Selection(posterior, findings)
