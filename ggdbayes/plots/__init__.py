"""Plots of the package's results. Each draws on `ax`, or on a new figure, and returns the axes.

For trace and rank plots, give ``posterior.to_arviz()`` to ArviZ.
"""

from ggdbayes.plots._bounds import bound_surface, certificates, sparsity
from ggdbayes.plots._checks import checks, row_errors
from ggdbayes.plots._evaluation import (
    calibration,
    confusion,
    net_benefit,
    predictions,
    risk_groups,
    roc,
)
from ggdbayes.plots._models import comparison, path, penalty, prior, weights
from ggdbayes.plots._selection import selection, signature, sparsity_posterior

__all__ = [
    "bound_surface",
    "calibration",
    "certificates",
    "checks",
    "comparison",
    "confusion",
    "net_benefit",
    "path",
    "penalty",
    "predictions",
    "prior",
    "risk_groups",
    "roc",
    "row_errors",
    "selection",
    "signature",
    "sparsity",
    "sparsity_posterior",
    "weights",
]
