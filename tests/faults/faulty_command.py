"""Runs a real command line under a fault, with a small method that trains in place of `repair`.

python faulty_command.py FAULT (tables | flawbench) ARGUMENT ...
"""

import os
import re
import resource
import signal
import sys

import jax.numpy as jnp
import psutil
from toy_method import TOY

from benchmarks import cli
from benchmarks.tables import TABLES
from inspection.cli.main import main
from inspection.registry import METHODS
from inspection.training import loop

COMMANDS = {"tables": lambda arguments: cli.main(TABLES, arguments), "flawbench": main}


def kill_before(pattern):
    """Before the first step of that number, or the first rename to such a path."""

    def hook(event, arguments):
        subject = {"training_step": 0, "os.rename": 1}.get(event)
        if subject is not None and re.fullmatch(pattern, str(arguments[subject])):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def fill_disk(largest_file):
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(largest_file),) * 2)


def cap_memory(more_bytes):
    jnp.zeros(1).block_until_ready()
    resource.setrlimit(
        resource.RLIMIT_DATA, (psutil.Process().memory_info().data + int(more_bytes),) * 2
    )


if __name__ == "__main__":
    (fault, _, value), command, arguments = sys.argv[1].partition("="), sys.argv[2], sys.argv[3:]
    METHODS["repair"], loop.CHECKPOINT_SECONDS = TOY, 0
    {"kill": kill_before, "disk": fill_disk, "memory": cap_memory, "none": len}[fault](value)
    sys.exit(COMMANDS[command](arguments))
