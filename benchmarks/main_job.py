"""Wall time and peak memory of the command line, each run a fresh process."""

import json
import os
import subprocess
import sys
import time

from common import parser, print_header, print_row


def measure(*arguments: str) -> tuple[float, float, bytes]:
    """Seconds, peak GB and standard output."""
    start, command = time.perf_counter(), [sys.executable, "-m", "ggdbayes", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"ggdbayes {' '.join(arguments)} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20, output


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="*", default=[], help="data sets beside the built-in")
    args = arguments.parse_args()
    jobs = {"analyze": []} | {f"analyze {n}.npz": [str(args.data / f"{n}.npz")] for n in args.sets}
    print_header("Command", "Seconds", "Peak GB", "Largest R-hat")
    print_row("--help", *measure("--help")[:2], "")
    for name, data in jobs.items():
        seconds, peak, output = measure("analyze", *data, "--json")
        print_row(name, seconds, peak, f"{json.loads(output)['posterior']['max_rhat']:.4f}")


if __name__ == "__main__":
    main()
