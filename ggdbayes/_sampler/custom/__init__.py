"""The default prior and its samplers, in a NumPyro model of the user's own.

The samplers need only a log-likelihood of the scores X·w. With its other latent sites held fixed,
any model gives one, so long as it uses the weights through the scores alone. So a sweep of either
sampler can alternate with a step of NUTS on those other sites.

`scores` puts the prior in a model, `program` reads such a model and checks it, `blocks` calls the
two samplers, `step` joins one of them to NUTS, `warmup` tunes that, and `kernel` offers it to
NumPyro's MCMC.
"""
