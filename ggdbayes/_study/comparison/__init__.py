"""Comparison of Bayesian models by their predictions of held-out rows."""
