"""Settings for a process that the command line has to itself."""

import os
import signal
from pathlib import Path


def configure() -> None:
    """Treat a request to end, as from a cluster's time limit, like Ctrl-C; and keep compiled code.

    JAX's own variables override the cache: JAX_COMPILATION_CACHE_DIR moves it, and
    JAX_ENABLE_COMPILATION_CACHE=false turns it off.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ggdbayes"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError):  # There is no home, or it cannot be written to.
        return
    if os.access(folder, os.W_OK):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
