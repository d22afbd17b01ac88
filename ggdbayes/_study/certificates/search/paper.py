"""The paper's recipe: Q centred on a MAP estimate, with one λ̃ and q̃ tuned through eq. (3)."""

import numpy as np
from scipy import sparse

from ggdbayes._base.arrays import Array
from ggdbayes._bounds.accounting import counted_errors
from ggdbayes._bounds.methods import widening
from ggdbayes._bounds.split import Split
from ggdbayes._bounds.terms.divergence import exact_kl
from ggdbayes._bounds.terms.tuning import WidthTuner, row_norms
from ggdbayes._model.certified import Claim, Model, Settings
from ggdbayes._model.coordinates import Coordinates
from ggdbayes._study.certificates.search.fits import starting_fits

PATH_FEATURES = 64  # Beyond this size the KL has always outgrown the gain.
REFINED = 3  # Centres, of those best in a coarse scan, whose λ̃ and q̃ are tuned in full.
COIN = 0.4  # From this Gibbs error up, `bound` is above 0.8 however many rows there are.
SAME_NOISE = 0.01  # Nats a weight: the KL between Gaussians whose widths differ by 10%.
ALTERNATIVES = 'The methods "occam" and "holdout" need fewer rows.'


def search(split: Split, settings: Settings, progress: bool) -> list[Model]:
    """For each prior q, the MAP fit of a path whose tuned Q promises the least bound."""
    fits = starting_fits(split.design, settings, PATH_FEATURES, progress)
    return _tuned_models(split, settings, fits)


def around(split: Split, settings: Settings, centre: Array) -> list[Model]:
    """`search`, for models whose weights are exactly `centre`."""
    return _tuned_models(split, settings, [centre])


def coin_notes(split: Split, model: Model, claim: Claim) -> list[str]:
    """Why the tuned Q says nothing, if its error is near a coin's or its bound is above a half."""
    Q, P, error, n = model.posterior, model.prior, claim.empirical_error, len(claim.rows)
    assert Q is not None and P is not None and claim.gibbs_bound is not None
    if error >= COIN:
        centre_error = counted_errors(split, Q.loc)[0].error
        return [f"{why_a_coin(Q, P, error, centre_error, split.n_features)} {ALTERNATIVES}"]
    if claim.gibbs_bound < 0.5:
        return []
    return [
        f"The bound cannot show that this Q is better than a coin. Its error is {error:.1%}, but "
        f"its charges of {sum(claim.nats.values()):.3g} nats are too many for {n:,} rows. "
        + ALTERNATIVES
    ]


def why_a_coin(
    Q: Coordinates, P: Coordinates, error: float, centre_error: float, n_features: int
) -> str:
    """Two sentences on a Q whose Gibbs error is at least `COIN`."""
    state = "is worse than a coin" if error > 1 - COIN else "is no better than a coin"
    if error <= 1 - COIN and exact_kl(Q._replace(loc=P.loc), P).value < SAME_NOISE * len(Q.loc):
        state = f"has collapsed to the prior's width, and {state}"
    cause = f"is wrong on {centre_error:.1%} of the rows"
    if not (used := np.count_nonzero(Q.loc[:n_features])):
        cause = "uses no feature"
    elif centre_error < COIN:
        cause += f", but the noise on its {len(Q.loc):,} weights drowns the {used:,} in use"
    return f"This Q {state}: its error is {error:.1%}. Its centre {cause}."


def _tuned_models(split: Split, settings: Settings, centres: list[Array]) -> list[Model]:
    """For each prior q, the centre and the Q that eqs. (2) to (4) like best.

    A covariate's scale is wider by the same ratio in P and in Q, as if its column were larger.
    """
    X, signs = split.bound_data
    norms, margins = row_norms(X), [signs * (X @ centre) for centre in centres]
    delta = settings.delta / len(settings.prior_q)
    models = []
    for q in settings.prior_q:
        wider = widening(split, q)
        if wider.any():
            norms = row_norms(X @ sparse.diags_array(np.exp(wider)))
        tuners = [
            WidthTuner(
                margin, norms, centre / np.exp(wider), prior_q=q, prior_log_scale=None, delta=delta
            )
            for margin, centre in zip(margins, centres, strict=True)
        ]
        scans = [tuner.scan() for tuner in tuners]
        leaders = np.argsort([scan.estimate for scan in scans], kind="stable")[:REFINED]
        tuned, centre = min(
            ((tuners[i].refine(scans[i]), centres[i]) for i in leaders),
            key=lambda pair: pair[0].estimate,
        )
        prior = Coordinates(
            np.zeros(len(centre)), tuned.prior_log_scale + wider, np.full(len(centre), q)
        )
        Q = Coordinates(centre, tuned.log_scale + wider, np.full(len(centre), tuned.q))
        models.append(Model(centre, prior, Q))
    return models
