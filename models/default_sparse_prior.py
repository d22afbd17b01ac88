"""Logistic regression under the prior that `gb.select` and `gb.sample_posterior` use by default.

Use it to see that prior in full, or to carry it into a model of your own. Standardise the columns
first. NUTS can sample it with a handful of features. On wide data use `gb.select`, whose sampler
is made for small q.

The shape q is log-uniform on [0.02, 2]. The scale follows from the norm of a typical draw of the
weights, which is about the sd of a row's score. The weights' standard deviation would be no guide
at small q, because it comes from tails that so few draws never reach.
"""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS
from scipy.special import gammainccinv, logsumexp

import ggdbayes as gb

# The typical norm is tabulated at these values of q, so that JAX can differentiate it.
QS = np.logspace(-2, 1, 139)


@cache
def log_typical_norms(features):
    """For each of `QS`, ln of the norm of weights of scale 1 that are placed at their quantiles."""
    tails, shapes = (np.arange(features) + 0.5) / features, 1 / QS[:, None]
    log_sizes = shapes * np.log(gammainccinv(shapes, tails))  # |w|^q is Gamma(1/q).
    return logsumexp(2 * log_sizes, axis=1) / 2


def model(X, y=None):
    rows, features = X.shape
    q = numpyro.sample("q", dist.LogUniform(0.02, 2.0))
    norm = numpyro.sample("norm", dist.LogNormal(np.log(3), 1.5))
    # The logarithm grows about as 1/q, so its product with q is the smoother curve to interpolate.
    log_typical = jnp.interp(jnp.log(q), np.log(QS), QS * log_typical_norms(features)) / q
    log_scale = jnp.log(norm) - log_typical  # At small q the scale itself would underflow.
    numpyro.deterministic("lam", jnp.exp(-q * log_scale))
    prior = gb.GGD(q=q, log_scale=log_scale).expand([features]).to_event(1)
    with numpyro.handlers.reparam(config={"coef": gb.GGDReparam()}):
        coef = numpyro.sample("coef", prior)
    intercept = numpyro.sample("intercept", dist.Normal(0, 10))
    with numpyro.plate("row", rows):
        numpyro.sample("y", dist.Bernoulli(logits=X @ coef + intercept), obs=y)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(200, 6)), np.array([2, -2, 0, 0, 0, 0])
    y = (X @ truth > rng.logistic(size=200)).astype(int)
    kernel = NUTS(model, target_accept_prob=0.99)
    mcmc = MCMC(kernel, num_warmup=300, num_samples=500, progress_bar=False)
    mcmc.run(jax.random.key(0), X, y)
    mcmc.print_summary(exclude_deterministic=False)
