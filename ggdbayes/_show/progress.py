"""Progress on standard error, shown only once work has proved to be long."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

Outcome = TypeVar("Outcome")

QUIET_SECONDS = 2.0  # Work that ends sooner shows nothing.
LINE_SECONDS = 10.0  # Logs and notebooks cannot redraw a bar, so they get a line this often.


@contextmanager
def track(label: str, total: int, *, show: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield ``advance(steps)``, which any thread may call as `total` steps get done."""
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

    done, due = 0, time.monotonic() + QUIET_SECONDS

    def write_line(steps: int) -> None:
        nonlocal done, due
        with lock:
            done += steps
            if time.monotonic() >= due:
                due = time.monotonic() + LINE_SECONDS
                print(f"{label}: {done} of {total}", file=sys.stderr, flush=True)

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
