"""Write `saved/` and `expected/`. Run it against the release, and never against later code.

cd tests && PYTHONPATH=CHECKOUT_OF_03e481b python -m release.record [PART ...]
"""

import inspect
import json
import shutil
import sys
import tempfile
from pathlib import Path

import ggdbayes as gb

from . import common, observe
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


def is_ours(thing, name):
    """Whether ggdbayes defines this member. NumPyro and scikit-learn answer for their own."""
    if name.startswith("_") or name.endswith("_request"):
        return False
    own = [cls for cls in type(thing).__mro__ if cls.__module__.startswith("ggdbayes")]
    return any(name in vars(place) for place in (thing, *own))


def interface():
    exports = {name: getattr(gb, name) for name in gb.__all__}
    exports |= {f"plots.{name}": getattr(gb.plots, name) for name in gb.plots.__all__}
    found = {
        "exports": {
            name: observe.parameters(value)
            if inspect.isfunction(value) or name in observe.BUILT_BY_USERS
            else None
            for name, value in exports.items()
        }
    }
    for kind, thing in observe.results().items():
        names = [name for name in dir(thing) if is_ours(thing, name)]
        found[kind] = {name: observe.member(getattr(thing, name)) for name in names}
        if hasattr(thing, "to_frame"):
            found[kind]["to_frame()"] = observe.member(thing.to_frame())
        if hasattr(thing, "to_dict"):
            found[kind]["to_dict()"] = {"keys": sorted(observe.keys(thing.to_dict()))}
    return found


def outputs():
    found = {}
    for name in observe.COMMANDS:
        with tempfile.TemporaryDirectory() as folder:
            found[name] = observe.output(name, Path(folder))[1]
    return found


def numbers():
    analysis, evidence = observe.analysis(), observe.results()["Evidence"]
    return {
        "certify": {
            " ".join(map(str, case)): observe.claim(observe.certificate(*case))
            for case in observe.BOUND_CASES
        },
        "analyze": {
            "lam": analysis.map.lam,
            "objective": analysis.map.objective,
            **{method: observe.claim(c) for method, c in analysis.certificates.items()},
        },
        "building blocks": observe.building_blocks(),
        "sampled": {
            "log_evidence": evidence.value,
            "posterior mean": observe.results()["Posterior"].coef.mean(axis=(0, 1)).tolist(),
            "elpd": observe.results()["Comparison"].table["elpd"].to_dict(),
        },
    }


def as_text(content, depth=2, indent=""):
    """JSON with a line for each entry of the outer levels."""
    if depth == 0 or not isinstance(content, dict) or not content:
        return json.dumps(content, ensure_ascii=False)
    inner = indent + " "
    lines = [f"{inner}{json.dumps(k)}: {as_text(v, depth - 1, inner)}" for k, v in content.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


PARTS = {f.__name__: f for f in (certificates, interface, observe.flags, outputs, numbers)}

if __name__ == "__main__":
    if Path(gb.__file__).resolve().is_relative_to(common.HERE.resolve().parents[1]):
        sys.exit("This is the working tree's ggdbayes; put the release first on PYTHONPATH.")
    EXPECTED.mkdir(exist_ok=True)
    for part in sys.argv[1:] or PARTS:
        (EXPECTED / f"{part}.json").write_text(as_text(PARTS[part]()) + "\n", encoding="utf-8")
