"""Run a job's stages, some in threads of their own, and keep what has finished when one fails."""

import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import jax

from ggdbayes._base.board import Board, Stage
from ggdbayes._base.errors import InputError
from ggdbayes._base.memory import return_freed
from ggdbayes._base.progress import WATCHER, Advance
from ggdbayes._base.threads import one_blas_thread


class _Stopped(BaseException):
    """Ends a stage at its next step, once the job has been interrupted or refused."""


class Schedule:
    """The stages of a `Board`. A stage that is not on it is skipped.

    An error in one stage lets the others finish, unless it is bad input. `results` has what each
    finished stage returned, and `errors` what each failed one raised.
    """

    def __init__(self, board: Board) -> None:
        self.results: dict[str, Any] = {}
        self.errors: dict[str, Exception] = {}
        self._board, self._stop, self._lock = board, threading.Event(), threading.Lock()
        self._pool = ThreadPoolExecutor(len(board.stages))
        self._started: dict[str, Future[None]] = {}

    @contextmanager
    def running(self, show: bool) -> Iterator[None]:
        """On leaving, wait for the stages that were started, and raise any error of theirs."""
        # Libraries set and restore warning filters, which threads could leave half restored.
        with (
            warnings.catch_warnings(),
            one_blas_thread(),
            self._board.shown() if show else nullcontext(),
            self._pool,
        ):
            try:
                yield
                self.finished(*self._started)
            finally:
                self.stop()
        if errors := list(self.errors.values()):
            raise next((error for error in errors if isinstance(error, InputError)), errors[0])

    def run(self, name: str, work: Callable[[], Any]) -> None:
        """Do a stage in this thread."""
        if name not in self._board.stages or self._stop.is_set():
            return
        stage = self._board.stages[name]
        stage.started, token = time.monotonic(), WATCHER.set(partial(self._watch, stage))
        try:
            self.results[name] = work()
        except _Stopped:
            pass
        except Exception as error:
            self.errors[name] = error
            if isinstance(error, InputError):
                self.stop()
        finally:
            stage.ended = True
            WATCHER.reset(token)
            return_freed()

    def start(self, name: str, work: Callable[[], Any]) -> None:
        """Do a stage in another thread. That pays where it spends its time in compiled code."""
        device = jax.config.jax_default_device  # type: ignore[attr-defined]

        def on_device() -> None:
            with jax.default_device(device):
                self.run(name, work)

        self._started[name] = self._pool.submit(on_device)

    def stop(self) -> None:
        """End every stage at its next step."""
        self._stop.set()

    def finished(self, *names: str) -> bool:
        """Wait for these stages, and tell whether those of them that were asked for succeeded."""
        for name in self._started.keys() & names:
            self._started[name].result()
        return all(name in self.results for name in names if name in self._board.stages)

    @contextmanager
    def _watch(self, stage: Stage, total: int, share: float) -> Iterator[Advance]:
        each, left = share * stage.cost / max(total, 1), total

        def advance(steps: int) -> None:
            nonlocal left
            if self._stop.is_set():
                raise _Stopped
            with self._lock:
                stage.done, left = stage.done + each * steps, left - steps

        stage.claimed += each * total
        try:
            yield advance
        finally:
            stage.claimed -= each * left
