"""The Bayesian posterior: the NumPyro model, the sampler and the ArviZ adapter."""
