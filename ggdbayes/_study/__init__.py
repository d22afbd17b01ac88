"""The jobs: `select`, `evaluate`, `compare`, `certify`, the checks and the estimators."""
