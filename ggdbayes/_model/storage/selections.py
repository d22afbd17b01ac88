"""Selections as versioned netCDF files. docs/formats.md describes the format.

The draws are groups that ArviZ reads, and all else is one JSON document. A checksum follows the
netCDF data, where its readers ignore it, so that damage is found before any of it is parsed.
"""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ggdbayes import __version__
from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._base.files import replacing
from ggdbayes._base.results import json_values
from ggdbayes._data.encoder import Encoder
from ggdbayes._model.selected import FeatureSet, Findings, Projection
from ggdbayes._model.storage.encoders import encoder_document, read_encoder
from ggdbayes._model.storage.fields import (
    NONE,
    NUMBER,
    Document,
    UnknownFeatureError,
    known,
    listed,
    probability,
    require,
    typed,
)
from ggdbayes._model.weights import StoredWeights, Weights

FORMAT = "ggdbayes selection"
FORMAT_VERSION = 1
MAGIC = b"\x89HDF\r\n\x1a\n"  # How every netCDF-4 file starts.
TRAILER = b"\nggdbayes selection sha256 "
TRAILER_SIZE = len(TRAILER) + 64
READ_SIZE = 2**20

_SETTINGS = ("covariates", "threshold", "expected_features", "q_range", "kernel", "thin", "seed")
_PER_QUANTITY = ("r_hat", "ess_bulk", "ess_tail", "mcse_mean")


@dataclass(frozen=True, eq=False)
class Saved:
    """The content of a file.

    Attributes
    ----------
    sites, stats
        The draws and the kernel's statistics, with leading axes (chain, draw).
    covariates
        The encoded columns that are covariates.
    q_range
        The ends of the prior on q.
    diagnostics
        The fields of the posterior's diagnostics, by name.
    """

    encoder: Encoder
    classes: Array
    weights: Weights
    sites: dict[str, Array]
    stats: dict[str, Array]
    covariates: tuple[int, ...]
    q_range: tuple[float, float]
    kernel: str
    thin: int
    seed: int
    findings: Findings
    diagnostics: dict[str, Any]


def save(saved: Saved, labels: list[str], verdict: str, path: str | os.PathLike[str]) -> None:
    """Write the file, leaving any earlier one whole if that fails.

    `labels` for the features and the `verdict` are for those who open it with ArviZ.
    """
    import h5netcdf

    if not all(isinstance(label, str | int | float) for label in saved.classes.tolist()):
        raise InputError("only labels that are text or numbers can be saved; recode y and select")
    document = json.dumps(_document(saved), allow_nan=False).encode()
    with replacing(path) as temporary:
        temporary.touch()  # HDF5's own error for a missing folder is hard to read.
        with h5netcdf.File(temporary, "w") as file:
            shape = saved.weights.shape[:2]
            posterior = _draws_group(file, "posterior", shape)
            columns = saved.weights.columns
            held = saved.weights.take(columns)
            posterior.dimensions["feature"] = len(columns)
            posterior.create_variable("feature", ("feature",), data=_texts(labels)[columns])
            posterior.attrs.update(inference_library="ggdbayes", verdict=verdict)
            _write_draws(posterior, saved.sites | {"coef": held})
            _write_draws(_draws_group(file, "sample_stats", shape), saved.stats)
            ours = file.create_group("ggdbayes")
            ours.dimensions["byte"] = len(document)
            ours.create_variable("document", ("byte",), data=np.frombuffer(document, np.uint8))
        _seal(temporary)


def _seal(path: Path) -> None:
    """Append the checksum of a finished netCDF file."""
    with path.open("rb+") as file:
        file.write(_trailer(file, path.stat().st_size))


def load(path: str | os.PathLike[str]) -> Saved:
    """Read a selection of this format version or an earlier one."""
    import h5netcdf

    name = repr(os.fspath(path))
    try:
        with open(path, "rb") as raw:
            intact = _trailer(raw, os.fstat(raw.fileno()).st_size - TRAILER_SIZE) == raw.read()
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}; check the path") from None
    if not intact:
        raise InputError(
            f"{name} is damaged, or is not a selection as it was saved; give an unchanged copy of "
            "the file that `ggdbayes select --out` or Selection.save wrote"
        )
    try:
        with h5netcdf.File(path, "r") as file:
            content = json.loads(file["ggdbayes/document"][:].tobytes())
            require(content["format"] == FORMAT, "its format is another")
            if (version := typed(content, "format_version", int)) > FORMAT_VERSION:
                raise UnknownFeatureError(f"format version {version}")
            require(version >= 1, "format_version is below 1")
            return _read(content, _read_draws(file["posterior"]), _read_draws(file["sample_stats"]))
    except UnknownFeatureError as error:
        raise InputError(
            f"{name} has {error}, which is newer than this ggdbayes; upgrade ggdbayes"
        ) from None
    except (OSError, LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"it has no {error}" if type(error) is KeyError else " ".join(str(error).split())
        raise InputError(
            f"the selection {name} is damaged ({cause}); get a fresh copy or select again"
        ) from None


def _trailer(file: BinaryIO, size: int) -> bytes:
    """What follows the first `size` bytes of a sound file, which are read."""
    digest = hashlib.sha256()
    for start in range(0, size, READ_SIZE):
        digest.update(file.read(min(READ_SIZE, size - start)))
    return TRAILER + digest.hexdigest().encode()


def _texts(labels: list[str]) -> Array:
    import h5py

    return np.array(labels, dtype=h5py.string_dtype())


def _draws_group(file: Any, name: str, shape: tuple[int, ...]) -> Any:
    group = file.create_group(name)
    for axis, length in zip(("chain", "draw"), shape, strict=True):
        group.dimensions[axis] = length
        group.create_variable(axis, (axis,), data=np.arange(length))
    return group


def _write_draws(group: Any, arrays: dict[str, Array]) -> None:
    """netCDF has no booleans. xarray stores them as bytes with this attribute."""
    for name, values in arrays.items():
        axes, is_bool = ("chain", "draw", "feature")[: values.ndim], values.dtype == bool
        variable = group.create_variable(name, axes, data=values.view("i1") if is_bool else values)
        if is_bool:
            variable.attrs["dtype"] = "bool"


def _read_draws(group: Any) -> dict[str, Array]:
    return {
        name: variable[:].astype(bool) if variable.attrs.get("dtype") == "bool" else variable[:]
        for name, variable in group.variables.items()
        if name not in group.dimensions
    }


def _document(saved: Saved) -> Document:
    findings = saved.findings
    values = vars(saved) | vars(findings)
    content = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"ggdbayes {__version__}",
        "settings": {name: values[name] for name in _SETTINGS},
        "classes": saved.classes,
        "n_rows": findings.rows,
        "n_groups": findings.groups,
        "notes": findings.notes,
        "mean_signs": findings.mean_signs,
        "separated": findings.separated,
        "sets": [vars(one) for one in findings.sets],
        "signature": vars(findings.projection),
        "diagnostics": saved.diagnostics,
    }
    if len(saved.weights.columns) < saved.weights.shape[2]:
        content["held_columns"] = saved.weights.columns
    return dict(json_values(content)) | encoder_document(saved.encoder)


