"""Runs a real command line under a fault, with a small method that trains in place of `repair`.

python faulty_command.py FAULT (tables | flawbench) ARGUMENT ...
"""

import dataclasses
import os
import re
import resource
import signal
import sys

import jax
import jax.numpy as jnp
import psutil

from benchmarks import cli
from benchmarks.tables import TABLES
from flawbench_core.config import BUDGETS
from flawbench_core.method import Method, Scores, Stage, Thresholds
from inspection.cli.main import main
from inspection.registry import METHODS
from inspection.training.loop import CHECKPOINT_SECONDS


@dataclasses.dataclass(frozen=True)
class Config:
    working_size: int = 32
    patch_size: int = 32
    stride: int = 32
    steps: int = 40
    learning_rate: float = 0.05


@jax.jit
def descend(levels, step, mean, rate):
    errors = levels - mean - 0.1 * jax.random.normal(jax.random.key(step), levels.shape)
    return levels - rate * errors, {"loss": (errors**2).mean()}


def fit(config, images, key, loop):
    def step(levels, number):
        sys.audit("training_step", number)
        return descend(levels, number, images.good[0].mean(), config.learning_rate)

    start = jnp.zeros((64, 64))
    return {"levels": loop(Stage("toy", (config,), config.steps, start.copy, step))}


def score(config, state, image):
    errors = image[..., 0] - state["levels"].mean()
    return Scores.of_patches(errors.max().reshape(1, 1), errors)


TOY = Method(
    "Toy", dict.fromkeys(BUDGETS, Config()), fit, score, fixed_thresholds=Thresholds(0.5, 0.5)
)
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
    METHODS["repair"], CHECKPOINT_SECONDS = TOY, 0
    {"kill": kill_before, "disk": fill_disk, "memory": cap_memory, "none": len}[fault](value)
    sys.exit(COMMANDS[command](arguments))
