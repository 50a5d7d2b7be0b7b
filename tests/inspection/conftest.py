import pytest

from inspection.cli.main import main


@pytest.fixture
def flawbench(capsys):
    """Runs a command line, and gives all that it printed."""

    def run(line, *more, status=0):
        assert main([*line.split(), *more]) == status
        return "".join(capsys.readouterr())

    return run
