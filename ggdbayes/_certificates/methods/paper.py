"""The paper's recipe: Q centred on a MAP estimate, with one λ̃ and q̃ tuned through eq. (3)."""

import numpy as np

from ggdbayes._certificates.accounting import Model, Product
from ggdbayes._certificates.split import Problem
from ggdbayes._data.inputs import Array
from ggdbayes._terms.tuning import WidthTuner, row_norms

REFINED = 3  # Centres, of those best in a coarse scan, whose λ̃ and q̃ are tuned in full.


def paper_models(
    problem: Problem, centres: list[Array], *, prior_q: tuple[float, ...], delta: float
) -> list[Model]:
    """For each prior q, the centre and the Q that eqs. (2) to (4) like best."""
    X, signs = problem.bound_data
    norms, margins = row_norms(X), [signs * (X @ centre) for centre in centres]
    models = []
    for q in prior_q:
        tuners = [
            WidthTuner(
                margin, norms, centre, prior_q=q, prior_log_scale=None, delta=delta / len(prior_q)
            )
            for margin, centre in zip(margins, centres, strict=True)
        ]
        scans = [tuner.scan() for tuner in tuners]
        leaders = np.argsort([scan.estimate for scan in scans], kind="stable")[:REFINED]
        tuned, centre = min(
            ((tuners[i].refine(scans[i]), centres[i]) for i in leaders),
            key=lambda pair: pair[0].estimate,
        )
        prior = Product.alike(np.zeros(len(centre)), q, tuned.prior_log_scale)
        models.append(Model(centre, prior, Product.alike(centre, tuned.q, tuned.log_scale)))
    return models
