"""Broken files, limits and bad options: one clear line each."""

import contextlib
import gzip
import io
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest

from ggdbayes import InputError, read_data
from ggdbayes._readers import limits

GOOD = "a,b,class\n1.5,u,p\n2.5,v,q\n3.5,u,p\n4.5,v,q\n"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "empty"),
        ("\ufeff \r\n\n", "empty"),
        (",,\n,,\n", "empty"),
        ("a,b,class\n", "no rows of data"),
        (GOOD + "5.5,u", "line 6 has 2 fields where 3 are expected; the file may be truncated"),
        (GOOD.replace("2.5,v,q", "2.5,q"), "line 3 has 2 fields where 3"),
        (GOOD.replace("2.5,v,q", "2,5,v,q"), "line 3 has 4 fields where 3"),
        (GOOD.replace("a,b,class", "a,class"), "line 2 has 3 fields where 2"),
        (GOOD.replace("a,b,class", "a,b,c,d,class"), "line 1 has 5 fields"),
        ("1\n1,2,3,0\n4,5,6,1\n7,8,9,1\n", "line 1 has 1 field where 4"),
        (GOOD.replace("2.5,v", '2.5,"v'), "quotation mark on line 3"),
        (GOOD.replace(",v,", ',"v,'), "quotation mark on line 3"),
        (gzip.compress(GOOD.encode())[:-10], "truncated"),
        (GOOD.encode("utf-16")[:-1], "truncated"),
        (np.random.default_rng(0).bytes(2000), "binary"),
        (bytes(500), "binary"),
        (pickle.dumps([1.5] * 9, 4), "pickle"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "not a whole, valid xls"),
        ("<!DOCTYPE html><p>Not found", "HTML"),
        ('[{"a": 1, "y": 0}]', "JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_broken_file_gets_its_cause(refusal, content, words):
    assert words in refusal(content)


@pytest.mark.parametrize("name", ["absent.csv", ".", "line\nbreak.csv"])
def test_unreadable_path_gets_one_line(tmp_path, name):
    with pytest.raises(InputError, match="cannot read it") as caught:
        read_data(tmp_path / name)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "option",
    [
        {"target": 1.5},
        {"drop": [None]},
        {"format": "json"},
        {"delimiter": "::"},
        {"decimal": ";"},
        {"header": -1},
        {"header": 99},
        {"encoding": "klingon"},
        {"sheet": 1},
        {"first_index": 2},
        {"labels": 3},
    ],
    ids=str,
)
def test_bad_option_is_named(save, option):
    with pytest.raises(InputError, match=f"--{next(iter(option)).replace('_', '-')}"):
        read_data(save(GOOD), **option)


def claimed_npz(shape):
    """An npz file whose header claims a shape, with no values behind it."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive, archive.open("X.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(member, header)
    return content.getvalue()


@pytest.mark.parametrize(
    "content",
    [claimed_npz((10**6, 10**6)), "1 2000000000:1\n0 1:1\n", "1 1:1\n0 99999999999999:1\n"],
    ids=["npz", "LIBSVM index", "LIBSVM index past 32 bits"],
)
def test_huge_claim_is_refused_before_memory_is_spent(read, refusal, content):
    read("1 1:1\n0 1:2\n")  # So that importing the parser is not counted.
    tracemalloc.start()
    try:
        assert "past the limit" in refusal(content)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("limit", "most", "content"),
    [
        ("MOST_CELLS", 11, GOOD),
        ("MOST_COLUMNS", 2, GOOD),
        ("MOST_ROWS", 3, GOOD),
        ("MOST_BYTES", 1000, gzip.compress(GOOD.encode() + b"\n" * 2000)),
    ],
    ids=["cells", "columns", "rows", "unpacked bytes"],
)
def test_limit_is_enforced(read, refusal, monkeypatch, limit, most, content):
    assert len(read(content).y) == 4
    monkeypatch.setattr(limits, limit, most)
    assert f"past the limit of {most:,}" in refusal(content)


@pytest.mark.parametrize(
    "content",
    [
        GOOD,
        "1 1:0.5 3:2\n-1 2:1\n",
        "@relation r\n@attribute a real\n@attribute c {p,q}\n@data\n1,p\n2,q\n",
    ],
    ids=["text", "LIBSVM", "ARFF"],
)
def test_damaged_text_raises_nothing_but_input_error(read, content):
    rng = np.random.default_rng(0)
    survivors = 0
    for _ in range(80):
        damaged = bytearray(content.encode())
        for at in rng.integers(len(damaged), size=rng.integers(1, 4)):
            damaged[at] = rng.choice(list(b"\n\0\"',; \t:#.-9e\xff"))
        with contextlib.suppress(InputError):
            data = read(bytes(damaged))
            assert data.X.shape == (len(data.y), len(data.feature_names))
            survivors += 1
    assert 0 < survivors < 80
