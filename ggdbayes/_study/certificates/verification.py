"""Checking a certificate against its data, with no trust in its numbers."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ggdbayes._base.arrays import Array
from ggdbayes._base.errors import InputError
from ggdbayes._base.results import Result, confidence, percent_up
from ggdbayes._base.text import preview, text_key
from ggdbayes._data.dates import ORDERS
from ggdbayes._data.design import Design
from ggdbayes._data.encoder import Encoder
from ggdbayes._data.fingerprint import unordered_hash
from ggdbayes._data.frames import as_pandas, column_names, warn_if_reordered
from ggdbayes._data.inputs import check_groups, check_labels
from ggdbayes._data.matrices import dense
from ggdbayes._data.reading import Reading
from ggdbayes._data.study import split_off_groups
from ggdbayes._data.subjects import repeated_subject_notes
from ggdbayes._data.table import conform
from ggdbayes._model.certified import Claim, Label
from ggdbayes._study.certificates.accounting import count_errors
from ggdbayes._study.certificates.certificate import WARNING, Certificate, percent_right
from ggdbayes._study.certificates.certifier import Certifier, doubtful_levels
from ggdbayes._study.certificates.groups import by_group, grouping_of
from ggdbayes._study.certificates.method import Check
from ggdbayes._study.certificates.methods import method_named
from ggdbayes._study.certificates.split import Split, majority_error

if TYPE_CHECKING:
    import pandas as pd

# How far another machine's arithmetic may move a recomputed number. The Gibbs error comes from
# quadrature that is good to 1e-6; everything else is plain rounding.
QUADRATURE_TOLERANCE, ROUNDING_TOLERANCE = 2e-6, 1e-9
USUAL_MARKERS = 3  # Of a missing number, such as -9, -99 and -999.

CANNOT_PROVE = (
    "No check can prove that the rows are i.i.d., or that the seed, the grid of q, the method, "
    "the columns and how they are read were chosen honestly, before the data were seen."
)


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Result):
    """What `verify` found. It is true only when every check passed.

    Attributes
    ----------
    checks : dict of bool
        Whether each statement held. Checking stops at the first that did not.
    bound : float or None
        The bound recomputed from the parts; None if they could not be trusted that far.
    terms : str
        The method, confidence, seed and grid for which the bound is claimed, and any condition
        that could not be checked.
    limits : tuple of str
        What no check can prove, a sentence each.
    reason : str
        What is known of why a check failed, or "".
    class_bounds : dict
        Each class's bound, recomputed like `bound`; empty if the certificate claims none.
    """

    checks: dict[str, bool]
    bound: float | None
    terms: str
    limits: tuple[str, ...]
    reason: str = ""
    _qualified: bool = False
    class_bounds: dict[Label, float] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        """Whether every check passed."""
        return all(self.checks.values())

    def __bool__(self) -> bool:
        return self.ok

    def to_frame(self) -> "pd.DataFrame":
        """One row for each check."""
        import pandas as pd

        return pd.DataFrame(self.checks.items(), columns=["check", "passed"])

    def _headline(self) -> str:
        if self.ok and self.bound is not None:
            word = "Verified only in part" if self._qualified else "Verified"
            claims = [f"the risk is at most {percent_up(self.bound)}"]
            claims += [
                f"the {name} (on class {label!r}) at least {percent_right(bound)}"
                for name, (label, bound) in zip(
                    ("specificity", "sensitivity"), self.class_bounds.items(), strict=False
                )
            ]
            verdict = f"{word}: {', '.join(claims)} ({self.terms})."
            return "\n".join([verdict, *self.limits])
        found = "" if self.bound is None else f" The parts give {percent_up(self.bound)}."
        verdict = f"NOT verified: it is not true that {list(self.checks)[-1]}.{found}"
        return f"{verdict} {self.reason}".rstrip()


def verify(
    certificate: Certificate | str | os.PathLike[str], X: Any, y: Any, *, groups: Any = None
) -> Verification:
    """Recompute a certificate from its parts and the data that it was made on.

    The rows and the preprocessing are derived afresh from the seed, and a hold-out model is
    refitted on its own rows. Nothing can prove that the settings were chosen before the data
    were seen.

    Parameters
    ----------
    certificate : Certificate or path
        A result of `certify`, or the file that its `save` wrote.
    X : array, sparse matrix or data frame of shape (rows, features)
        The certified rows, in their order.
    y : labels of shape (rows,)
        Their labels.
    groups : name of a column of X, or array of shape (rows,), optional
        The certified groups, under any identifiers. By default, the column that the certificate
        names.

    Returns
    -------
    Verification
        True only when every check passed.

    Examples
    --------
    >>> import numpy as np, ggdbayes as gb
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> certificate = gb.certify(X, X[:, 0] > 0, progress=False)
    >>> gb.verify(certificate, X, X[:, 0] > 0).ok, gb.verify(certificate, X, X[:, 1] > 0).ok
    (True, False)
    """
    c = certificate if isinstance(certificate, Certificate) else Certificate.load(certificate)
    X, groups = _without_groups(c, X, groups)
    design, method = _design(c, X, y, groups), method_named(c.method)
    checks: dict[str, bool] = {}
    recomputed: list[float] = []  # The bound of each claim.
    for statement, held in _checks(c, design, recomputed):
        checks[statement] = bool(held)
        if not held:
            break
    terms = f"{c.method}, {confidence(c.delta)} confidence, seed {c.seed}"
    if c.prior_q:
        terms += f", prior q among {', '.join(f'{q:g}' for q in c.prior_q)}"
    if c.covariates:
        terms += f", covariates {preview(c.covariates)}"
    if c.grouping:
        terms += f", for a random row of a new group, from {c.grouping.count:,} groups"
        terms += f" by {c.groups!r}" if c.groups else ""
    steps, doubts = _steps_before_hashing(c)
    terms = ", ".join([terms, *steps])
    if unchecked := " and ".join(filter(None, [method.unchecked(c.settings), *doubts])):
        terms = f"only if {unchecked}; {terms}"
    limits = [CANNOT_PROVE, *method.limits(c.settings), *_unknown_columns(c, X)]
    limits += _other_reading(c, Reading.of(X))
    reason = ""
    if design is not None:
        limits += doubtful_levels(design)
        found = replace(design.table.schema, reading=Reading.of(X))
        repeated = repeated_subject_notes(design) or repeated_subject_notes(
            replace(design, table=replace(design.table, schema=found))
        )
        limits += [WARNING + note for note in repeated]
        reason = (
            _how_groups_differ(c, design)
            if _is_certified(c, design)
            else _how_data_differ(c, design)
        )
    if c.covariates:
        limits.append("If these labels helped to choose the covariates, the bound is void.")
    by_class = dict(zip(c.classes.tolist(), recomputed[1:], strict=False))
    bound = recomputed[0] if recomputed else None
    return Verification(checks, bound, terms, tuple(limits), reason, bool(unchecked), by_class)


def certified_split(certificate: Certificate, X: Any, y: Any, groups: Any = None) -> Split:
    """The rows and the matrix on which a certificate was made."""
    X, groups = _without_groups(certificate, X, groups)
    design = _design(certificate, X, y, groups)
    if design is None or not _is_certified(certificate, design):
        raise InputError("X and y are not the data that were certified; give those")
    if _how_groups_differ(certificate, design):
        raise InputError("the groups are not those that were certified; give those")
    return Certifier(design, progress=False).split(certificate.settings)


def _without_groups(c: Certificate, X: Any, groups: Any) -> tuple[Any, Any]:
    """X without the column of groups, and each row's group."""
    X = as_pandas(X)
    if groups is None and c.grouping:
        if c.groups is None or text_key(c.groups) not in map(text_key, column_names(X) or ()):
            source = "" if c.groups is None else f" from a column {c.groups!r} that X lacks"
            raise InputError(
                f"the certificate was made with groups{source}; give them as groups= (--groups "
                "on the command line)"
            )
        groups = c.groups
    warn_if_reordered("groups", groups, X)
    features, groups, column = split_off_groups(X, groups)
    return X if column in c.encoder.schema.names else features, groups


