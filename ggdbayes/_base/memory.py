"""Refuse an array that would not fit in memory, before the work of filling it."""

import math
import os
from pathlib import Path

from ggdbayes._base.errors import InputError

MEMORY_SHARE = 0.5  # One array may take this share; summaries and ArviZ need room beside it.
BLOCK_NUMBERS = 2**22  # Work over draws and rows goes in blocks of 32 MB.
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def total_memory() -> float:
    """Bytes of memory that the machine or its container has, or infinity if that is unknown."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in CONTAINER_LIMITS:
        if os.access(path, os.R_OK) and (text := Path(path).read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limits)


def check_fits(what: str, numbers: int, cure: str) -> None:
    """Raise `InputError`, with the size, unless this many float64 numbers fit."""
    needed, allowed = 8 * numbers, MEMORY_SHARE * total_memory()
    if needed > allowed:
        raise InputError(
            f"{what} would take {needed / 1e9:,.1f} GB, and at most {allowed / 1e9:,.1f} GB "
            f"fits in this machine's memory; {cure}"
        )


def blocks(count: int, numbers_each: int) -> list[slice]:
    """Slices that cover `count` items, each slice holding about `BLOCK_NUMBERS` numbers."""
    size = max(BLOCK_NUMBERS // numbers_each, 1)
    return [slice(start, start + size) for start in range(0, count, size)]
