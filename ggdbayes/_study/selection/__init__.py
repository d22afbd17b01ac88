"""Which features matter, from the posterior under the learnt prior."""
