"""The target, its classes, transposed tables and labels from a second file."""

import numpy as np
import pytest

TWO_CANDIDATES = "x,sex,died\n1.5,f,0\n2.5,m,1\n3.5,m,0\n4.5,f,1\n5.5,f,0\n"
SPECIES = "x,species\n" + "".join(f"{i}.5,{name}\n" for i, name in enumerate(["a", "b", "c"] * 3))
GENES = """\
#1.2
3\t4
Name\tDescription\ts-1\ts-2\ts-3\ts-4
TP53\ttumour protein\t1\t2\t3\t4
ID1\tinhibitor, 5' end\t5\tNA\t7\t8
MYC\tna\t0.5\t0.25\t0\t9
"""
BY_SAMPLE = [[1, 5, 0.5], [2, np.nan, 0.25], [3, 7, 0], [4, 8, 9]]


@pytest.mark.parametrize("target", ["died", " DIED ", 3, "3", -1, "-1"])
def test_target_is_a_name_or_a_position(read, target):
    data = read(TWO_CANDIDATES, target=target)
    assert (data.target, data.y.tolist(), data.y.dtype.kind) == ("died", [0, 1, 0, 1, 0], "i")


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("fate", "it has 'x'"),
        ("diedd", "did you mean 'died'"),
        (0, "from 1 to 3"),
        (4, "from 1 to 3"),
    ],
)
def test_unknown_target_is_explained(refusal, target, words):
    assert words in refusal(TWO_CANDIDATES, target=target)


def test_several_candidates_are_listed(refusal):
    assert "'died', 'sex'; choose one with --target" in refusal(TWO_CANDIDATES)


def test_only_candidate_is_taken_and_named(read):
    assert "Took 'died' as the target" in read(TWO_CANDIDATES, drop="sex").summary()


def test_name_or_positive_class_decides_between_candidates(read):
    assert read(TWO_CANDIDATES.replace("died", "Outcome")).target == "Outcome"
    assert read(TWO_CANDIDATES, positive="M").target == "sex"


def test_binary_feature_is_not_taken_for_labels_with_several_classes(refusal):
    rows = (f"{i}.5,{i % 2},{'abc'[i % 3]}\n" for i in range(9))
    assert "several columns" in refusal("x,sex,species\n" + "".join(rows))


def test_slip_in_a_label_is_located(refusal):
    labels = ["ill", "well"] * 4 + ["wel"]
    rows = (f"{i}.5,{label},{i % 2}\n" for i, label in enumerate(labels))
    assert "'wel' at row 9" in refusal("x,class,sex\n" + "".join(rows))


def test_greater_class_is_positive_by_default(read):
    data = read("x,y\n1,10\n2,9\n3,10\n")
    assert (data.classes.tolist(), data.class_names) == ([9, 10], ("9", "10"))


@pytest.mark.parametrize(
    ("labels", "positive", "names"),
    [("ba", "A", ("b", "a")), (["1", "-1"], "-1.0", ("1", "-1")), (["true", "FALSE"], False, None)],
)
def test_positive_class_always_sorts_last(read, labels, positive, names):
    data = read(f"x,y\n1,{labels[0]}\n2,{labels[1]}\n3,{labels[0]}\n", positive=positive)
    assert data.y.tolist() == [0, 1, 0]
    assert data.class_names == (names or ("True", "False"))
    assert data.to_frame()["y"].tolist() == [data.class_names[i] for i in (0, 1, 0)]


def test_positive_sets_one_class_against_the_rest(read, refusal):
    assert "--positive" in refusal(SPECIES, family="binomial")
    assert "choose from 'a', 'b', 'c'" in refusal(SPECIES, positive="d")
    data = read(SPECIES, positive="b")
    assert (data.y.tolist(), data.class_names) == ([0, 1, 0] * 3, ("not b", "b"))


def test_one_class_is_refused(refusal):
    assert "only one class, 'a'" in refusal("x,class\n1,a\n2,A\n3,a\n")


def test_rows_with_no_label_are_dropped_and_counted(read):
    data = read("x,town,y\n1,p,a\n2,q,\n3,r,?\n4,p,b\n5,s,a\n")
    assert data.X.to_dict("list") == {"x": [1, 4, 5], "town": ["p", "p", "s"]}
    assert data.X["town"].cat.categories.tolist() == ["p", "s"]
    assert "Dropped 2 rows with no label" in data.summary()


