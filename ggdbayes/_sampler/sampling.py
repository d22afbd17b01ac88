"""The public entry to posterior sampling."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ggdbayes._base.arguments import check_choice, check_count, check_number, check_seed
from ggdbayes._base.arrays import Array
from ggdbayes._data.design import Design, check_numeric_design
from ggdbayes._model.padded_draws import PriorFill, padded
from ggdbayes._model.prior import Prior, check_prior
from ggdbayes._sampler.chains import Draws, Settings
from ggdbayes._sampler.result import Posterior
from ggdbayes._sampler.target import Target

KERNELS = ("auto", "nuts", "gibbs")
LEAST_EMPTY_SHARE = 0.1  # Fewer empty columns cost less to sample than to set aside.


def sample_posterior(
    X: Any,
    y: Any,
    *,
    q: Any = None,
    lam: Any = None,
    fit_intercept: bool = True,
    intercept_prior: Any = None,
    chains: int = 4,
    draws: int = 1000,
    warmup: int = 300,
    thin: int | None = None,
    kernel: str = "auto",
    target_accept: float | None = None,
    vectorized: bool | None = None,
    seed: int = 0,
    feature_names: Sequence[str] | None = None,
    progress: bool = True,
) -> Posterior:
    """Sample the Bayesian posterior of `logistic_model`.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, features)
        Used as given. The prior treats all columns alike, so put them on one scale first.
    y : labels of shape (rows,)
        Any two labels; the greater is the positive class.
    q, lam : positive number, or a NumPyro distribution over one, optional
        The prior on each weight is ∝ exp(−lam·|w|^q), with q in [0.01, 100]. Given a
        distribution, the parameter is inferred along with the weights. So is one that is left
        out: q is then log-uniform on [0.02, 2], and lam is such that the norm of a typical draw of
        the weights is LogNormal(ln 3, 1.5), which suits standardised columns.
    fit_intercept : bool
        Whether there is an intercept.
    intercept_prior : NumPyro distribution, optional
        Normal(0, 10) unless given.
    chains, draws, warmup : int
        The number of chains, and for each the draws kept and the moves discarded before them.
    thin : int, optional
        Moves for each draw kept. Raising it buys precision with time and no memory. By default
        it is chosen for the kernel and q.
    kernel : "auto", "nuts" or "gibbs"
        Both kernels sample the same posterior. "gibbs" is the faster, and "auto" takes it wherever
        it applies: q from 0.01 to 2, and an intercept prior that is a Normal centred at 0. "nuts"
        runs NUTS on the NumPyro model under `GGDReparam`, and "auto" keeps it for your own prior
        on q if that stays at 0.2 or above.
    target_accept : float, optional
        The acceptance probability to which a step size is tuned: by default 0.9 for "gibbs" and
        0.95 for "nuts", or 0.99 if q is below 0.5 or inferred. Raise it against divergences.
    vectorized : bool, optional
        Whether all chains move in one vectorised call, rather than in a thread a core. By default
        they do on a GPU and do not on a CPU.
    seed : int
        The same seed gives the same draws on the same machine.
    feature_names : sequence of str, optional
        By default a data frame's columns, or x0, x1, ….
    progress : bool
        Whether a long run shows progress on standard error.

    Returns
    -------
    Posterior
        The draws. Read ``diagnostics.verdict`` before relying on them.

    Raises
    ------
    InputError
        For bad input, and if the draws would not fit in memory.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 3))
    >>> y = 3 * X[:, 0] > rng.logistic(size=100)
    >>> posterior = sample_posterior(X, y, q=0.5, lam=1.0, progress=False)
    >>> posterior.coef.shape, posterior.diagnostics.ok
    ((4, 1000, 3), True)
    >>> float(posterior.prob_exceeds(1.0)[0]) > 0.99
    True
    """
    design = check_numeric_design(X, y, feature_names=feature_names)
    if target_accept is not None:
        target_accept = check_number("target_accept", target_accept, 0, 1)
    settings = Settings(
        chains=check_count("chains", chains),
        draws=check_count("draws", draws),
        warmup=check_count("warmup", warmup),
        thin=None if thin is None else check_count("thin", thin),
        seed=check_seed(seed),
        target_accept=target_accept,
        vectorized=vectorized,
        progress=progress,
    )
    prior = check_prior(
        q=q,
        lam=lam,
        fit_intercept=fit_intercept,
        intercept_prior=intercept_prior,
        columns=design.X.shape[1],
    )
    return draw_posterior(design, prior, settings, check_choice("kernel", kernel, KERNELS))


def draw_posterior(
    design: Design, prior: Prior, settings: Settings, kernel: str = "auto", doublings: int = 0
) -> Posterior:
    """`sample_posterior` on checked arguments. The result reads new rows by `design.encoder`.

    A Gibbs run that fails its checks goes on until it is twice as long, up to `doublings` times.
    The chains go on from where they are, and the number of draws stays the same.
    """
    columns = sampled_columns(design, prior)
    if len(columns) < design.X.shape[1]:
        narrow = design.with_columns(columns), prior.on_columns(columns)
        found = draw_posterior(*narrow, settings, kernel, doublings)
        q, lam = cast(float, prior.q), cast(float, prior.lam)
        return widened(found, design, prior, columns, PriorFill(q, -np.log(lam) / q, settings.seed))
    design = _own_copy(design)
    target = Target.of(design, prior)
    kernel = target.choose_kernel(kernel)
    if kernel == "nuts" or not doublings:
        return _posterior(design, prior, target.sample(settings, kernel), kernel, settings)
    with closing(target.lengthening(replace(settings, judged=True))) as runs:
        posterior = _posterior(design, prior, next(runs), kernel, settings)
        for _ in range(doublings):
            if posterior.diagnostics.ok:
                break
            posterior = _posterior(design, prior, next(runs), kernel, settings)
    return posterior


def sampled_columns(design: Design, prior: Prior) -> Array:
    """The columns that need a sampler. Given q and lam, an empty one's posterior is its prior."""
    width, fixed = design.X.shape[1], isinstance(prior.q, float) and isinstance(prior.lam, float)
    if fixed and len(columns := design.informative_columns) <= (1 - LEAST_EMPTY_SHARE) * width:
        return columns
    return np.arange(width)


def widened(
    posterior: Posterior, design: Design, prior: Prior, columns: Array, fill: PriorFill | None
) -> Posterior:
    """A posterior of some `columns` as one of all of `design`. The rest are `fill`, or else 0."""
    return replace(
        posterior,
        coef=padded(posterior.coef, columns, design.X.shape[1], fill),
        feature_names=design.encoder.feature_names,
        design=_own_copy(design),
        prior=prior,
    )


def _own_copy(design: Design) -> Design:
    """The result keeps the rows for its log-likelihood, and the caller may change them later."""
    table = replace(design.table, numbers=design.table.numbers.copy())
    return replace(design, table=table, fixed=design.encoder)


def _posterior(
    design: Design, prior: Prior, draws: Draws, kernel: str, settings: Settings
) -> Posterior:
    values: dict[str, Any] = {"intercept": None, "q": prior.q, "lam": prior.lam, **draws.sites}
    return Posterior(
        **values,
        feature_names=design.encoder.feature_names,
        classes=design.classes,
        kernel=kernel,
        thin=draws.thin,
        seed=settings.seed,
        sample_stats=draws.stats,
        design=design,
        prior=prior,
    )
