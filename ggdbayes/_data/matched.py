"""Groups that are matched sets, such as a patient's tumour and normal tissue."""

from dataclasses import replace

import numpy as np

from ggdbayes._base.errors import InputError
from ggdbayes._base.text import preview
from ggdbayes._data.design import Design
from ggdbayes._data.matrices import mean_and_spread, used_columns

# Both are rules of thumb. A comparison within sets learns nothing from a group of one class, so
# nearly all must hold both. Larger groups are sites or batches.
MATCHED_SHARE, LARGEST_SET = 0.9, 20
TURN_OFF = "match=False compares all rows"


def are_matched(design: Design) -> bool:
    """Whether there are two classes, and nearly every group holds both."""
    if design.family != "binomial" or design.groups is None or design.copied:
        return False
    sizes, cases = np.bincount(design.groups), np.bincount(design.groups, design.y)
    mixed = (cases > 0) & (cases < sizes)
    return bool(mixed.mean() >= MATCHED_SHARE and sizes.max() <= LARGEST_SET)


def within_sets(design: Design) -> Design:
    """The design that compares rows only within their groups.

    Columns that were standardised are scaled by their sd within the sets instead, since the prior
    must not depend on differences between sets, which the likelihood ignores.
    """
    assert design.groups is not None
    notes = [
        "Nearly every group holds both classes, so rows are compared within these matched sets, "
        f"and the odds ratios are within a set; {TURN_OFF}. Predictions come from a second model, "
        "of one row alone."
    ]
    within = replace(design, matched=True)
    if not (varying := set(within.encoder.inputs(used_columns(within.X)))):
        raise InputError(
            "no column of X varies within a matched set, so none can tell its classes apart; "
            f"check the groups, or note that {TURN_OFF}"
        )
    if idle := [name for name in design.covariates if name not in varying]:
        notes.append(
            f"The matching already adjusts for {preview(idle)}: a covariate that is constant "
            "within each set has no odds ratio."
        )
        table = design.table.only(set(design.table.schema.names) - set(idle))
        covariates = tuple(name for name in design.covariates if name in varying)
        within = replace(within, table=table, covariates=covariates, fixed=None)
    encoder = within.encoder
    if design.standardize:
        freedom = 1 - (design.groups.max() + 1) / len(design)  # Each set's mean takes one row's.
        spreads = mean_and_spread(within.X)[1][encoder.is_number] / np.sqrt(freedom)
        as_given = mean_and_spread(within.table.numbers)[2] | (spreads == 0)
        encoder = replace(encoder, scale=encoder.scale * np.where(as_given, 1.0, spreads))
    return replace(within, fixed=encoder, notes=(*design.notes, *notes))
