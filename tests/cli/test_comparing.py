"""The flags of `ggdbayes compare`."""

import json

import numpy as np
import pandas as pd
import pytest

from ggdbayes._base.errors import InputError


@pytest.fixture
def data(tmp_path):
    rng = np.random.default_rng(3)
    x = rng.normal(size=30)
    outcome = np.where(3 * x > rng.logistic(size=30), "ill", "well")
    frame = pd.DataFrame({"patient_id": [f"p{i // 2}" for i in range(30)], "x": x, "y": outcome})
    frame.to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv", "--target", "y"


@pytest.fixture
def passed(run, data, monkeypatch):
    """The arguments that some flags give to `compare`."""

    def call(*flags):
        seen = {}

        def record(X, y, models, **options):
            seen.update(options, X=X, models=models)
            raise InputError("recorded")

        monkeypatch.setattr("ggdbayes.compare", record)
        assert "recorded" in run("compare", *data, *flags)[2]
        return seen

    return call


@pytest.mark.arviz
def test_json_ranks_the_models_on_grouped_folds(run, data):
    flags = "--q 2 --lam 0.1,500 --groups patient_id --cv 3 --no-intercept --json"
    status, out, _ = run("compare", *data, *flags.split())
    result = json.loads(out)
    assert status == 0 and result["verdict"].startswith("'q=2 lam=0.1' predicts best")
    assert [model["method"] for model in result["models"]] == ["3-fold"] * 2
    assert result["models"][1]["elpd"] == pytest.approx(30 * np.log(0.5), abs=0.5)


@pytest.mark.parametrize(
    ("flags", "models"),
    [
        ("", [{"q": 0.5}, {"q": 1}, {"q": 2}]),
        ("--q 1 --learnt", [{"q": 1}, "learnt"]),
        ("--q 0.5,1 --lam 2", [{"q": 0.5, "lam": 2}, {"q": 1, "lam": 2}]),
        ("--q 0.5,1 --lam 2,3", [{"q": 0.5, "lam": 2}, {"q": 1, "lam": 3}]),
    ],
)
def test_q_and_lam_name_the_models(passed, flags, models):
    assert list(passed(*flags.split())["models"].values()) == models


def test_the_other_flags_reach_compare(passed):
    flags = "--groups PATIENT_ID --evidence --chains 2 --draws 99 --jobs -1 --seed 7"
    seen = passed(*flags.split(), "--covariates", "x", "--positive", "ill")
    names = ("evidence", "chains", "draws", "n_jobs", "seed")
    assert [seen[name] for name in names] == [True, 2, 99, -1, 7]
    assert list(seen["X"][seen["groups"]][:3]) == ["p0", "p0", "p1"]
    assert (seen["covariates"], seen["positive"]) == (("x",), "ill")


def test_a_file_gives_its_model_without_running_its_demonstration(passed, tmp_path):
    code = "K = 7\ndef model(X, y=None):\n    return K\nassert __name__ != '__main__'\n"
    (tmp_path / "mine.py").write_text(code)
    assert passed("--model", tmp_path / "mine.py")["models"]["mine"](None) == 7


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--q half", "numbers separated by commas"),
        ("--q 0", "q must be"),
        ("--q 1,2 --lam 1,2,3", "--lam has 3 values"),
        ("--groups nothing", "nothing"),
        ("--model absent.py", "could not be run"),
        ("--model empty.py", "no function named model"),
    ],
)
def test_bad_flags_exit_with_status_2(run, data, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.py").touch()
    status, out, err = run("compare", *data, *flags.split())
    assert (status, out) == (2, "") and message in err.splitlines()[-1]
