"""The certificate methods. Each is the `METHOD` of the module of its name, loaded on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ggdbayes._study.certificates.method import Method

NAMES = ("occam", "tight", "paper", "holdout")


def method_named(name: str) -> "Method":
    """The method of one of `NAMES`."""
    method: Method = import_module(f"{__name__}.{name}").METHOD
    return method
