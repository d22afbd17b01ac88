"""Bounds on each class's error, and a guaranteed sensitivity."""

import itertools
import json
import re

import coverage_study as coverage
import numpy as np
import pytest
from scipy import special, stats

import ggdbayes as gb
from ggdbayes._bounds.integer_prior import model_nats

TARGET = {"max_class_error": {"cancer": 0.2}}


@pytest.fixture(scope="module")
def screening():
    """One row in five is a cancer."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 4))
    return X, np.where(rng.random(500) < special.expit(2 * X[:, 0] - 2.2), "cancer", "well")


@pytest.fixture(
    scope="module",
    params=itertools.product(["occam", "holdout"], [{"per_class": True}, TARGET]),
    ids=str,
)
def by_class(request, screening):
    method, options = request.param
    return gb.certify(*screening, method=method, positive="cancer", **options)


def clopper_pearson(errors, n, delta):
    return stats.beta.isf(delta, errors + 1, n - errors)


def counts(c, X, y, label):
    rows = c.rows[y[c.rows] == label]
    return np.count_nonzero(c.predict(X[rows]) != label), len(rows)


def test_every_certificate_shows_its_errors_in_each_class(certificate, data):
    for label in ("yes", "no"):
        errors, n = counts(certificate, *data, label)
        assert certificate.class_errors[label] == errors / n
        assert f"{errors} of {n} in class {label!r}" in certificate.headline
    assert not certificate.class_bounds and "favours 'yes'" in certificate.headline


def test_the_claims_are_binomial_tails_that_share_delta(by_class, screening):
    c = by_class
    assert sum(sum(claim.delta_shares.values()) for claim in c.claims) == pytest.approx(0.05)
    prior = np.exp(c.nats["confidence"] - sum(c.nats.values()))
    (missed, ill), (alarms, well) = (counts(c, *screening, k) for k in ("cancer", "well"))
    ours, theirs = c.class_bounds["cancer"], c.class_bounds["well"]
    assert theirs == pytest.approx(clopper_pearson(alarms, well, 0.02 * prior))
    if c.max_class_error:
        tails = clopper_pearson(np.array([missed, missed + 1]), ill, 0.02 * prior)
        assert tails[0] <= ours == 0.2 < tails[1]
        shares = clopper_pearson(ill, ill + well, 0.005), stats.beta.ppf(0.005, ill, well + 1)
        assert c.bound == pytest.approx(max(s * ours + (1 - s) * theirs for s in shares))
        assert "sensitivity of at least 80% (on class 'cancer')" in c.statement
    else:
        assert ours == pytest.approx(clopper_pearson(missed, ill, 0.02 * prior))
        assert c.bound == pytest.approx(clopper_pearson(missed + alarms, ill + well, 0.01 * prior))


def test_the_search_aims_at_the_rare_class_too(by_class, screening):
    plain = gb.certify(*screening, method=by_class.method)
    assert by_class.class_errors["cancer"] < plain.class_errors["cancer"] - 0.15


def test_occam_matches_trying_every_small_scorecard_on_both_classes(screening):
    X, y = screening[0][:, :2], screening[1]
    c = gb.certify(X, y, per_class=True, positive="cancer")
    cards = np.array(list(itertools.product(range(1, 7), range(-2, 3), range(-6, 7))))
    tails = 0.02 * np.exp([-sum(model_nats(card, True).values()) for card in cards])
    scores, ill = c.transform(X)[c.rows] @ cards.T, y[c.rows] == "cancer"
    sums = sum(
        clopper_pearson(wrong.sum(axis=0), len(wrong), tails)
        for wrong in (scores[ill] <= 0, scores[~ill] >= 0)
    )
    assert sum(c.class_bounds.values()) <= np.nanmin(sums) + 1e-6


def test_every_claim_is_saved_and_recomputed(by_class, screening, tmp_path):
    by_class.save(path := tmp_path / "c.json")
    assert gb.Certificate.load(path).to_dict() == by_class.to_dict()
    result, text = gb.verify(path, *screening), path.read_text()
    assert result and result.class_bounds == by_class.class_bounds
    for place in range(3):
        content = json.loads(text)
        [content, *content["further_claims"]][place]["bound"] -= 1e-4
        path.write_text(json.dumps(content))
        assert list(gb.verify(path, *screening).checks.items())[-1] == (
            "the parts support the bound",
            False,
        )
    content = json.loads(text)
    content["observed"]["errors"][1] += 1
    path.write_text(json.dumps(content))
    assert "errors in each class" in gb.verify(path, *screening).headline


@pytest.mark.parametrize("method", ["occam", "holdout"])
@pytest.mark.parametrize("positive", ["cancer", "well"])
def test_a_threshold_that_was_moved_does_not_verify(screening, method, positive, tmp_path):
    c = gb.certify(*screening, method=method, positive=positive, **TARGET)
    assert c.class_errors["cancer"] < c.class_bounds["cancer"] == 0.2 and gb.verify(c, *screening)
    c.save(path := tmp_path / "c.json")
    content = json.loads(path.read_text())
    content["weights"]["values"][-1] += 1e-6
    path.write_text(json.dumps(content))
    assert "threshold follows" in list(gb.verify(path, *screening).checks)[-1]


def test_the_other_classs_held_out_rows_do_not_move_the_threshold(screening):
    X, y = screening[0].copy(), screening[1]
    c = gb.certify(X, y, method="holdout", lam=1, **TARGET)
    X[c.rows[y[c.rows] == "well"]] *= 5
    assert np.array_equal(gb.certify(X, y, method="holdout", lam=1, **TARGET).weights, c.weights)


def test_a_threshold_may_rest_on_ridge_unless_q_is_given(tmp_path):
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    X = rng.normal(size=(120, 80)) + 0.3 * y[:, None]  # Every feature matters a little.
    options = {"method": "holdout", "max_class_error": {1: 0.3}}
    c, lasso = gb.certify(X, y, **options), gb.certify(X, y, q=1, **options)
    assert len(lasso.features) < len(c.features) == 80
    c.save(tmp_path / "c.json")
    assert gb.verify(tmp_path / "c.json", X, y)


def test_rows_that_tie_with_the_threshold_fall_on_the_guaranteed_side():
    X = (np.arange(400) % 4 == 0).astype(float)[:, None]
    y = np.where(np.arange(400) % 8 == 0, "cancer", "well")
    for method in ("occam", "holdout"):
        c = gb.certify(X, y, method=method, **TARGET)
        assert c.predict(np.array([[0.0], [1.0]])).tolist() == ["well", "cancer"]


def test_the_number_of_rows_that_is_asked_for_is_the_least_that_will_do():
    X = np.linspace(0, 1, 200)[:, None]
    y = np.arange(200) % 2
    held = gb.certify(X, y, method="holdout", lam=1).rows

    def certify(count):
        y[held] = np.arange(100) < count
        return gb.certify(X, y, method="holdout", lam=1, max_class_error={1: 0.1})

    with pytest.raises(gb.InputError, match="at least 38 rows") as caught:
        certify(37)
    assert 0.9**38 < 0.02 < 0.9**37 and certify(38).class_bounds[1] == 0.1
    assert re.search(r"about 76 in all.*has 37.*error of 0.11", str(caught.value))
    with pytest.raises(gb.InputError, match='"holdout", which needs about 76'):
        gb.certify(np.eye(120), np.arange(120) % 2, max_class_error={1: 0.1})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "tight", "per_class": True}, "occam"),
        ({"max_class_error": 0.1}, "one label"),
        ({"max_class_error": {"cancer": 0.1, "well": 0.1}}, "one label"),
        ({"max_class_error": {"cancer": 1}}, "max_class_error"),
        ({"max_class_error": {"ill": 0.1}}, "one of 'cancer', 'well'"),
        ({**TARGET, "fit_intercept": False}, "fit_intercept=True"),
    ],
)
def test_bad_requests_name_the_cure(screening, options, message):
    with pytest.raises(gb.InputError, match=message):
        gb.certify(*screening, **options)


def test_each_claim_covers_and_the_controls_are_caught():
    quick = {name: options | {"lam": 1} for name, options in coverage.VARIANTS.items()}
    variants = {name: quick[name] for name in ("holdout per_class", "holdout max_class_error")}
    slack = coverage.study_options([coverage.rare_class], 60, variants=variants)
    assert len(slack) == 10
    for (claim, rate), found in slack.items():
        assert coverage.covers(found["rare_class"], rate) != claim.startswith("control"), claim