def _read(content: Document, sites: dict[str, Array], stats: dict[str, Array]) -> Saved:
    encoder, settings = read_encoder(content), known(content, "settings", _SETTINGS)
    width, shape = len(encoder.feature_names), sites["coef"].shape[:2]
    if unknown := sorted(sites.keys() - {"coef", "intercept", "lam", "q"}):
        raise UnknownFeatureError(f"draws of {unknown[0]!r}")
    held = _columns(content, "held_columns", width) if "held_columns" in content else range(width)
    for name, values in sites.items():
        fits = values.shape == ((*shape, len(held)) if name == "coef" else shape) and values.size
        require(fits and np.isfinite(values).all(), f"the draws of {name} do not fit the model")
    require(list(held) == sorted(held), "held_columns are out of order")
    coef = sites.pop("coef")
    used = np.flatnonzero(coef.any(axis=(0, 1)))
    weights = StoredWeights(coef[..., used], np.array(held)[used], width)
    require((sites["q"] > 0).all() and (sites["lam"] > 0).all(), "q or lam is not positive")
    classes = np.array(listed(content, "classes", str, bool, *NUMBER))
    require(len(classes) == 2 and classes[0] != classes[1], "it needs two classes")
    covariates = _columns(settings, "covariates", width)
    require(len(covariates) < width, "every column is a covariate")
    low, high = _numbers(settings, "q_range", (2,))
    require(0 < low < high, "q_range is empty")
    findings = Findings(
        mean_signs=_numbers(content, "mean_signs", (width,)),
        sets=tuple(_read_set(part, width) for part in listed(content, "sets", dict)),
        projection=_read_projection(typed(content, "signature", dict), width, len(covariates)),
        separated=probability(content, "separated"),
        threshold=probability(settings, "threshold"),
        expected_features=typed(settings, "expected_features", *NUMBER, NONE),
        rows=typed(content, "n_rows", int),
        groups=typed(content, "n_groups", int, NONE),
        notes=tuple(listed(content, "notes", str)),
    )
    return Saved(
        encoder=encoder,
        classes=classes,
        weights=weights,
        sites=sites,
        stats=stats,
        covariates=covariates,
        q_range=(float(low), float(high)),
        kernel=typed(settings, "kernel", str),
        thin=typed(settings, "thin", int),
        seed=typed(settings, "seed", int),
        findings=findings,
        diagnostics=_read_diagnostics(typed(content, "diagnostics", dict), shape[0]),
    )


def _read_set(part: Document, width: int) -> FeatureSet:
    shares = (probability(part, name) for name in ("probability", "least_correlation"))
    return FeatureSet(_columns(part, "columns", width), *shares)


def _read_projection(part: Document, width: int, covariates: int) -> Projection:
    columns = _columns(part, "columns", width)
    sizes = len(columns) + 1
    return Projection(
        columns,
        _numbers(part, "weights", (sizes, sizes + covariates)),
        _numbers(part, "divergences", (sizes,)),
        _numbers(part, "errors", (sizes,)),
    )


def _read_diagnostics(part: Document, chains: int) -> dict[str, Any]:
    """A diagnostic that was undefined is null, and becomes NaN again."""
    names, features = (tuple(listed(part, key, str)) for key in ("names", "features"))
    arrays = {key: np.array(listed(part, key, *NUMBER, NONE), float) for key in _PER_QUANTITY}
    fits = all(len(values) == len(names) for values in arrays.values())
    require(fits and names and features, "its diagnostics are incomplete")
    return arrays | {
        "names": names,
        "features": features,
        "batches": _numbers(part, "half_chains", (chains, 2, len(features)))
        if "half_chains" in part
        else np.array(part["batches"]),
        "divergences": typed(part, "divergences", int),
        "draws": typed(part, "draws", int),
    }


def _columns(part: Document, name: str, width: int) -> tuple[int, ...]:
    columns = listed(part, name, int)
    fits = len(set(columns)) == len(columns) and all(0 <= j < width for j in columns)
    require(fits, f"{name} does not fit the columns")
    return tuple(columns)


def _numbers(part: Document, name: str, shape: tuple[int, ...]) -> Array:
    values = np.array(typed(part, name, list), dtype=float)
    require(values.shape == shape and np.isfinite(values).all(), f"{name} does not fit the model")
    return values
