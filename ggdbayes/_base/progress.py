"""Progress on standard error, shown only once work has proved to be long."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeAlias, TypeVar

Outcome = TypeVar("Outcome")

QUIET_SECONDS = 2.0  # Work that ends sooner shows nothing.
LINE_SECONDS = 10.0  # Logs and notebooks cannot redraw a bar, so they get a line this often.


Advance: TypeAlias = Callable[[int], None]
# Within a stage of a larger job, that job is told of the steps, and shows them in its own way.
WATCHER: ContextVar[Callable[[int, float], AbstractContextManager[Advance]] | None] = ContextVar(
    "watcher", default=None
)


def duration(seconds: float) -> str:
    """A time that is only known roughly."""
    if seconds < 90:
        return f"{max(5 * round(seconds / 5), 5)} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def track(label: str, total: int, *, show: bool = True, share: float = 0.0) -> Iterator[Advance]:
    """Yield ``advance(steps)``, which any thread may call as `total` steps get done.

    Within a stage, the steps make up this `share` of its expected work.
    """
    if (watcher := WATCHER.get()) is not None:
        with watcher(total, share) as advance:
            yield advance
        return
    if not show or sys.stderr is None:
        yield lambda steps: None
        return
    lock = threading.Lock()
    if sys.stderr.isatty():
        from tqdm import tqdm

        with tqdm(total=total, desc=label, delay=QUIET_SECONDS, leave=False) as bar:

            def redraw(steps: int) -> None:
                with lock:
                    bar.update(steps)

            yield redraw
        return

    # The rate is measured from the first step, since compilation may come before it.
    done, due, first = 0, time.monotonic() + QUIET_SECONDS, None

    def write_line(steps: int) -> None:
        nonlocal done, due, first
        with lock:
            done, now = done + steps, time.monotonic()
            first = first or (now, done)
            if now >= due:
                due, line = now + LINE_SECONDS, f"{label}: {done} of {total}"
                if first[1] < done < total:
                    left = (now - first[0]) * (total - done) / (done - first[1])
                    line += f", about {duration(left)} left"
                print(line, file=sys.stderr, flush=True)

    yield write_line


def run_jobs(
    label: str,
    work: Callable[..., Outcome],
    tasks: Sequence[tuple[object, ...]],
    *,
    n_jobs: int | None,
    show: bool,
) -> list[Outcome]:
    """``work(*task)`` for each task, in order, on joblib's active backend and with progress."""
    from joblib import Parallel, delayed

    try:
        parallel = Parallel(n_jobs, return_as="generator")
    except ValueError:  # The backend cannot hand over results as they come.
        parallel = Parallel(n_jobs)
    results = []
    with track(label, len(tasks), show=show) as advance:
        for result in parallel(delayed(work)(*task) for task in tasks):
            results.append(result)
            advance(1)
    return results
