"""Logistic regression under the prior that `gb.select` and `gb.sample_posterior` use by default.

Use it to see that prior in full, or to carry it into a model of your own. Standardise the columns
first. NUTS can sample it with a handful of features. On wide data use `gb.select`, whose sampler
is made for small q.

The shape q is log-uniform on [0.02, 2]. The GGD gives only the direction of the weights, and so
says which features matter. Their norm, which is about the sd of a row's score, is half-normal. The
GGD's own heavy tail would let it grow without limit wherever the rows are nearly separable.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

import ggdbayes as gb


def model(X, y=None):
    rows, features = X.shape
    q = numpyro.sample("q", dist.LogUniform(0.02, 2.0))
    # Any lam gives the same direction. This one keeps the draws within the range of float32.
    prior = gb.GGD(q=q, lam=1 / q).expand([features]).to_event(1)
    with numpyro.handlers.reparam(config={"direction": gb.GGDReparam()}):
        direction = numpyro.sample("direction", prior)
    direction /= jnp.abs(direction).max()  # So that no square overflows.
    norm = numpyro.sample("norm", dist.HalfNormal(5.0))
    coef = numpyro.deterministic("coef", norm * direction / jnp.linalg.norm(direction))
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
