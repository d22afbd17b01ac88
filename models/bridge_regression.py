"""Linear regression with a GGD prior: the Bayesian bridge, and the Bayesian lasso at q = 1.

Use it for a continuous response with few relevant features. Standardise the columns and the
response first, since the priors below are on that scale.
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

import ggdbayes as gb


def model(X, y=None, q=0.5, lam=4.0):
    with numpyro.handlers.reparam(config={"coef": gb.GGDReparam()}):
        coef = numpyro.sample("coef", gb.GGD(q=q, lam=lam).expand([X.shape[1]]).to_event(1))
    intercept = numpyro.sample("intercept", dist.Normal(0, 2))
    noise = numpyro.sample("noise", dist.HalfNormal(1))
    with numpyro.plate("row", X.shape[0]):
        numpyro.sample("y", dist.Normal(X @ coef + intercept, noise), obs=y)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(200, 6)), np.array([0.6, -0.6, 0, 0, 0, 0])
    y = X @ truth + rng.normal(scale=0.5, size=200)
    mcmc = MCMC(NUTS(model), num_warmup=300, num_samples=500, progress_bar=False)
    mcmc.run(jax.random.key(0), X, y)
    mcmc.print_summary(exclude_deterministic=False)
