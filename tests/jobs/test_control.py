"""Progress, the notice of a long job, memory limits, and what survives a failure."""

import json
import os
import re
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest

import ggdbayes as gb
from ggdbayes._app.analysis import costs, pipeline
from ggdbayes._app.cli.main import main
from ggdbayes._base import board, progress

QUICK = ["checks", "evaluation", "certificates"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 2)), columns=["a", "b"])
    return X, 3 * X["a"] > rng.logistic(size=60)


@pytest.fixture
def command(data, tmp_path):
    data[0].assign(y=data[1]).to_csv(tmp_path / "data.csv", index=False)
    words = [tmp_path / "data.csv", "--lam", 1, "--out", tmp_path / "out", "--stages"]
    return ["analyze", *map(str, words), "evaluation,checks"]


def raising(error):
    def stage(*_, **__):
        raise error

    return stage


def test_the_time_left_follows_the_measured_speed(monkeypatch):
    now = 0.0
    monkeypatch.setattr(board.time, "monotonic", lambda: now)
    shown = board.Board({"first": 1000, "second": 1000}, 2, "")
    assert shown.seconds_left() == 1000
    shown.stages["first"].ended, shown.stages["second"].started, now = True, 2000.0, 2000.0
    assert shown.seconds_left() == pytest.approx(2000, rel=0.02)
    assert shown.line() == "Running second: 1 of 2 stages remain, about 33 min left"


def test_a_log_gets_the_stage_the_count_and_the_time_left(monkeypatch, capsys, data):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.01)
    monkeypatch.setattr(progress, "LINE_SECONDS", 0.01)
    monkeypatch.setattr(pipeline, "run_checks", lambda *_, **__: time.sleep(0.3))
    gb.analyze(*data, lam=1, stages=["checks"])
    out, err = capsys.readouterr()
    assert re.search(r"Running checks: 1 of 2 stages remain, about \d+ s left\n", err) and not out
    assert "This will take" not in err
    gb.analyze(*data, lam=1, stages=["checks"], progress=False)
    assert capsys.readouterr() == ("", "")


def test_a_long_job_says_so_before_it_starts(monkeypatch, capsys, data):
    slow = {"map": 1.0, "checks": 1.0, "evaluation": 1e4, "certificates": 1.0}
    monkeypatch.setattr(costs, "stage_costs", lambda *_: slow)
    monkeypatch.setattr(pipeline, "tune", raising(KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        gb.analyze(*data, stages=QUICK)
    notice = capsys.readouterr().err
    assert "This will take about" in notice and "--stages map,checks,certificates" in notice


def test_a_failed_stage_lets_the_others_finish(monkeypatch, data):
    monkeypatch.setattr(pipeline, "_certificates", raising(ZeroDivisionError("broken")))
    with pytest.raises(ZeroDivisionError) as caught:
        gb.analyze(*data, lam=1, stages=QUICK)
    kept = caught.value.partial_result
    assert kept.evaluation is not None and kept.certificates is None and kept.checks is None
    assert "PARTIAL" in str(kept) and "a stage failed" in str(kept)


def test_an_interrupt_stops_the_stages_in_other_threads(monkeypatch, data):
    def endless(*_, **__):
        with progress.track("Sampling", 1) as advance:
            while time.monotonic() < patience:
                advance(0)
                time.sleep(0.01)
        return "finished"

    patience, before = time.monotonic() + 60, threading.active_count()
    monkeypatch.setattr(pipeline, "select_features", endless)
    monkeypatch.setattr(pipeline, "run_checks", raising(KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt) as caught:
        gb.analyze(*data, lam=1, stages=["selection", "checks"], progress=False)
    assert caught.value.partial_result.selection is None
    assert threading.active_count() == before


def test_a_partial_result_is_kept_and_never_replaces_a_whole_one(monkeypatch, command, tmp_path):
    out = tmp_path / "out"

    def interrupted():
        with monkeypatch.context() as patch:
            patch.setattr(pipeline, "run_checks", raising(KeyboardInterrupt))
            assert main(command) == 130

    interrupted()
    summary = json.loads((out / "analysis.json").read_text())
    assert summary["partial"] and summary["evaluation"] and summary["checks"] is None
    assert "PARTIAL" in (out / "report.html").read_text(encoding="utf-8")
    assert main(command) == 0
    whole = {file.name: file.read_bytes() for file in out.iterdir()}
    assert not json.loads(whole["analysis.json"])["partial"]
    interrupted()
    assert {file.name: file.read_bytes() for file in out.iterdir() if file.is_file()} == whole
    assert json.loads((out / "partial" / "analysis.json").read_text())["partial"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
@pytest.mark.parametrize("kind", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_the_memory_guard_respects_the_process_limit(kind):
    program = (
        "import resource\nfrom ggdbayes._base.memory import check_fits\n"
        f"check_fits('a', 10**8, '')\nresource.setrlimit(resource.{kind}, (10**9, 10**9))\n"
        "check_fits('b', 10**7, '')\ncheck_fits('c', 10**8, 'cure')"
    )
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "c would take 0.8 GB" in error and "this process's memory limit; cure" in error


@pytest.mark.parametrize("usable", [True, False])
def test_the_command_line_keeps_compiled_code_where_it_can(tmp_path, usable):
    (tmp_path / "file").touch()
    environment = {k: v for k, v in os.environ.items() if not k.startswith("JAX_COMPILATION")}
    environment["XDG_CACHE_HOME"] = str(tmp_path / ("home" if usable else "file"))
    program = (
        "import os\nfrom ggdbayes._app.cli.main import main\n"
        "assert main() == 2\nprint(os.environ.get('JAX_COMPILATION_CACHE_DIR'))"
    )
    found = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert found.strip() == str(tmp_path / "home" / "ggdbayes" if usable else None)
