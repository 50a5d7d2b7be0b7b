import csv
import dataclasses
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from anomaly.bank import NO_GROUP
from flawbench_core.config import BUDGETS
from flawbench_core.method import MemoryBank, Method, Scores
from inspection.registry import METHODS


@dataclasses.dataclass(frozen=True)
class Config:
    working_size: int = 48
    patch_size: int = 8
    stride: int = 8


def fit(config, images, key, loop):
    means = jnp.array([image.mean() for image in images.good])
    return {"means": means, "parts": jnp.array(images.groups)}


def forget(state, groups):
    return state | {
        "parts": jnp.where(np.isin(state["parts"], list(groups)), NO_GROUP, state["parts"])
    }


@jax.jit
def _score(state, image, exclude_group):
    is_used = (state["parts"] != exclude_group) & (state["parts"] != NO_GROUP)
    levels = image.mean(axis=-1) - state["means"].mean(where=is_used)
    return Scores.of_patches(levels, levels)


def score(config, state, image, exclude_group=NO_GROUP):
    return _score(state, image, exclude_group)


@pytest.fixture(autouse=True)
def brightness(monkeypatch):
    """The default method scores an image by how far its brightest pixel is above the usual."""
    budgets = dict.fromkeys(BUDGETS, Config())
    method = Method(
        "Brightness",
        budgets,
        fit,
        score,
        memory_bank=MemoryBank(lambda config, shape: 30, score, forget),
    )
    monkeypatch.setitem(METHODS, "memory", method)


@pytest.fixture
def good(write_image, surface):
    return [write_image(Path(f"good/{number:02}.png"), surface(number)) for number in range(20)]


@pytest.fixture
def model(flawbench, good):
    flawbench("fit --good good --model m")
    return Path("m")


@pytest.fixture
def table():
    def read(path="out/predictions.csv"):
        with open(path, newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    return read


@pytest.fixture
def contents():
    return lambda folder: {x: x.read_bytes() for x in Path(folder).rglob("*") if x.is_file()}
