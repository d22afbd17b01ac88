"""Lq logistic regression that learns the prior's shape q and its strength lam.

Use it when you do not know how sparse the weights are. Expect a wide posterior for q unless there
are many weights that the data pin down. The prior is put on the weights' standard deviation, and
lam follows from it: a prior on lam itself would tie q to the weights' size.
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

import ggdbayes as gb


def model(X, y=None):
    rows, features = X.shape
    q = numpyro.sample("q", dist.LogUniform(0.2, 2.0))
    # With standardised columns, a row's score has a prior sd of about 3.
    sd = numpyro.sample("sd", dist.LogNormal(np.log(3 / np.sqrt(features)), 1.5))
    prior = gb.GGD(q=q, sd=sd)
    numpyro.deterministic("lam", prior.lam)
    with numpyro.handlers.reparam(config={"coef": gb.GGDReparam()}):
        coef = numpyro.sample("coef", prior.expand([features]).to_event(1))
    intercept = numpyro.sample("intercept", dist.Normal(0, 10))
    with numpyro.plate("row", rows):
        numpyro.sample("y", dist.Bernoulli(logits=X @ coef + intercept), obs=y)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(200, 6)), np.array([2, -2, 0, 0, 0, 0])
    y = (X @ truth > rng.logistic(size=200)).astype(int)
    kernel = NUTS(model, target_accept_prob=0.95)
    mcmc = MCMC(kernel, num_warmup=300, num_samples=500, progress_bar=False)
    mcmc.run(jax.random.key(0), X, y)
    mcmc.print_summary(exclude_deterministic=False)
