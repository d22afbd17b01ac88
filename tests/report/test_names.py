"""Long names stay distinct, and users' text stays text."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import ggdbayes as gb
from ggdbayes._base.latex import latex_text
from ggdbayes._base.text import LONGEST_NAME, distinct

LONG = "Concentration of interleukin in plasma at {} by the reference laboratory, sample {}"


@pytest.mark.parametrize(
    "parts",
    [[("week", 1), ("week", 2)], [("visit1", 1), ("visit2", 1)], [("A", 1), ("A", 2), ("B", 1)]],
    ids=["end", "middle", "both"],
)
def test_a_short_name_keeps_the_part_that_differs(parts):
    names = [LONG.format(*part) for part in parts]
    labels = distinct(names)
    assert len(set(labels)) == len(names) and max(map(len, labels)) <= LONGEST_NAME
    for label, part in zip(labels, parts, strict=True):
        for k in range(2):
            rivals = [other for other in parts if other[1 - k] == part[1 - k] and other != part]
            assert not rivals or str(part[k]) in label


def test_a_name_is_told_from_those_that_are_not_shown():
    names = [LONG.format(f"day {k}", 1) for k in range(100, 400)]
    assert "day 250" in distinct([names[150]], among=names)[0]


@given(st.lists(st.lists(st.sampled_from(["a", "b", "…", "x" * 19]), max_size=9).map("".join)))
def test_different_names_never_share_a_label(names):
    labels = distinct(names)
    assert len(set(labels)) == len(set(names)) == len(set(zip(names, labels, strict=True)))
    assert all(a == b for a, b in zip(names, labels, strict=True) if len(a) <= LONGEST_NAME)


def test_the_summary_and_a_plot_tell_long_names_apart():
    X = np.random.default_rng(0).normal(size=(60, 2))
    y, X = X[:, 0] > X[:, 1], pd.DataFrame(X, columns=[LONG.format(v, 1) for v in ("dawn", "dusk")])
    lines = str(gb.analyze(X, y, lam=1, stages=["map"])).splitlines()
    assert max(map(len, lines)) <= 100
    legend = gb.plots.path(gb.fit_path(X, y, q=1, n_lams=3), ax=Figure().subplots()).get_legend()
    for texts in (lines, [text.get_text() for text in legend.get_texts()]):
        assert [sum(word in text for text in texts) for word in ("dawn", "dusk")] == [1, 1]


def test_latex_shows_commands_and_runs_none():
    assert latex_text(r"\input{a}") == r"\textbackslash{}input\{a\}"
    assert latex_text("[5%] $x_1$ & #2--3") == r"{[}5\%{]} \$x\_1\$ \& \#2-{}-3"
    assert latex_text("TNF-α\nΛ") == r"TNF-$\alpha$\textbackslash{}n$\Lambda$"
