"""The MAP estimate of eq. (1). Imports neither JAX nor scikit-learn."""
