"""Write `saved/` and `expected/`. Run it against the release, and never against later code.

cd tests && PYTHONPATH=CHECKOUT_OF_03e481b python -m release.record [PART ...]
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import ggdbayes as gb

from . import common
from .common import EXPECTED, FILES, METHODS, SAVED, TABLE_FLAGS, labelled, new_rows, run

IN_PYTHON = {"frame": "occam", "array": "tight"}


def certificates():
    flags = {f"table-{method}": [*TABLE_FLAGS, "--method", method] for method in METHODS}
    found = {}
    for name, (old, new) in FILES.items():
        path = SAVED / f"{name}.json"
        if name in IN_PYTHON:
            X, y = labelled(name)
            gb.certify(X, y, method=IN_PYTHON[name], progress=False).save(path)
            c = gb.Certificate.load(path)
            results = [
                {"predictions": c.predict(Z).tolist(), "scores": c.decision_function(Z).tolist()}
                for Z in (X, new_rows(name))
            ]
        else:
            with tempfile.TemporaryDirectory() as out:
                run("certify", old, *flags.get(name, []), "--json", "--out", out).json()
                shutil.copy(Path(out, "certificate.json"), path)
            results = [run("predict", path, file, "--json").json() for file in (old, new)]
        for result in results:
            result["scores"] = [round(score, 10) for score in result["scores"]]
        results[0].pop("ids", None)
        c = gb.Certificate.load(path)
        found[name] = {"features": c.features, "old": results[0], "new": results[1]}
    return found


def as_text(content, depth=2, indent=""):
    """JSON with a line for each entry of the outer levels."""
    if depth == 0 or not isinstance(content, dict) or not content:
        return json.dumps(content, ensure_ascii=False)
    inner = indent + " "
    lines = [f"{inner}{json.dumps(k)}: {as_text(v, depth - 1, inner)}" for k, v in content.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


PARTS = {"certificates": certificates}

if __name__ == "__main__":
    if Path(gb.__file__).resolve().is_relative_to(common.HERE.resolve().parents[1]):
        sys.exit("This is the working tree's ggdbayes; put the release first on PYTHONPATH.")
    EXPECTED.mkdir(exist_ok=True)
    for part in sys.argv[1:] or PARTS:
        (EXPECTED / f"{part}.json").write_text(as_text(PARTS[part]()) + "\n", encoding="utf-8")
