"""The exact sampler: moves that each keep the posterior, and the choice of a sweep of them."""
