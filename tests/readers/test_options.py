"""The readers' command-line flags."""

import argparse
import inspect
import subprocess
import sys

import pytest

from ggdbayes import read_data
from ggdbayes._readers.options import add_arguments, from_arguments


def parse(line, labelled=True):
    parser = argparse.ArgumentParser()
    add_arguments(parser, labelled=labelled)
    return parser.parse_args(line.split())


def test_there_is_one_flag_for_each_keyword_of_read_data():
    assert {"path", "family", "time", *vars(parse(""))} == set(
        inspect.signature(read_data).parameters
    )
    assert from_arguments(parse("")) == {}


def test_flags_reach_the_reader(read):
    line = "--target -1 --positive 0 --drop 1,2 --drop 3 --header none --delimiter tab --missing 9"
    data = read("1\t2\t3\t9\t0\n5\t6\t7\t8\t1\n", **from_arguments(parse(line)))
    assert (data.X["column4"].isna().tolist(), data.X.shape) == ([True, False], (2, 1))
    assert data.class_names == ("1", "0")


def test_unlabelled_commands_take_only_format_flags(capsys):
    given = from_arguments(parse("--transpose --first-index 0", labelled=False))
    assert given == {"transpose": True, "first_index": 0}
    with pytest.raises(SystemExit):
        parse("--target y", labelled=False)
    assert "--target" in capsys.readouterr().err


def test_flags_and_readers_import_no_more_than_they_need():
    program = (
        "import sys, ggdbayes._readers.options; assert 'numpy' not in sys.modules;"
        "import ggdbayes._readers.api; print(*sorted({'jax', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b""
