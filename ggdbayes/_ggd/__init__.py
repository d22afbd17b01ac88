"""The generalised Gaussian distribution and its special functions."""
