"""Progress on standard error, shown only once work has proved to be long."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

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
