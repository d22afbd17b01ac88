"""What a whole job does to its rows when it is given no option, and what it leaves alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score

import ggdbayes as gb
from ggdbayes._data.design import check_design, check_numeric_design
from ggdbayes._data.matrices import dense

N = 60
SORTED = np.repeat([0, 1], N // 2)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def noise(rng):
    return pd.DataFrame(rng.normal(size=(N, 8)), columns=list("abcdefgh"))


@pytest.fixture(params=["frame", "file"])
def design_of(request, tmp_path):
    """The design of a frame, given as it is or through a file."""

    def design(frame, y=SORTED):
        if request.param == "file":
            frame.assign(outcome=y).to_csv(tmp_path / "data.csv", index=False)
            data = gb.read_data(tmp_path / "data.csv", target="outcome")
            frame, y = data.X, data.y
        return check_design(frame, y, standardize=True)

    return design


def same_groups(found, expected):
    return np.array_equal(pd.factorize(found)[0], pd.factorize(np.asarray(expected))[0])


STEPS = np.cumsum(np.random.default_rng(1).integers(1, 9, N))
SHUFFLED = np.random.default_rng(1).permutation(STEPS)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", 1001 + np.arange(N)),
        ("tube", STEPS),
        ("tube", STEPS[::-1]),
        ("tube", np.roll(STEPS, N // 2)),
        ("Freezer no", SHUFFLED),
        ("SampleID", SHUFFLED),
        ("who", [f"person {i}" for i in SHUFFLED]),
    ],
)
def test_an_identifier_is_left_out(design_of, noise, name, values):
    design = design_of(noise.assign(**{name: values}))
    assert design.table.schema.names == tuple(noise) and design.groups is None


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("age", np.sort(SHUFFLED % 40 + 30)),
        ("platelets", SHUFFLED),
        ("time", STEPS / 7),
        ("patient", ["yes", "no"] * (N // 2)),
        ("household", SHUFFLED % 7),
        ("mouse", np.where(SHUFFLED % 3, 0, SHUFFLED % 11)),
        ("PT", 10 + SHUFFLED % 13),
        ("pt", [f"T{1 + k % 4}{'abc'[k % 3]}" for k in SHUFFLED]),
        ("child", np.where(SHUFFLED % 4, SHUFFLED % 13, 2)),
    ],
)
def test_a_measurement_stays(design_of, noise, name, values):
    design = design_of(noise.assign(**{name: values}))
    assert name in design.table.schema.names and design.groups is None and not design.notes


def test_keep_and_covariates_spare_an_identifier(noise):
    X = noise.assign(id=SHUFFLED)
    for options in ({"keep": "id"}, {"keep": [8]}, {"covariates": "id"}):
        assert check_design(X, SORTED, standardize=True, **options).X.shape == (N, 9)
    assert check_numeric_design(X, SORTED).X.shape == (N, 9)


@pytest.mark.parametrize(
    "name", ["patient_id", "Subject", "DonorID", "cow id", "MRN", "pt", "Cell line"]
)
@pytest.mark.parametrize("spelt", [int, "p{}".format], ids=["numbers", "text"])
def test_an_identifier_that_repeats_gives_the_groups(design_of, noise, name, spelt):
    subjects = SHUFFLED.argsort() // 3 + 1
    design = design_of(noise.assign(**{name: list(map(spelt, subjects))}))
    assert same_groups(design.groups, subjects) and design.group_column == name
    assert design.table.schema.names == tuple(noise)
    assert len(design.notes) == 1 and not design.copied


def test_automatic_groups_yield_to_the_users(noise):
    X = noise.assign(patient_id=np.arange(N) // 3, family_id=np.arange(N) // 6)
    assert check_design(X, SORTED, standardize=True).group_column == "family_id"
    assert check_design(X.set_index("family_id"), SORTED, standardize=True).groups.max() == 9
    assert check_design(X, SORTED, standardize=True, groups="patient_id").groups.max() == 19
    off = check_design(X, SORTED, standardize=True, groups=False)
    assert off.groups is None and off.X.shape == (N, 8)
    with pytest.raises(gb.InputError, match="row 4"):
        check_design(
            X.assign(family_id=X["family_id"].mask(X.index == 4)), SORTED, standardize=True
        )


@pytest.mark.parametrize("kind", ["normal", "sparse", "genotypes", "clinical", "a sixth"])
def test_copies_share_a_group_and_cannot_be_certified(rng, kind):
    origin = rng.permutation(np.arange(120) % (100 if kind == "a sixth" else 40))
    X = rng.integers(0, 3, (100, 300)) if kind == "genotypes" else rng.normal(size=(100, 60))
    if kind == "clinical":
        X = pd.DataFrame((50 + 9 * X[:, :6]).round()).assign(sex=rng.choice(["f", "m"], 100))
        X = X.iloc[origin].reset_index(drop=True)
    else:
        X = sparse.csr_array(X[origin] * (X[origin] > 1)) if kind == "sparse" else X[origin]
    design = check_design(X, origin % 2, standardize=True)
    assert same_groups(design.groups, origin)
    with pytest.raises(gb.InputError, match="groups"):
        design.check_independent()
    for groups in (origin, False):
        check_design(X, origin % 2, standardize=True, groups=groups).check_independent()


def test_equal_rows_that_chance_explains_are_left_alone(rng):
    latent = rng.normal(size=(500, 1))
    tables = {
        "a few categories": rng.integers(0, 3, (500, 4)),
        "correlated votes": latent + 0.2 * rng.normal(size=(500, 30)) > 0,
        "blank rows": rng.normal(size=(500, 20)) * (latent > -0.5),
        "one measurement": latent.round(2),
        "rare words": sparse.csr_array(rng.poisson(2 / np.arange(1, 300) ** 1.5, (500, 299))),
    }
    for name, X in tables.items():
        design = check_design(X, np.arange(500) % 2, standardize=True)
        assert len(np.unique(design.row_hashes)) < 450, name
        assert design.groups is None, name


def reads(rng, depth, genes=300):
    """Overdispersed counts in which no gene differs, and many are rare."""
    means = np.outer(depth, rng.lognormal(2.5, 1.8, genes))
    return rng.poisson(means * rng.gamma(20, 1 / 20, means.shape))


def held_out_auc(design):
    model = RidgeClassifier(alpha=100)
    return cross_val_score(model, dense(design.X), design.y, scoring="roc_auc").mean()


def estimated(counts):
    """Counts as Salmon gives them, with fractions where genes share reads."""
    return counts * np.where(np.arange(counts.shape[1]) % 2, 1, 0.837)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame, estimated])
def test_depth_is_no_signal(rng, form):
    y = np.arange(200) % 2
    X = form(reads(rng, (1 + y) * rng.lognormal(0, 0.1, 200)))
    # Under no signal the standard error of this AUC is about 0.055.
    assert abs(held_out_auc(check_design(X, y, standardize=True)) - 0.5) < 0.15
    assert held_out_auc(check_design(X, y, standardize=False)) > 0.75


def test_only_the_counts_are_normalised_and_new_rows_are_too(design_of, rng):
    X = pd.DataFrame(reads(rng, 1 + SORTED)).add_prefix("g")
    X = X.assign(age=rng.integers(30, 80, N), insured=rng.integers(0, 2, N), crp=rng.random(N))
    design = design_of(X)
    assert design.table.schema.reading.counts == list(X)[:300]
    np.testing.assert_array_equal(design.table.numbers[:, 300:], X.iloc[:, 300:])
    deeper = X.assign(**{name: 3 * X[name] for name in list(X)[:300]})
    for rows in (X[:5], deeper[:5], X.to_numpy()[:5]):
        np.testing.assert_allclose(design.encoder.transform(rows), design.X[:5], atol=1e-4)


def test_other_whole_numbers_are_no_counts(rng):
    light, length = rng.uniform(0.5, 1, (N, 1)), rng.lognormal(0, 0.5, (N, 1))
    intensities = rng.lognormal(rng.normal(6, 1, 400), 0.3, (N, 400))
    tables = {
        "genotypes": rng.binomial(2, light * rng.random(400)),
        "digits": load_digits().data[:N],
        "faces": light * (120 + np.cumsum(rng.normal(0, 2, (N, 400)), axis=1)).clip(0),
        "words": rng.poisson(length * 30 / np.arange(1, 401)),
        "a scaled microarray": intensities,
        "a thresholded microarray": (intensities * light).clip(100, 16_000),
    }
    tables = {name: X.round() for name, X in tables.items()}
    tables["three digits"] = np.vectorize(lambda v: float(f"{v:.3g}"))(intensities * light / 3)
    for name, X in tables.items():
        assert not check_design(X, SORTED, standardize=True).notes, name


@pytest.mark.parametrize(
    ("negative", "positive"),
    [
        ("control", "case"),
        ("Normal", "Cancer"),
        ("healthy", "AD"),
        ("non-responder", "responder"),
        ("no_relapse", "early relapse"),
        ("well", "ill"),
        ("Living", "Deceased"),
        ("negative", "positive"),
        ("ALL", "AML"),
    ],
)
def test_usual_words_have_their_usual_sense(design_of, noise, negative, positive):
    y = np.array([negative, positive])[SORTED]
    design = design_of(noise, y)
    assert design.classes.tolist() == [negative, positive] and (design.labels == y).all()
    assert check_design(noise, y, standardize=True, positive=negative).classes[1] == negative
    assert check_numeric_design(noise, y).classes.tolist() == sorted([negative, positive])


def test_a_series_is_paired_with_rows_by_its_index(noise, rng):
    X = noise.set_axis([f"s{i}" for i in range(N)])
    y, groups = (pd.Series(values, X.index) for values in (SORTED, np.arange(N) // 2))
    order = rng.permutation(N)
    design = check_design(X, y.iloc[order], standardize=True, groups=groups[::-1])
    assert design.y.tolist() == SORTED.tolist() and same_groups(design.groups, groups)
    assert check_design(X, pd.Series(SORTED), standardize=True).y.tolist() == SORTED.tolist()
    for other in (y.iloc[order].rename({"s3": "s3b"}), y.rename(str.upper)):
        with pytest.raises(gb.InputError, match="index"):
            check_design(X, other, standardize=True)
