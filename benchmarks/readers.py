"""Time and peak memory of read_data on wide and tall files, beside a bare pandas.read_csv.

The files are synthetic and are written to a temporary folder. Each read runs in a fresh process,
and its memory is the growth of the peak resident size over that process's imports (Linux only).
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_header, print_row

from ggdbayes import read_data

SHAPES = ((200, 5_000), (200, 50_000), (50_000, 50), (500_000, 50))
DISTINCT_ROWS = 200  # Rows repeat in the tall files, which makes them quick to write.


def write(path: Path, rows: int, features: int, transpose: bool) -> None:
    """A CSV file of normal values with four decimals, sample names and two text classes."""
    values = np.random.default_rng(0).normal(size=(DISTINCT_ROWS, features)).round(4)
    classes = ["case", "control"] * (rows // 2)
    with path.open("w") as file:
        if transpose:
            print("gene", *(f"s{i}" for i in range(rows)), sep=",", file=file)
            print("class", *classes, sep=",", file=file)
            for j, column in enumerate(values.T.tolist()):
                print(f"g{j},{','.join(map(str, column))}", file=file)
            return
        lines = [",".join(map(str, row)) for row in values.tolist()]
        print("sample", *(f"g{j}" for j in range(features)), "class", sep=",", file=file)
        for i in range(rows):
            print(f"s{i},{lines[i % DISTINCT_ROWS]},{classes[i]}", file=file)


def peak_megabytes() -> float:
    """This process's greatest resident size so far."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(path: Path, ours: bool, transpose: bool) -> tuple[float, int, tuple[int, int]]:
    """CPU seconds, megabytes and the shape that was read."""
    memory, start = peak_megabytes(), time.process_time()
    frame = read_data(path, transpose=transpose).X if ours else pd.read_csv(path)
    return round(time.process_time() - start, 2), round(peak_megabytes() - memory), frame.shape


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print_header("Rows × features", "File MB", "CPU s", "Peak MB", "pandas CPU s", "pandas peak MB")
    cases = [(shape, False) for shape in SHAPES] + [(shape, True) for shape in SHAPES[:2]]
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, context.Pool(1, maxtasksperchild=1) as pool:
        path = Path(folder) / "data.csv"
        for shape, transpose in cases:
            write(path, *shape, transpose)
            *ours, read = pool.apply(measure, (path, True, transpose))
            if read != shape:
                raise SystemExit(f"read {read} from a file of {shape}")
            peer = ("", "") if transpose else pool.apply(measure, (path, False, False))[:2]
            name = f"{shape[0]:,} × {shape[1]:,}{', transposed' if transpose else ''}"
            print_row(name, round(path.stat().st_size / 2**20), *ours, *peer)


if __name__ == "__main__":
    main()
