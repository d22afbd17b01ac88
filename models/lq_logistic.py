"""Logistic regression with a GGD prior of fixed shape and strength: the paper's model.

Use it when you know q and lam, say from `gb.LqLogisticRegressionCV`, or as the start of a model
of your own. Its mode is the estimate of `gb.fit_map`, apart from the intercept's weak prior.
`gb.sample_posterior` samples this same model faster.
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

import ggdbayes as gb


def model(X, y=None, q=0.5, lam=2.0):
    # For q < 1 the density has a cusp at 0, and NUTS does not mix without this.
    with numpyro.handlers.reparam(config={"coef": gb.GGDReparam()}):
        coef = numpyro.sample("coef", gb.GGD(q=q, lam=lam).expand([X.shape[1]]).to_event(1))
    intercept = numpyro.sample("intercept", dist.Normal(0, 10))
    with numpyro.plate("row", X.shape[0]):
        numpyro.sample("y", dist.Bernoulli(logits=X @ coef + intercept), obs=y)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(200, 6)), np.array([2, -2, 0, 0, 0, 0])
    y = (X @ truth > rng.logistic(size=200)).astype(int)
    mcmc = MCMC(NUTS(model), num_warmup=300, num_samples=500, progress_bar=False)
    mcmc.run(jax.random.key(0), X, y)
    mcmc.print_summary(exclude_deterministic=False)
