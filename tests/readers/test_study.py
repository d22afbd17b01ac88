"""Groups, covariates and identifiers that repeat."""

import pytest

from ggdbayes._data.design import check_design
from ggdbayes._data.reading import Reading

STUDY = "patient_id,sex,x,sick\n" + "".join(
    f"p{i // 2},{'fm'[i // 2 % 2]},{i * 7 % 5}.5,{i // 4 % 2}\n" for i in range(12)
)


def test_groups_and_covariates_stay_in_X_and_are_never_the_target(read):
    data = read(STUDY, groups="Patient_ID", covariates=2)
    assert (data.target, data.groups, data.covariates) == ("sick", "patient_id", ("sex",))
    assert list(data.X) == ["patient_id", "sex", "x"]
    assert Reading.of(data.X).options == {"groups": "Patient_ID", "covariates": [2]}
    assert check_design(data.X, data.y, standardize=True).group_column == "patient_id"


@pytest.mark.parametrize("drop", [(), "patient_id"])
def test_an_identifier_that_repeats_is_the_index_and_gives_the_groups(read, drop):
    data = read(STUDY, target="sick", drop=drop)
    assert list(data.X) == ["sex", "x"] and data.to_frame().shape == (12, 3)
    for rows in (slice(None), slice(None, 3, -1)):
        design = check_design(data.X.iloc[rows], data.y[rows], standardize=True)
        assert design.group_column == "patient_id"
        assert design.groups[::2].tolist() == design.groups[1::2].tolist()
        assert len(set(design.groups)) == len(design) / 2
    data = read(STUDY, target="sick", drop=drop, groups=False)
    assert check_design(data.X, data.y, standardize=True).groups is None


def test_subjects_may_be_named_in_the_labels_file(read, save):
    genes = "sample,g\n" + "".join(f"s{i},0.{i + 1}\n" for i in range(8))
    sheet = "sample,donor_id,sick\n" + "".join(
        f"s{i},d{i // 2},{i % 2}\n" for i in range(7, -1, -1)
    )
    data = read(genes, labels=save(sheet, "labels.csv"), target="sick")
    assert check_design(data.X, data.y, standardize=True).groups.tolist() == [
        0,
        0,
        1,
        1,
        2,
        2,
        3,
        3,
    ]


def test_they_may_come_from_the_labels_file(read, save):
    sheet = "sample,donor_id,sex,age,sick\nc,7,f,50,1\nb,9,m,61,0\na,7,f,50,1\n"
    genes, labels = "sample,g\na,0.1\nb,0.2\nc,0.3\n", save(sheet, "labels.csv")
    data = read(genes, labels=labels, groups="donor_id", covariates="sex,age")
    assert data.y.tolist() == [1, 0, 1] and data.covariates == ("sex", "age")
    assert data.X.to_numpy().tolist() == [[0.1, 7, "f", 50], [0.2, 9, "m", 61], [0.3, 7, "f", 50]]


@pytest.mark.parametrize(
    "options", [{"groups": "sick"}, {"groups": "x", "covariates": "x"}, {"groups": 1, "drop": 1}]
)
def test_a_column_has_one_role(refusal, options):
    assert "is under both" in refusal(STUDY, target="sick", **options)


def test_a_sample_listed_twice_with_different_covariates_is_refused(refusal, save):
    labels = save("sample,age,sick\na,50,1\nb,61,0\na,51,1\n", "labels.csv")
    message = refusal("sample,g\na,0.1\nb,0.2\n", labels=labels, covariates="age")
    assert "second, different 'age'" in message