def _design(c: Certificate, X: Any, y: Any, groups: Any) -> Design | None:
    """The rows under the certificate's schema, or None if their labels are not its classes."""
    table = conform(X, c.encoder.schema).described()
    warn_if_reordered("y", y, X)
    codes, classes = check_labels(y, len(table))
    # Labels that were read from a file may differ in type or letter case, and so in order.
    ours, theirs = c.classes.tolist(), classes.tolist()
    if ours not in (theirs, theirs[::-1]):
        ours, theirs = list(map(text_key, ours)), list(map(text_key, theirs))
    if ours not in (theirs, theirs[::-1]):
        return None
    # Nothing is learnt from sparse rows, so store them as the certified ones were.
    if c.standardize or c.encoder.fill is not None:
        table = replace(table, numbers=dense(table.numbers))
    elif len(c.rows) < c.n_rows and not (table.texts or table.has_missing_numbers):
        table = replace(table, numbers=sparse.csr_array(table.numbers))
    codes, groups = codes if ours == theirs else 1 - codes, check_groups(groups, len(table))
    if not c.grouping and groups is not None and groups.max() + 1 == len(groups):
        groups = None  # Every row is on its own, as the certificate assumes.
    design = Design(
        table, codes, c.classes, groups=groups, standardize=c.standardize, covariates=c.covariates
    )
    return by_group(design)


