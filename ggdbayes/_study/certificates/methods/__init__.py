"""The certificate methods."""

from typing import Any

from ggdbayes._bounds.methods import METHODS

NAMES = tuple(METHODS)


def method_named(name: str) -> Any:
    from types import SimpleNamespace

    return SimpleNamespace(prior_q=METHODS[name].prior_q, fit_q=1.0)
