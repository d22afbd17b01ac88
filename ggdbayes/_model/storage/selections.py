"""Selections as versioned netCDF files. docs/formats.md describes the format.

The draws are groups that ArviZ reads, and all else is one JSON document. A checksum follows the
netCDF data, where its readers ignore it, so that damage is found before any of it is parsed.

Among many columns the weights are rounded to a grid, up or down at random so that their means do
not change. That adds a little noise to each score, which the average over the draws removes.
"""

import hashlib
import io
import json
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ggdbayes import __version__
from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._base.files import replacing
from ggdbayes._base.results import json_values
from ggdbayes._data.encoder import Encoder
from ggdbayes._model.selected import FeatureSet, Findings, Projection, Sparsity, Variables
from ggdbayes._model.storage.encoders import encoder_document, read_encoder
from ggdbayes._model.storage.fields import (
    NONE,
    NUMBER,
    Document,
    UnknownFeatureError,
    known,
    listed,
    pack,
    probability,
    require,
    typed,
    unpack,
)
from ggdbayes._model.weights import StoredWeights, Weights

FORMAT = "ggdbayes selection"
FORMAT_VERSION = 2
MAGIC = b"\x89HDF\r\n\x1a\n"  # How every netCDF-4 file starts.
TRAILER = b"\nggdbayes selection sha256 "
TRAILER_SIZE = len(TRAILER) + 64

