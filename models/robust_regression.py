"""A continuous outcome with outliers, by Student's t noise.

Use it when a few wild values of y would swamp a fit with normal noise, such as that of `gb.select`.
The priors suit a y whose bulk has a spread near 1, so divide y by its interquartile range first.
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC

import ggdbayes as gb


def model(X, y=None, df=3.0):
    scores = gb.sparse_scores("coef", X, scale=1.0)
    intercept = numpyro.sample("intercept", dist.Normal(0, 5))
    # This prior keeps the noise away from 0, where so many features could fit every row.
    sigma = numpyro.sample("sigma", dist.LogNormal(-0.7, 0.7))
    with numpyro.plate("row", X.shape[0]):
        numpyro.sample("y", dist.StudentT(df, intercept + scores, sigma), obs=y)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(100, 400)), np.pad([0.7, -0.5], (0, 398))
    y = X @ truth + rng.normal(0, 0.4, 100)
    y[:8] += 30  # These rows were recorded wrongly.
    mcmc = MCMC(gb.SparseGibbs(model), num_warmup=100, num_samples=200, progress_bar=False)
    mcmc.run(jax.random.key(0), X, y)
    draws = mcmc.get_samples()
    numpyro.diagnostics.print_summary(draws | {"coef": draws["coef"][:, :4]}, group_by_chain=False)
