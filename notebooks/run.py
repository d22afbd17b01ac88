"""Execute the notebooks with this Python. A cell that raises makes the run fail."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="by default, all in this folder")
    parser.add_argument("--save", action="store_true", help="store the outputs in the files")
    args = parser.parse_args()
    os.environ.pop("MPLBACKEND", None)  # Another backend would keep the pictures out.
    for path in args.notebooks or sorted(Path(__file__).parent.glob("*.ipynb")):
        notebook, start = nbformat.read(path, as_version=4), time.monotonic()
        with tempfile.TemporaryDirectory() as scratch:
            place = {"metadata": {"path": scratch}}
            NotebookClient(notebook, timeout=900, record_timing=False, resources=place).execute()
        if args.save:
            for cell in notebook.cells:
                if cell.cell_type == "code":  # Progress lines differ from run to run.
                    cell.outputs = [out for out in cell.outputs if out.get("name") != "stderr"]
            nbformat.write(notebook, path)
        print(f"{path.name}: {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