@pytest.mark.parametrize(
    "labels",
    [
        "sample,class\ns-4,b\ns-2,a\ns-1,a\ns-3,b\n",
        "class;who\nb;S-4\na;S-2\na;S-1\nb;S-3\n",
        "s.4,b\ns.2,a\ns.1,a\ns.3,b\n",
        "id,age,class\ns-4,31,b\ns-2,45,a\ns-1,52,a\ns-3,60,b\ns-9,20,c\n",
        "a\na\nb\nb\n",
    ],
)
def test_genes_in_rows_meet_their_labels(read, save, labels):
    data = read(GENES, transpose=True, labels=save(labels, "labels.csv"))
    assert data.feature_names == ("TP53", "ID1", "MYC")
    np.testing.assert_array_equal(data.X, BY_SAMPLE)
    assert data.y.tolist() == ["a", "a", "b", "b"]


def test_samples_and_labels_without_a_partner_are_reported(read, save):
    labels = save("sample,class\ns-1,a\ns-3,b\ns-4,b\ns-7,a\n", "labels.csv")
    data = read(GENES, transpose=True, labels=labels)
    assert data.X["TP53"].tolist() == [1, 3, 4]
    assert "no label for 1 sample: 's-2'" in data.summary()
    assert "no data for 1 sample: 's-7'" in data.summary()


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ("sample,class\nt1,a\nt2,b\n", "none of its names"),
        ("sample,class\ns-1,a\ns-2,b\ns-1,b\n", "second, different label"),
        ("class\na\nb\nb\n", "3 rows and the data 4"),
    ],
)
def test_labels_that_do_not_fit_are_refused(refusal, save, labels, words):
    assert words in refusal(GENES, transpose=True, labels=save(labels, "labels.csv"))


def test_numeric_sample_and_gene_names_are_names(read, save):
    text = "gene_id,20,007,11\n7157,1.5,2,3\n4609,4,5.5,6\n"
    data = read(text, transpose=True, labels=save("id,y\n007,1\n11,0\n20,0\n", "labels.csv"))
    assert data.X.to_dict("list") == {"7157": [1.5, 2, 3], "4609": [4, 5.5, 6]}
    assert data.y.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "top", ["gene,p,q,r\nclass,a,b,a\n", "class,a,b,a\n", "p,q,r\nclass,a,b,a\n"]
)
def test_transposed_table_can_hold_its_own_labels(read, top):
    data = read(top + "g1,1,2,3\ng2,4,5,6\ng3,7,8,9.5\n", transpose=True)
    assert data.X.to_dict("list") == {"g1": [1, 2, 3], "g2": [4, 5, 6], "g3": [7, 8, 9.5]}
    assert data.y.tolist() == ["a", "b", "a"]


def test_labels_file_leaves_neither_its_key_nor_a_copy_among_the_features(read, save):
    labels = save("tube,class\n30,b\n10,a\n20,a\n", "labels.csv")
    data = read("x,tube,class\n0.5,10,a\n1.5,20,a\n2.5,30,b\n", labels=labels)
    assert (data.feature_names, data.y.tolist()) == (("x",), ["a", "a", "b"])


def test_second_column_with_the_target_s_name_is_not_a_feature_by_default(read, refusal):
    text = "x,y,y\n1,a,a\n2,b,b\n3,a,a\n"
    assert "--drop 3" in refusal(text, target="y")
    assert read(text, target="y", drop=3).feature_names == ("x",)


def test_labels_file_is_not_offered_the_data_s_options(refusal, save):
    labels = save("sample,class\ns-1,a\ns-2\ns-3,b\ns-4,b\n", "labels.csv")
    message = refusal(GENES, transpose=True, labels=labels)
    assert "line 3 has 1 field" in message
    assert "--" not in message


@pytest.mark.parametrize("pair", [("nein", "ja"), ("Kontrolle", "Fall"), ("sain", "malade"), "-+"])
def test_usual_words_of_other_languages_have_their_sense(read, pair):
    assert read("x,y\n1,{}\n2,{}\n".format(*pair)).class_names == tuple(pair)
