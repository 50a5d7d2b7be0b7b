import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from inspection.registry import METHODS

SCRIPT = Path(__file__).with_name("faulty_command.py")


@pytest.fixture
def run(monkeypatch, capfd):
    """Runs a command line in this process, with no fault, and gives all that it printed."""
    monkeypatch.syspath_prepend(SCRIPT.parent)
    script = runpy.run_path(SCRIPT)
    monkeypatch.setitem(METHODS, "repair", script["TOY"])

    def run(line, status=0):
        command, *arguments = line.split()
        assert script["COMMANDS"][command](arguments) == status
        return "".join(capfd.readouterr())

    return run


@pytest.fixture
def start():
    """Starts a command line in a process of its own, under a fault."""
    searched = [str(SCRIPT.parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]

    def start(fault, line):
        return subprocess.Popen(
            [sys.executable, SCRIPT, fault, *line.split()],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(searched)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    return start


@pytest.fixture
def suffer(start):
    """Runs one to its end, and gives all that it printed."""

    def suffer(fault, line, status):
        printed = (process := start(fault, line)).communicate()[0]
        assert process.returncode == status, printed
        assert "Traceback" not in printed
        return printed

    return suffer


@pytest.fixture
def data(write_category):
    return write_category(Path("data/grid"), train=10, size=32)
