"""Logistic regression with a Gaussian prior whose width is learnt: Bayesian ridge.

Use it when many features each carry a little signal, and as the baseline that a sparse prior has
to beat: ``gb.compare(X, y, {"gaussian": model, "bridge": {"q": 0.5}})``.
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS


def model(X, y=None):
    rows, features = X.shape
    # With standardised columns, a row's score has a prior sd of about 3.
    sd = numpyro.sample("sd", dist.LogNormal(np.log(3 / np.sqrt(features)), 1.5))
    z = numpyro.sample("z", dist.Normal().expand([features]).to_event(1))
    coef = numpyro.deterministic("coef", sd * z)
    intercept = numpyro.sample("intercept", dist.Normal(0, 10))
    with numpyro.plate("row", rows):
        numpyro.sample("y", dist.Bernoulli(logits=X @ coef + intercept), obs=y)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(200, 6)), np.array([1, -1, 1, -1, 1, -1])
    y = (X @ truth > rng.logistic(size=200)).astype(int)
    kernel = NUTS(model, target_accept_prob=0.9)
    mcmc = MCMC(kernel, num_warmup=300, num_samples=500, progress_bar=False)
    mcmc.run(jax.random.key(0), X, y)
    mcmc.print_summary(exclude_deterministic=False)
