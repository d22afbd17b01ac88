"""The marginal likelihood, by bridge sampling and by tempering."""
