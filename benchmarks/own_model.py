"""`SparseGibbs` beside NUTS with `GGDReparam`, on wide counts with a random intercept.

    python benchmarks/own_model.py [--likelihood poisson|negative-binomial] [--draws 4000 1000]

The data are 120 x 1500 with two true features. Each kernel runs one chain after 300 draws of
warm-up, in float32. Times are CPU seconds, and include compiling and the pilot run.
"""

import argparse
import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS

import ggdbayes as gb

ROWS, FEATURES, SITES, TRUTH, CONCENTRATION, WARMUP = 120, 1500, 8, (0.8, -0.7), 5.0, 300


def model(X, site, y, overdispersed):
    scores = gb.sparse_scores("coef", X)
    intercept = numpyro.sample("intercept", dist.Normal(0, 5))
    site_sd = numpyro.sample("site_sd", dist.HalfNormal(1))
    with numpyro.plate("site", SITES):
        offsets = site_sd * numpyro.sample("site_z", dist.Normal())
    rates = jnp.exp(intercept + offsets[site] + scores)
    if overdispersed:
        concentration = numpyro.sample("concentration", dist.LogNormal(1.5, 1))
        numpyro.sample("y", dist.NegativeBinomial2(rates, concentration), obs=y)
    else:
        numpyro.sample("y", dist.Poisson(rates), obs=y)


def simulate(overdispersed, seed):
    rng = np.random.default_rng(seed)
    X, site = rng.normal(size=(ROWS, FEATURES)), np.arange(ROWS) % SITES
    rates = np.exp(1 + X[:, :2] @ TRUTH + rng.normal(0, 0.5, SITES)[site])
    if overdispersed:
        rates *= rng.gamma(CONCENTRATION, 1 / CONCENTRATION, ROWS)
    return X, site, rng.poisson(rates), overdispersed


def measure(name, kernel, draws, data, seed):
    """Print a kernel's line, and return its least effective draws a second."""
    start = time.process_time()
    mcmc = MCMC(kernel, num_warmup=WARMUP, num_samples=draws, progress_bar=False)
    mcmc.run(jax.random.key(seed), *data)
    found = jax.device_get(mcmc.get_samples())
    seconds, coef = time.process_time() - start, found["coef"]
    watched = {"coef[0]": coef[:, 0], "coef[1]": coef[:, 1], "norm": np.linalg.norm(coef, axis=1)}
    watched |= {site: found[site] for site in ("coef_q", "intercept", "site_sd")}
    sizes = {site: float(effective_sample_size(x[None])) for site, x in watched.items()}
    sure = np.flatnonzero(np.abs(np.sign(coef).mean(axis=0)) > 0.9)
    rate = min(sizes.values()) / seconds
    print(
        f"{name}: {seconds:.0f} s, {mcmc.get_extra_fields()['diverging'].sum()} divergences, "
        f"features {sure.tolist()} found, with means {coef[:, :2].mean(axis=0).round(2)}\n"
        f"  ESS {', '.join(f'{site} {size:.0f}' for site, size in sizes.items())}; "
        f"the least is {rate:.2f} a second"
    )
    return rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--likelihood", choices=["poisson", "negative-binomial"], default="poisson")
    parser.add_argument("--draws", type=int, nargs=2, default=[4000, 1000], help="ours, and NUTS's")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    jax.config.update("jax_enable_compilation_cache", False)
    data = simulate(args.likelihood != "poisson", args.seed)
    ours = measure("SparseGibbs", gb.SparseGibbs(model), args.draws[0], data, args.seed)
    nuts = NUTS(numpyro.handlers.reparam(model, {"coef": gb.GGDReparam()}))
    theirs = measure("NUTS", nuts, args.draws[1], data, args.seed)
    print(f"SparseGibbs gives {ours / theirs:.0f} times the effective draws a second.")


if __name__ == "__main__":
    main()
