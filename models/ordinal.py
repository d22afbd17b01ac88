"""An ordered outcome, such as a grade or a stage, by proportional odds.

Use it when the classes have an order. One weight a feature then serves for all of them, where
`gb.select` would fit one for each class. Code the grades 0, 1, 2 and so on.
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC

import ggdbayes as gb


def model(X, y=None, grades=4):
    scores = gb.sparse_scores("coef", X)
    # The cutpoints stand in for an intercept. Each gap between two is log-normal.
    base = dist.Normal(0, np.array([5] + [1] * (grades - 2))).to_event(1)
    ordered = dist.TransformedDistribution(base, dist.transforms.OrderedTransform())
    cutpoints = numpyro.sample("cutpoints", ordered)
    with numpyro.plate("row", X.shape[0]):
        numpyro.sample("y", dist.OrderedLogistic(scores, cutpoints), obs=y)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(100, 400)), np.pad([2.0, -2.0], (0, 398))
    y = np.digitize(X @ truth + rng.logistic(size=100), [-2, 0, 2])
    mcmc = MCMC(gb.SparseGibbs(model), num_warmup=100, num_samples=200, progress_bar=False)
    mcmc.run(jax.random.key(0), X, y)
    draws = mcmc.get_samples()
    numpyro.diagnostics.print_summary(draws | {"coef": draws["coef"][:, :4]}, group_by_chain=False)
