"""Tables with genes in rows, and the files of omics tools. A wrong label is the worst outcome."""

import numpy as np
import pytest

N = 12
NAMES = [f"S{i}" for i in range(N)]
CLASSES = ["case"] * 6 + ["control"] * 6
VALUES = np.random.default_rng(0).integers(20, 900, (N, 5))
GENES = [f"G{j}" for j in range(5)]


def lines(*rows, delimiter="\t"):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def genes(*annotations):
    return [[gene, *annotations, *row] for gene, row in zip(GENES, VALUES.T, strict=True)]


def sheet(names=NAMES, key="sample"):
    return lines([key, "group"], *list(zip(names, CLASSES, strict=False))[::-1], delimiter=",")


def assert_whole(data):
    assert (data.feature_names, data.y.tolist()) == (tuple(GENES), CLASSES)
    np.testing.assert_array_equal(data.X, VALUES)


GCT_12 = lines(["#1.2"], [5, N], ["Name", "Description", *NAMES], *genes(7157))
GCT_13 = lines(
    ["#1.3"],
    [5, N, 2, 3],
    ["id", "symbol", "entrez", *NAMES],
    ["status", -666, -666, *CLASSES],
    ["stage", -666, -666, -666, *[1, 2, 3] * 3, 1, 2],
    ["donor", -666, -666, *"aabbccddeeff"],
    *genes("SYM", 7157),
)
SEXES = [f'"sex: {sex}"' for sex in "fm" * 6]
STATES = [f'"disease state: {name}"' for name in CLASSES]
GEO_TOP = lines(
    ["!Series_title", '"A 5" study, with; marks"'],
    ["!Sample_title", *(f'"{name}"' for name in NAMES)],
    ["!Sample_geo_accession", *(f'"GSM{i}"' for i in range(N))],
    ["!Sample_characteristics_ch1", *SEXES[:3], *STATES[3:]],  # Not every sample has one order.
    ["!Sample_characteristics_ch1", *STATES[:3], *SEXES[3:]],
    ["!series_matrix_table_begin"],
    ['"ID_REF"', *(f'"GSM{i}"' for i in range(N))],
)
GEO_END = "!series_matrix_table_end\n"
GEO = GEO_TOP + lines(*genes()) + GEO_END
HTSEQ = lines(["gene", *NAMES], *genes(), ["__no_feature", *range(50, 62)])
PLINK = lines(
    ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE", "rs1_A", "rs2_G"],
    *([f"F{i}", f"I{i}", 0, 0, 1, [1, 2, 1, 2, -9, 0][i % 6], i % 3, i % 2] for i in range(N)),
    delimiter=" ",
)


@pytest.mark.parametrize("calls", [False, True])
def test_numbered_samples_are_named_by_the_header_and_never_by_a_gene(read, save, calls):
    numbers, decoy = [*range(7, 13), *range(1, 7)], [*range(2, 13), 1]

    def row(name, accession, values, call):
        return [name, accession, *(c for value in values for c in [value, call][: 1 + calls])]

    rows = [row(gene, f"{gene}_at", v, "P") for gene, v in zip(GENES, VALUES.T, strict=True)]
    header = row("Gene Description", "Gene Accession Number", numbers, "call")
    text = lines(header, *rows, row("factor id", "p5_at", decoy, "A"), delimiter=",")
    data = read(text, transpose=True, labels=save(sheet(numbers, "patient"), "labels.csv"))
    assert (data.feature_names, data.y.tolist()) == ((*GENES, "factor id"), CLASSES)
    np.testing.assert_array_equal(data.X, np.c_[VALUES, decoy])


def test_samples_without_a_header_are_not_matched_by_a_gene(refusal, save):
    text, labels = lines(*genes(), ["G5", *range(N)]), save(sheet(range(N)), "labels.csv")
    assert "no header in the data" in refusal(text, transpose=True, labels=labels)


def test_a_gene_with_two_values_is_not_the_target(refusal):
    text = lines(["gene", *NAMES], *genes()[:2], ["rare", *[0, 1] * 6], *genes()[2:])
    assert "no column stands out" in refusal(text, transpose=True)


def test_many_unmatched_samples_are_refused_unless_allowed(read, refusal, save):
    options = {"labels": save(sheet(NAMES[:8]), "labels.csv"), "transpose": True}
    assert "lacks 4 of the data's 12 samples" in refusal(HTSEQ, **options)
    assert read(HTSEQ, **options, allow_unmatched=True).y.tolist() == CLASSES[:8]


def test_a_file_s_own_count_of_its_rows_does_not_pair_them(read, save):
    order = [*range(N - 1, 0, -1), N]  # One sample is not listed, and the counts agree on all.
    listed = [[k, f"S{i}", (CLASSES * 2)[i]] for k, i in enumerate(order, 1)]
    labels = save(lines(["", "sample", "group"], *listed), "labels.csv")
    data = read(
        lines(["", "sample", "x"], *([i + 1, f"S{i}", i / 7] for i in range(N))), labels=labels
    )
    assert data.y.tolist() == CLASSES[1:]


def test_two_columns_that_pair_the_samples_differently_are_refused(refusal, save):
    listed = zip(NAMES, NAMES[::-1], CLASSES, strict=True)
    labels = save(lines(["tube", "slide", "group"], *listed), "labels.csv")
    assert "in two ways" in refusal(HTSEQ, labels=labels)


