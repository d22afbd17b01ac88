"""BLAS's threads, which only spin and wait where products are small or the cores are taken."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_BLAS_LOCK, _BLAS_LIMIT, _blas_holders = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS to one thread.

    The setting belongs to the whole process, so when runs overlap the last to end restores it.
    """
    global _blas_holders
    with _BLAS_LOCK:
        if not _blas_holders:
            _BLAS_LIMIT.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        _blas_holders += 1
    try:
        yield
    finally:
        with _BLAS_LOCK:
            _blas_holders -= 1
            if not _blas_holders:
                _BLAS_LIMIT.close()


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (JAX takes its LAPACK from here, and loads it late.)

    return ThreadpoolController()
