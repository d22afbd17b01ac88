"""Softmax regression with a GGD prior on each class's weights.

Use it for three or more classes, coded 0, 1, 2, …, when each class is marked by a few features.
No class is a reference, so their order does not matter. The data see only differences between
classes; the prior then favours the sparsest weights with those differences.
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

import ggdbayes as gb


def model(X, y=None, classes=3, q=0.5, lam=2.0):
    prior = gb.GGD(q=q, lam=lam).expand([X.shape[1], classes]).to_event(2)
    with numpyro.handlers.reparam(config={"coef": gb.GGDReparam()}):
        coef = numpyro.sample("coef", prior)
    # Adding a constant to every intercept changes nothing, so they sum to zero.
    intercept = numpyro.sample("intercept", dist.ZeroSumNormal(5.0, event_shape=(classes,)))
    with numpyro.plate("row", X.shape[0]):
        numpyro.sample("y", dist.Categorical(logits=X @ coef + intercept), obs=y)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(200, 6)), 2 * np.eye(6, 3)
    y = np.argmax(X @ truth + rng.gumbel(size=(200, 3)), axis=1)
    mcmc = MCMC(NUTS(model), num_warmup=300, num_samples=500, progress_bar=False)
    mcmc.run(jax.random.key(0), X, y)
    mcmc.print_summary(exclude_deterministic=False)
