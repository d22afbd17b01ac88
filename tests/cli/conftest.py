import pytest

from ggdbayes._app.cli.main import main


@pytest.fixture
def run(capsys):
    """Run the command line, and return its status, standard output and standard error."""

    def call(*words):
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return call
