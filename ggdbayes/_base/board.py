"""One line of progress for a job whose stages may run side by side."""

import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from ggdbayes._base import progress

LONG_SECONDS = 300  # A job that will take longer is announced, with the ways to shorten it.
TRUSTED_SECONDS = 10.0  # The expected speed counts as much as this long a measurement of it.
REDRAW_SECONDS = 0.5
MOST_GUESSED = 0.9  # A stage that counts no steps is never taken to be further on than this.


@dataclass
class Stage:
    """A stage's work, in the seconds that one core is expected to need.

    `claimed` is the work of the steps that it has set out to count, and `done` that of those made.
    """

    cost: float
    claimed: float = 0.0
    done: float = 0.0
    started: float | None = None
    ended: bool = False

    def work(self, now: float) -> tuple[float, float]:
        """The work done, and the work left."""
        planned = max(self.cost, self.claimed)
        if self.ended:
            return planned, 0.0
        done = self.done
        if not self.claimed and self.started is not None:
            done = min(now - self.started, MOST_GUESSED * planned)
        return done, max(planned - done, 0.0)


class Board:
    """The stages by name, the `cores` that they can use, and `advice` for a long job."""

    def __init__(self, costs: Mapping[str, float], cores: int, advice: str) -> None:
        self.stages = {name: Stage(cost) for name, cost in costs.items()}
        self._cores, self._advice, self._began = cores, advice, time.monotonic()

    def seconds_left(self) -> float:
        """The work left, at a speed that starts as expected and comes to be the measured one."""
        now = time.monotonic()
        done, left = map(sum, zip(*(s.work(now) for s in self.stages.values()), strict=True))
        speed = (done + TRUSTED_SECONDS * self._cores) / (now - self._began + TRUSTED_SECONDS)
        return float(left / speed)

    def line(self) -> str:
        """What runs, how many stages remain, and the time left."""
        left = {name: stage for name, stage in self.stages.items() if not stage.ended}
        running = [name for name, stage in left.items() if stage.started is not None]
        return (
            f"Running {', '.join(running) or 'the next stage'}: {len(left)} of {len(self.stages)} "
            f"stages remain, about {progress.duration(self.seconds_left())} left"
        )

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Keep standard error up to date from a thread, since a step may take long."""
        from tqdm import tqdm

        stream, ended = sys.stderr, threading.Event()
        redraws, bar = stream.isatty(), None

        def announce() -> None:
            total = time.monotonic() - self._began + self.seconds_left()
            if self._advice and total > LONG_SECONDS:
                tqdm.write(
                    f"This will take about {progress.duration(total)}. {self._advice}", stream
                )
                self._advice = ""

        def keep_up() -> None:
            nonlocal bar
            wait = progress.QUIET_SECONDS
            while not ended.wait(wait):
                announce()
                if not redraws:
                    print(self.line(), file=stream, flush=True)
                elif bar is None:
                    bar = tqdm(desc=self.line(), bar_format="{desc}", leave=False, file=stream)
                else:
                    bar.set_description_str(self.line())
                wait = REDRAW_SECONDS if redraws else progress.LINE_SECONDS

        announce()
        (thread := threading.Thread(target=keep_up, daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            if bar is not None:
                bar.close()
