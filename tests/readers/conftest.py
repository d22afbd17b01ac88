import pytest

from ggdbayes import InputError, read_data


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file and return its path."""

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(save):
    """Read text or bytes as a data file."""
    return lambda content, **options: read_data(save(content), **options)


@pytest.fixture
def refusal(read):
    """The message with which some content is refused, checked to be one printable line."""

    def message(content, **options):
        with pytest.raises(InputError) as caught:
            read(content, **options)
        assert str(caught.value).isprintable()
        return str(caught.value).split(": ", 1)[-1]

    return message
