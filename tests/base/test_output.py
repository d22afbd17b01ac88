import pytest
from hypothesis import given
from hypothesis import strategies as st

from ggdbayes._base import progress
from ggdbayes._base.files import replacing
from ggdbayes._base.results import round_up


@given(st.floats(1e-9, 1))
def test_a_displayed_bound_is_never_rounded_down(bound):
    assert bound * (1 - 1e-15) <= round_up(bound) <= bound * 1.0101


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("kept.txt", "old")]


@pytest.mark.parametrize(
    ("quiet", "show", "expected"), [(0, True, "Work: 2 of 5\n"), (0, False, ""), (1e9, True, "")]
)
def test_only_long_work_shows_progress(monkeypatch, capsys, quiet, show, expected):
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet)
    with progress.track("Work", 5, show=show) as advance:
        advance(2)
    assert capsys.readouterr() == ("", expected)


def test_a_log_names_the_stage_and_gets_no_flood_of_lines(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with progress.track_stages(2, show=True) as begin:
        begin("reading")
        with progress.track("Inner work", 1000) as advance:
            for _ in range(1000):
                advance(1)
    assert capsys.readouterr() == ("", "Step 1 of 2, reading\n")
