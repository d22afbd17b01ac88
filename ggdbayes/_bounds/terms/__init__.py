"""The terms of the PAC-Bayes bound: risk, KL and their arithmetic."""
