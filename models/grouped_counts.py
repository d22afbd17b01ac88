"""Counts with a random intercept for each site, and many more features than rows.

Use it when rows from one clinic, batch or plate share a baseline rate. If the counts vary more
than a Poisson allows, observe ``dist.NegativeBinomial2(rates, concentration)`` instead.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC

import ggdbayes as gb


def model(X, site, sites, y=None):
    # On the log scale, a norm of 1 already changes the rate by a factor of e from row to row.
    scores = gb.sparse_scores("coef", X, scale=1.0)
    intercept = numpyro.sample("intercept", dist.Normal(0, 5))
    site_sd = numpyro.sample("site_sd", dist.HalfNormal(1))
    with numpyro.plate("site", sites):
        offsets = site_sd * numpyro.sample("site_z", dist.Normal())
    with numpyro.plate("row", X.shape[0]):
        numpyro.sample("y", dist.Poisson(jnp.exp(intercept + offsets[site] + scores)), obs=y)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(120, 1500)), np.pad([0.8, -0.7], (0, 1498))
    site = np.arange(120) % 8
    y = rng.poisson(np.exp(1 + rng.normal(0, 0.5, 8)[site] + X @ truth))
    mcmc = MCMC(gb.SparseGibbs(model), num_warmup=100, num_samples=200, progress_bar=False)
    mcmc.run(jax.random.key(0), X, site, 8, y)
    draws = mcmc.get_samples()
    numpyro.diagnostics.print_summary(draws | {"coef": draws["coef"][:, :4]}, group_by_chain=False)
