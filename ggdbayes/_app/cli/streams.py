"""Standard output and error that outlive their reader, so that `| head` costs no saved result."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from ggdbayes._base.text import plain


class Stream:
    """A text stream that discards what it is given once its pipe is closed."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self.broken = stream, False

    def write(self, text: str) -> int:
        self._unless_broken(lambda: self._stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._unless_broken(self._stream.flush)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _unless_broken(self, action: Callable[[], object]) -> None:
        try:
            action()
        except BrokenPipeError:
            self.broken = True
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


@contextmanager
def outliving_readers() -> Iterator[Stream]:
    """Guard both streams, and yield standard output."""
    with redirect_stdout(Stream(sys.stdout)) as output, redirect_stderr(Stream(sys.stderr)):
        yield output


def note(text: str) -> None:
    """Say something on standard error."""
    print(plain(text), file=sys.stderr)
