"""Logistic regression with the regularised horseshoe prior of Piironen and Vehtari (2017).

Use it when you can guess how many features matter, and as the sparse baseline for a GGD prior:
``gb.compare(X, y, {"horseshoe": model, "bridge": {"q": 0.5}})``. Its slab keeps large weights
finite on separable data. It needs small steps, so look at the count of divergences.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS


def model(X, y=None, relevant=3, slab_scale=2.0, slab_df=4.0):
    rows, features = X.shape
    relevant = min(relevant, features / 2)
    # The scale at which about that many weights escape shrinkage. A label has noise of about 2.
    guess = relevant / (features - relevant) * 2 / np.sqrt(rows)
    overall = guess * numpyro.sample("overall", dist.HalfCauchy(1))
    slab = slab_scale**2 * numpyro.sample("slab", dist.InverseGamma(slab_df / 2, slab_df / 2))
    with numpyro.plate("feature", features):
        width = overall * numpyro.sample("local", dist.HalfCauchy(1))
        z = numpyro.sample("z", dist.Normal())
    coef = numpyro.deterministic("coef", z * width / jnp.sqrt(1 + width**2 / slab))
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