MOST_EXACT = 2**19  # Up to this many numbers, which is 4 MB, the draws are kept exactly.
SCORE_NOISE = 0.3  # Noise of this sd in a score moves a probability's mean by at most 0.005.
LEAST_STEP = 1e-6  # On a finer grid a weight might not fit in 32 bits, so none is rounded.
# With this added, the three high bytes of nearly every integer are 0, and compress to nothing.
OFFSET = 128
# The draws are thinned towards this many numbers, which take 512 MB once loaded, but not under 100.
MOST_NUMBERS, LEAST_DRAWS = 2**26, 100
BLOCK_NUMBERS, CHUNK_NUMBERS = 2**24, 2**18  # Rounded at once, and compressed at once.
OFTEN_SEPARATED = 0.05  # Version 1 called the weights prior-limited at this share of draws.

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
        The ends of the prior on q, or None if every column is a covariate.
    diagnostics
        The fields of the posterior's diagnostics, by name.
    """

    encoder: Encoder
    classes: Array
    weights: Weights
    sites: dict[str, Array]
    stats: dict[str, Array]
    covariates: tuple[int, ...]
    q_range: tuple[float, float] | None
    kernel: str
    thin: int
    seed: int
    findings: Findings
    projection: Projection
    diagnostics: dict[str, Any]


def save(saved: Saved, labels: list[str], verdict: str, path: str | os.PathLike[str]) -> None:
    """Write the file, leaving any earlier one whole if that fails.

    `labels` for the sampled columns and the `verdict` are for those who open it with ArviZ.
    """
    import h5netcdf

    if not all(isinstance(label, str | int | float) for label in saved.classes.tolist()):
        raise InputError("only labels that are text or numbers can be saved; recode y and select")
    document = json.dumps(_document(saved), allow_nan=False).encode()
    chains, draws, _ = saved.weights.shape
    wanted = max(MOST_NUMBERS // len(labels), LEAST_DRAWS)
    kept = np.s_[:: max(chains * draws // wanted, 1)]
    weights, reported = saved.weights.part(kept), saved.findings.reported.values
    # HDF5 crashes if a write fails, so it writes to memory.
    with h5netcdf.File(content := io.BytesIO(), "w") as file:
        posterior = _draws_group(file, "posterior", weights.shape[:2])
        posterior.dimensions["feature"] = len(labels)
        posterior.create_variable("feature", ("feature",), data=_texts(labels))
        posterior.attrs.update(inference_library="ggdbayes", verdict=verdict)
        _write_weights(posterior, weights, saved.findings.row_norm, saved.seed)
        _write_draws(posterior, saved.sites, kept)
        _write_draws(_draws_group(file, "sample_stats", weights.shape[:2]), saved.stats, kept)
        ours = _draws_group(file, "ggdbayes", (chains, draws))
        ours.dimensions["byte"], ours.dimensions["column"] = len(document), reported.shape[2]
        text = np.frombuffer(document, np.uint8)
        ours.create_variable("document", ("byte",), data=text, compression="gzip")
        if reported.size:
            ours.create_variable("reported", ("chain", "draw", "column"), data=reported)
    with replacing(path) as temporary, temporary.open("wb") as written:
        written.write(content.getbuffer())
        written.write(_trailer(content.getbuffer()))


def _write_weights(group: Any, weights: Weights, row_norm: float | None, seed: int) -> None:
    """Write "coef", exactly or as integers with netCDF's own scale and offset."""
    (chains, draws, _), columns, axes = weights.shape, weights.columns, ("chain", "draw", "feature")
    # Rounding at random has a variance of step²/6 on average, and less for a weight near 0.
    step = SCORE_NOISE * math.sqrt(6) / row_norm if row_norm else 0.0
    if chains * draws * len(columns) <= MOST_EXACT or step < LEAST_STEP:
        group.create_variable("coef", axes, data=weights.take(columns))
        return
    length = min(max(BLOCK_NUMBERS // (chains * len(columns)), 1), draws)
    chunks = (1, length, min(CHUNK_NUMBERS // length + 1, len(columns)))
    coef = group.create_variable(
        "coef", axes, "i4", chunks=chunks, shuffle=True, compression="gzip", compression_opts=1
    )
    coef.attrs.update(scale_factor=step, add_offset=-OFFSET * step)
    rng = np.random.default_rng([seed, 7])
    # Blocks hold whole draws, since weights that are taken apart would lose their dependence.
    for start in range(0, draws, length):
        part = np.s_[start : start + length]
        for chain, values in enumerate(weights.part(part).take(columns)):
            coef[chain, part] = np.floor(values / step + rng.random(values.shape)) + OFFSET


def load(path: str | os.PathLike[str]) -> Saved:
    """Read a selection of this format version or an earlier one."""
    import h5netcdf

    name = repr(os.fspath(path))
    try:
        whole = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}; check the path") from None
    if _trailer(memoryview(whole)[:-TRAILER_SIZE]) != whole[-TRAILER_SIZE:]:
        raise InputError(
            f"{name} is damaged, or is not a selection as it was saved; give an unchanged copy of "
            "the file that `ggdbayes select --out` or Selection.save wrote"
        )
    try:
        with h5netcdf.File(io.BytesIO(whole), "r") as file:
            content = json.loads(file["ggdbayes/document"][:].tobytes())
            require(content["format"] == FORMAT, "its format is another")
            if (version := typed(content, "format_version", int)) > FORMAT_VERSION:
                raise UnknownFeatureError(f"format version {version}")
            require(version >= 1, "format_version is below 1")
            groups = (_read_draws(file[name]) for name in ("posterior", "sample_stats", "ggdbayes"))
            return _read(content, *groups)
    except UnknownFeatureError as error:
        raise InputError(
            f"{name} has {error}, which is newer than this ggdbayes; upgrade ggdbayes"
        ) from None
    except (OSError, LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"it has no {error}" if type(error) is KeyError else " ".join(str(error).split())
        raise InputError(
            f"the selection {name} is damaged ({cause}); get a fresh copy or select again"
        ) from None


def _trailer(content: memoryview) -> bytes:
    """What follows the netCDF data in a sound file."""
    return TRAILER + hashlib.sha256(content).hexdigest().encode()


def _texts(labels: list[str]) -> Array:
    import h5py

    return np.array(labels, dtype=h5py.string_dtype())


def _draws_group(file: Any, name: str, shape: tuple[int, ...]) -> Any:
    group = file.create_group(name)
    for axis, length in zip(("chain", "draw"), shape, strict=True):
        group.dimensions[axis] = length
        group.create_variable(axis, (axis,), data=np.arange(length))
    return group


def _write_draws(group: Any, arrays: dict[str, Array], kept: slice) -> None:
    """netCDF has no booleans. xarray stores them as bytes with this attribute."""
    for name, values in arrays.items():
        is_bool, part = values.dtype == bool, values[:, kept]
        data = part.astype("i1") if is_bool else part
        variable = group.create_variable(name, ("chain", "draw"), data=data)
        if is_bool:
            variable.attrs["dtype"] = "bool"


def _read_draws(group: Any) -> dict[str, Array]:
    found = {}
    for name in group.variables.keys() - group.dimensions.keys():
        values, attrs = group[name][:], group[name].attrs
        if "scale_factor" in attrs:
            values -= OFFSET
            values = values * attrs["scale_factor"]
        found[name] = values.astype(bool) if attrs.get("dtype") == "bool" else values
    return dict(sorted(found.items()))


def _document(saved: Saved) -> Document:
    findings, variables, width = saved.findings, saved.findings.variables, saved.weights.shape[2]
    values = vars(saved) | vars(findings)
    content = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"ggdbayes {__version__}",
        "settings": {name: values[name] for name in _SETTINGS},
        "classes": saved.classes,
        "n_rows": findings.rows,
        "n_groups": findings.groups,
        "row_norm": findings.row_norm,
        "notes": findings.notes,
        "variables": {
            "other_columns": np.flatnonzero(~np.isin(np.arange(width), variables.columns)),
            "probabilities": pack(variables.probabilities),
            "favours": pack(variables.favours),
            "by_column": variables.by_column,
        },
        "expected_false": findings.expected_false,
        "sets": [one._asdict() for one in findings.sets],
        "reported_columns": findings.reported.columns,
        "prior_limited": findings.prior_limited,
        "sparsity": findings.sparsity and findings.sparsity._asdict(),
        "signature": saved.projection._asdict(),
        "diagnostics": saved.diagnostics,
    }
    if len(saved.weights.columns) < width:
        content["held_columns"] = saved.weights.columns
    return dict(json_values(content)) | encoder_document(saved.encoder)


def _read(
    content: Document, sites: dict[str, Array], stats: dict[str, Array], ours: dict[str, Array]
) -> Saved:
    encoder, settings = read_encoder(content), known(content, "settings", _SETTINGS)
    width, shape = len(encoder.feature_names), sites["coef"].shape[:2]
    if unknown := sorted(sites.keys() - {"coef", "intercept", "lam", "q"}):
        raise UnknownFeatureError(f"draws of {unknown[0]!r}")
    held = _columns(content, "held_columns", width) if "held_columns" in content else range(width)
    for name, values in sites.items():
        fits = values.shape == ((*shape, len(held)) if name == "coef" else shape) and values.size
        require(fits and np.isfinite(values).all(), f"the draws of {name} do not fit the model")
    require(list(held) == sorted(held), "held_columns are out of order")
    weights = StoredWeights(sites.pop("coef"), np.array(held), width)
    classes = np.array(listed(content, "classes", str, bool, *NUMBER))
    require(len(classes) == 2 and classes[0] != classes[1], "it needs two classes")
    covariates, q_range = _columns(settings, "covariates", width), None
    if len(covariates) < width:
        require((sites["q"] > 0).all() and (sites["lam"] > 0).all(), "q or lam is not positive")
        low, high = _numbers(settings, "q_range", (2,)).tolist()
        require(0 < low < high, "q_range is empty")
        q_range = low, high
    if content["format_version"] == 1:
        used = weights.values.any(axis=(0, 1))  # It often held the empty columns too.
        weights = StoredWeights(weights.values[..., used], weights.columns[used], width)
        content = content | _from_version_1(content, weights, sites["q"])
    return Saved(
        encoder=encoder,
        classes=classes,
        weights=weights,
        sites=sites,
        stats=stats,
        covariates=covariates,
        q_range=q_range,
        kernel=typed(settings, "kernel", str),
        thin=typed(settings, "thin", int),
        seed=typed(settings, "seed", int),
        findings=_read_findings(content, ours.get("reported", np.zeros((*shape, 0))), width),
        projection=_read_projection(typed(content, "signature", dict), width, len(covariates)),
        diagnostics=_read_diagnostics(typed(content, "diagnostics", dict)),
    )


def _from_version_1(content: Document, weights: Weights, q: Array) -> Document:
    """The keys that version 1 lacks, such that it lists what it did when it was saved."""
    signs, settings = _numbers(content, "mean_signs", weights.shape[2:]), content["settings"]
    chosen = np.flatnonzero(np.abs(signs) >= probability(settings, "threshold"))
    chosen = np.setdiff1d(chosen, settings["covariates"]).astype(int)
    separated = probability(content, "separated") >= OFTEN_SEPARATED
    return {
        "row_norm": None,
        "variables": {
            "other_columns": [],
            "probabilities": pack(np.abs(signs)),
            "favours": pack((signs > 0).astype(int)),
            "by_column": True,
        },
        "expected_false": float((1 - np.abs(signs[chosen])).sum()),
        "reported_columns": [],
        "prior_limited": chosen.tolist() if separated else [],
        "sparsity": Sparsity.of(q)._asdict(),
    }


def _read_findings(content: Document, reported: Array, width: int) -> Findings:
    part, settings = typed(content, "variables", dict), content["settings"]
    columns = np.delete(np.arange(width), _columns(part, "other_columns", width))
    chances, favours = (unpack(part, key, len(columns)) for key in ("probabilities", "favours"))
    require(((chances >= 0) & (chances <= 1)).all(), "a probability is not between 0 and 1")
    require(np.isin(favours, (0, 1)).all(), "a variable favours a class that it lacks")
    held = np.array(_columns(content, "reported_columns", width), int)
    fits = reported.shape[2:] == held.shape and (np.diff(held) > 0).all()
    require(fits and np.isfinite(reported).all(), "the reported draws do not fit the model")
    q = typed(content, "sparsity", dict, NONE)
    return Findings(
        variables=Variables(columns, chances, favours.astype(int), typed(part, "by_column", bool)),
        sets=tuple(_read_set(one, width) for one in listed(content, "sets", dict)),
        expected_false=float(typed(content, "expected_false", *NUMBER)),
        reported=StoredWeights(reported, held, width),
        prior_limited=_columns(content, "prior_limited", width),
        sparsity=q and Sparsity(*(float(typed(q, key, *NUMBER)) for key in Sparsity._fields)),
        threshold=probability(settings, "threshold"),
        expected_features=typed(settings, "expected_features", *NUMBER, NONE),
        rows=typed(content, "n_rows", int),
        groups=typed(content, "n_groups", int, NONE),
        row_norm=typed(content, "row_norm", *NUMBER, NONE),
        notes=tuple(listed(content, "notes", str)),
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


def _read_diagnostics(part: Document) -> dict[str, Any]:
    """A diagnostic that was undefined is null, and becomes NaN again."""
    names, features = (tuple(listed(part, key, str)) for key in ("names", "features"))
    arrays: dict[str, Any] = {
        key: np.array(listed(part, key, *NUMBER, NONE), float) for key in _PER_QUANTITY
    }
    fits = all(len(values) == len(names) for values in arrays.values())
    require(fits and names, "its diagnostics are incomplete")
    batches = np.array(typed(part, "half_chains" if "half_chains" in part else "batches", list))
    fits = batches.ndim == 3 and batches.shape[2] == len(features) and batches.shape[1] % 2 == 0
    require(fits and np.isfinite(batches).all(), "its probabilities' batches are incomplete")
    if "limits" in part:
        arrays["limits"] = listed(part, "limits", *NUMBER)
    return arrays | {
        "names": names,
        "features": features,
        "batches": batches,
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
