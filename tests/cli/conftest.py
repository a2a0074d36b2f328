import shlex

import pytest

from logitlab.cli.app import run


@pytest.fixture
def command(capsys):
    """Run a command line, check its exit status, and return its standard output and standard error."""

    def call(line, status=0):
        found = run(shlex.split(line))
        captured = capsys.readouterr()
        assert found == status, captured.err
        return captured.out, captured.err

    return call
