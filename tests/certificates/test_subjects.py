"""The warning for rows that seem to share a subject."""

import numpy as np
import pandas as pd
import pytest

from ggdbayes._data.design import check_design
from ggdbayes._data.subjects import repeated_subject_notes

ROWS = np.arange(60)


def notes(name, values, **options):
    X = pd.DataFrame({"dose": np.sin(ROWS), name: values})
    return repeated_subject_notes(check_design(X, ROWS % 2, standardize=True, **options))


@pytest.mark.parametrize("name", ["patient", "SubjectID", "donor_no", "id", "study.id"])
@pytest.mark.parametrize("values", [ROWS // 3, [f"p{i // 3}" for i in ROWS]])
def test_a_repeated_identifier_is_named_with_the_cure(name, values):
    (note,) = notes(name, values)
    assert f"groups={name!r}" in note and "--groups" in note
    assert not notes(name, values, groups=ROWS // 3)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("patient", ROWS),
        ("patient", ROWS % 2),
        ("patient", ROWS // 3 + 0.5),
        ("subject", np.maximum(ROWS - 50, 0)),
        ("patient_age", ROWS // 3),
        ("ID1", ROWS // 3),
        ("lipid", ROWS // 3),
    ],
)
def test_other_columns_raise_no_alarm(name, values):
    assert not notes(name, values)
