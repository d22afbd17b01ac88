"""One timed run for sampler.py: DATA.npz RESULT.npz OPTIONS_AS_JSON.

Each sampler imports only what it needs, since bayesbridge lives in an environment of its own.
Each returns the weights as (chain, draw, feature), and which draws diverged.
"""

import json
import math
import sys
import warnings

import numpy as np


def ggdbayes(X, y, **options):
    import ggdbayes as gb

    posterior = gb.sample_posterior(X, y, fit_intercept=False, progress=False, **options)
    return posterior.coef, posterior._draws.diverging


def bayesbridge(X, y, *, q, lam, method, warmup, draws, seed):
    from bayesbridge import BayesBridge, RegressionCoefPrior, RegressionModel

    warnings.simplefilter("ignore", UserWarning)  # Its advice on which method to choose.
    labels = (y > 0).astype(float)
    model = RegressionModel(labels, X, family="logit", add_intercept=False, center_predictor=False)
    samples, _ = BayesBridge(model, RegressionCoefPrior(bridge_exponent=q)).gibbs(
        n_iter=warmup + draws,
        n_burnin=warmup,
        seed=seed,
        coef_sampler_type=method,
        params_to_save=("coef",),
        init={"global_scale": lam ** (-1 / q) * math.gamma(2 / q) / math.gamma(1 / q)},
        options={"global_scale_update": None},
    )
    return samples["coef"].T[None], np.zeros((1, draws), dtype=bool)


def main(data_file: str, result_file: str, options: str) -> None:
    run = json.loads(options)
    samplers = {sampler.__name__: sampler for sampler in (ggdbayes, bayesbridge)}
    with np.load(data_file) as file:
        coef, diverging = samplers[run.pop("sampler")](file["X"], file["y"], **run)
    np.savez(result_file, coef=coef, diverging=diverging)


if __name__ == "__main__":
    main(*sys.argv[1:])