def _is_certified(c: Certificate, design: Design) -> bool:
    return design.fingerprint == c.data_hash and len(design) == c.n_rows


def _how_data_differ(c: Certificate, design: Design) -> str:
    if len(design) != c.n_rows:
        return f"These are {len(design):,} rows, and {c.n_rows:,} were certified."
    if not c.unordered_hash:
        return "A version 1 file cannot tell other values from the same rows in another order."
    if unordered_hash(design.row_hashes, design.signs) != c.unordered_hash:
        return "Some value or label differs."
    return (
        "Only the order of the rows differs. The seed picks rows by their place, so restore the "
        "order in which they were certified."
    )


def _how_groups_differ(c: Certificate, design: Design) -> str:
    """A sentence, or "" if the rows are grouped as they were when certified."""
    stated, found = c.grouping, grouping_of(design)
    if found is None:
        return ""
    if stated is None:
        return "The certificate takes every row as independent; certify again with the groups."
    if found.count != stated.count:
        return f"These are {found.count:,} groups, and {stated.count:,} were certified."
    return "" if found.hash == stated.hash else "Some row is in another group."


def _unknown_columns(c: Certificate, X: Any) -> list[str]:
    """A warning, if the data or the file that they came from have columns that were left out."""
    schema, present = c.encoder.schema, column_names(X) or ()
    dropped = {*schema.reading.dropped, *Reading.of(X).dropped} - {*present, c.groups}
    if not (extra := max(len(set(present) - {c.groups}) - schema.width, 0) + len(dropped)):
        return []
    return [
        f"Warning: the data have {extra:,} columns that the certificate does not know. If "
        "these labels helped to choose the others, the bound is void."
    ]


def _steps_before_hashing(c: Certificate) -> tuple[list[str], list[str]]:
    """What the certificate does to the values before it compares them, and doubts about that.

    These steps are settings that nothing pays for. Where they could hide many choices, the verdict
    says that it rests on them.
    """
    schema, steps, doubts = c.encoder.schema, [], []
    if counts := schema.reading.counts:
        steps.append(f"log counts per million of {len(counts):,} columns")
        if set(schema.numeric_names) - {*counts, *c.covariates}:
            doubts.append("the labels did not choose which columns make up a row's total count")
    if markers := schema.reading.missing_numbers:
        steps.append(f"{preview(markers)} read as missing")
        if len(markers) > USUAL_MARKERS:
            doubts.append("the labels did not choose which numbers are read as missing")
    return steps, doubts


def _other_reading(c: Certificate, found: Reading) -> list[str]:
    """A warning, if the data's file is written in a way that the certificate would misread.

    The hash covers values, and not how they were written. So this may be a faithful copy in
    another dialect, or the record of the dialect may have been edited.
    """
    schema, stated = c.encoder.schema, c.encoder.schema.reading

    def differs(name: str) -> bool:
        shows_mark = found.delimiter and (found.decimal or name in found.marks)
        orders = {found.dates.get(name), stated.dates.get(name)}
        other_mark = bool(shows_mark) and found.decimal_of(name) != stated.decimal_of(name)
        return other_mark or orders == set(ORDERS)

    what = ""
    if {found.first_index, stated.first_index} == {0, 1}:
        what = "first LIBSVM index"
    elif schema.rules > 1 and (columns := list(filter(differs, schema.numeric_names))):
        what = f"decimal mark or order of dates in {preview(columns)}"
    sentence = (
        f"Warning: this file has another {what} than the certificate records. The bound holds "
        "only for new rows that are written as it records."
    )
    return [sentence] if what else []


