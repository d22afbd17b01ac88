"""One BLAS thread while chains take the cores. Further threads would only spin and wait."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_LOCK = threading.Lock()
_LIMIT = ExitStack()
_holders = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting is the whole process's, so of runs that overlap, the last restores it."""
    global _holders
    with _LOCK:
        if not _holders:
            _LIMIT.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _LOCK:
            _holders -= 1
            if not _holders:
                _LIMIT.close()


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (JAX takes its LAPACK from here, and loads it late.)

    return ThreadpoolController()