@pytest.mark.parametrize("options", [{}, {"transpose": True}, {"transpose": True, "header": 3}])
@pytest.mark.parametrize("codes", [CLASSES, [0] * 6 + [1] * 6])
def test_gct_takes_its_labels_from_cls(read, save, codes, options):
    cls = lines([N, 2, 1], ["#", "case", "control"], codes, delimiter=" ")
    assert_whole(read(GCT_12, labels=save(cls, "labels.cls"), **options))


@pytest.mark.parametrize(
    ("codes", "words"), [([1] * 6 + [0] * 6, "which of its codes"), ([0, 1], "declares 12 samples")]
)
def test_cls_that_is_unclear_or_short_is_refused(refusal, save, codes, words):
    cls = lines([N, 2, 1], ["#", "case", "control"], codes, delimiter=" ")
    assert words in refusal(GCT_12, labels=save(cls, "labels.cls"))


@pytest.mark.parametrize("delimiter", "\t,")
def test_gct_metadata_are_left_out_unless_asked_for(read, delimiter):
    text = GCT_13.replace("\t", delimiter).replace("#1.3", "#1.3" + delimiter * 4)
    data = read(text, transpose=True, target="status", positive="control")
    assert_whole(data)
    assert data.X.index.name == "donor"
    data = read(text, target="status", covariates="stage", groups="donor")
    assert data.feature_names == (*GENES, "stage", "donor")
    np.testing.assert_array_equal(data.X["stage"][:3], [np.nan, 1, 2])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (GCT_12.replace("5\t12", "400\t12"), "declares 400 features and 12 samples, but holds 5"),
        (GCT_12.replace("5\t12", "5\t11"), "but holds 5 and 12"),
        (GCT_12.replace("5\t12", "900000\t900000"), "past the limit"),
        (GEO.removesuffix(GEO_END), "truncated"),
        (GEO.replace('"GSM0"\t"GSM1"', '"GSM1"\t"GSM0"', 1), "another order"),
        (GEO, "give --target to choose from 'sex', 'disease state'"),
    ],
    ids=["genes", "samples", "limit", "end", "order", "target"],
)
def test_what_a_format_declares_is_held_to(refusal, text, words):
    assert words in refusal(text)


def test_geo_characteristics_are_found_by_name(read):
    assert_whole(read(GEO, transpose=True, target="disease state"))
    assert read(GEO, target="disease state", covariates="sex").X["sex"].tolist() == [*"fm" * 6]


def test_geo_matrix_without_a_table_serves_as_labels(read, refusal, save):
    assert "with this one as --labels" in refusal(GEO_TOP + GEO_END, target="disease state")
    assert_whole(read(HTSEQ, labels=save(GEO_TOP + GEO_END, "series"), target="disease state"))


@pytest.mark.parametrize("transpose", [False, True])
def test_htseq_tallies_are_not_genes(read, save, transpose):
    data = read(HTSEQ, transpose=transpose, labels=save(sheet(), "labels.csv"))
    assert_whole(data)


@pytest.mark.parametrize("path", ["bam/{}.bam", "star/{}/Aligned.sortedByCoord.out.bam"])
def test_featurecounts_samples_are_matched_without_their_paths(read, save, path):
    header = ["Geneid", "Chr", "Start", "End", "Strand", "Length", *map(path.format, NAMES)]
    text = '# Program:featureCounts; Command:"x" "-a"\n' + lines(
        header, *genes("1;1", 5, 9, "+", 4)
    )
    data = read(text, labels=save(sheet(), "labels.csv"))
    assert_whole(data)
    assert "ignoring folders and file endings" in data.summary()


def test_plink_phenotype_is_the_target_without_its_missing_codes(read, refusal):
    data = read(PLINK)
    assert (data.target, data.feature_names) == ("PHENOTYPE", ("rs1_A", "rs2_G"))
    assert data.y.tolist() == [1, 2] * 4
    unknown = PLINK.replace(" 1 1 ", " 1 -9 ").replace(" 1 2 ", " 1 -9 ").replace("0 1 0", "0 1 -9")
    assert "the target 'PHENOTYPE' has no labels" in refusal(unknown)


@pytest.mark.parametrize("values", [[i / 7 + 0.01 for i in range(30)], [""] * 30])
def test_a_column_named_as_labels_is_not_passed_over(read, refusal, values):
    text = lines(["x", "sex", "outcome"], *([i / 3, i % 2, v] for i, v in enumerate(values)))
    assert "'outcome', 'sex'; choose one" in refusal(text)
    assert read(text, drop="outcome").target == "sex"


def test_a_refusal_suggests_no_option_that_was_given(refusal, save):
    text = lines(["gene", *NAMES], *genes())
    assert "--transpose" in refusal(text) and "--transpose" not in refusal(text, transpose=True)
    other = save(sheet(list("abcdefghijkl")), "labels.csv")
    assert "--transpose" not in refusal(text, transpose=True, labels=other)
    assert "--delimiter" not in refusal("a,b,y\n1,2,0\n3,4,5,1\n6,7,1\n", delimiter=",")
