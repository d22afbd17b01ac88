"""Print pip requirements for exactly the least versions that pyproject.toml allows.

The argument names the extras to include, with commas between them.
"""

import sys
import tomllib
from itertools import chain
from pathlib import Path

with (Path(__file__).parents[1] / "pyproject.toml").open("rb") as file:
    project = tomllib.load(file)["project"]
extras = [project["optional-dependencies"][name] for name in sys.argv[1].split(",")]
for requirement in chain(project["dependencies"], *extras):
    versions, separator, marker = requirement.partition(";")
    if ">=" not in versions:
        sys.exit(f"pyproject.toml gives no least version for {requirement!r}")
    print(versions.replace(">=", "==") + separator + marker)
