import csv
import dataclasses

import jax.numpy as jnp
import pytest

from benchmarks import harness
from benchmarks.mvtec_table14 import TABLE
from data_pipelines.method import Scores
from inspection.registry import METHODS


@pytest.fixture
def fits(monkeypatch):
    """Makes every method score an image by its brightest pixel. Lists each fit's arguments."""
    calls = []

    def fit(config, images, key, loop):
        calls.append((config, list(images)))

    def score(config, state, image):
        return Scores.of_patches(jnp.round(255 * image.max()).reshape(1, 1), 255 * image[..., 0])

    for name, method in METHODS.items():
        monkeypatch.setitem(METHODS, name, dataclasses.replace(method, fit=fit, score=score))
    return calls


@pytest.fixture
def table14():
    return lambda *arguments: harness.main([TABLE], [str(argument) for argument in arguments])


@pytest.fixture
def rows():
    """The rows of a CSV file that have the given values."""

    def read(path, **wanted):
        with open(path, newline="", encoding="utf-8") as file:
            return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]

    return read