def _checks(c: Certificate, design: Design | None, recomputed: list[float]) -> Iterator[Check]:
    """Each statement and whether it holds. One may rely on those before it."""
    yield "the data are those that were certified", design is not None and _is_certified(c, design)
    assert design is not None
    if design.groups is not None:
        yield "the groups are those that were certified", not _how_groups_differ(c, design)
    method, split = method_named(c.method), Certifier(design, progress=False).split(c.settings)
    yield "the rows follow from the seed", np.array_equal(split.rows, c.rows)
    yield (
        "the preprocessing follows from the rows set aside",
        _same_encoder(split.design.encoder, c.encoder),
    )
    yield from method.conditions(split, c.model, c.settings)
    try:
        claims = method.account(split, c.model, c.settings)
    except InputError:
        yield "the error and the KL can be computed", False
        return
    if [claim.risk for claim in claims] != [claim.risk for claim in c.claims]:
        yield "the claims are those of its method", False
    pairs = list(zip(c.claims, claims, strict=True))
    yield (
        "the shares of delta add up",
        all(_close(stated.delta_shares, found.delta_shares, 0) for stated, found in pairs),
    )
    recomputed.extend(claim.bound for claim in claims)
    majority = abs(c.majority_error - majority_error(design)) <= ROUNDING_TOLERANCE
    yield "the stated error and charges are right", majority and all(_same_parts(*p) for p in pairs)
    yield "the parts support the bound", all(_supported(*pair) for pair in pairs)
    for check in method.audit(split, c.model, c.settings):
        if not check[1]:
            recomputed.clear()  # The number would be no bound.
        yield check
    if c.observed is not None:
        yield "the stated errors in each class are right", _observed_rightly(c, split)


def _observed_rightly(c: Certificate, split: Split) -> bool:
    """A score within rounding of 0 may have been counted either way."""
    assert c.observed is not None
    X, signs = split.bound_data
    for sign, errors, count in zip((-1, 1), c.observed.errors, c.observed.rows, strict=True):
        rows, ours = X[signs == sign], signs[signs == sign]
        surely_wrong = len(ours) - count_errors(rows, -ours, c.weights)
        if count != len(ours) or not surely_wrong <= errors <= count_errors(rows, ours, c.weights):
            return False
    return True


def _tolerance(claim: Claim) -> float:
    return ROUNDING_TOLERANCE if claim.gibbs_bound is None else QUADRATURE_TOLERANCE


def _same_parts(stated: Claim, found: Claim) -> bool:
    ours, theirs = ({"error": claim.empirical_error, **claim.nats} for claim in (stated, found))
    return np.array_equal(stated.rows, found.rows) and _close(ours, theirs, _tolerance(found))


def _supported(stated: Claim, found: Claim) -> bool:
    tolerance = _tolerance(found)
    return (
        stated.bound >= found.bound - 2 * tolerance
        and (stated.gibbs_bound or 0.0) >= (found.gibbs_bound or 0.0) - tolerance
    )


def _same_encoder(derived: Encoder, stored: Encoder) -> bool:
    def keys(encoder: Encoder) -> dict[str, list[str]]:
        return {name: list(map(text_key, levels)) for name, levels in encoder.schema.levels.items()}

    unit = np.where(derived.scale == 1, 0.0, derived.scale)  # A scale of 1 is a stand-in.

    def near(a: Array | None, b: Array | None) -> bool:
        if a is None or b is None:
            return a is b
        return bool((np.abs(a - b) <= 1e-12 * (np.abs(a) + unit)).all())

    return (
        keys(derived) == keys(stored)
        # Declared levels may differ in case alone, and then their order counts too.
        and all(derived.schema.levels[k] == stored.schema.levels[k] for k in stored.schema.declared)
        and near(derived.centre, stored.centre)
        and near(derived.scale, stored.scale)
        and near(derived.fill, stored.fill)
    )


def _close(stated: dict[str, float], actual: dict[str, float], tolerance: float) -> bool:
    return stated.keys() == actual.keys() and all(
        math.isclose(stated[name], value, rel_tol=1e-7, abs_tol=tolerance)
        for name, value in actual.items()
    )
