import collections
import csv
import dataclasses

import jax
import jax.numpy as jnp
import pytest

from benchmarks import cli
from benchmarks.tables import TABLES
from benchmarks.tables.autoencoder import TABLE_14
from benchmarks.torch_baselines import optional
from data_pipelines.transforms.patches import patch_origins
from flawbench_core.method import Clusters, MemoryBank, Reconstruction, Scores, Thresholds
from inspection.registry import METHODS
from inspection.training.loop import TrainingLoop


def score_by_brightness(config, state, image):
    """The map is the image, from 0 to 255, and a patch scores as its brightest pixel."""
    levels, size = jnp.round(255 * image[..., 0]), config.patch_size
    origins = patch_origins(*levels.shape, size=size, stride=config.stride)
    patches = [[levels[y : y + size, x : x + size].max() for y, x in row] for row in origins]
    scores = Scores.of_patches(jnp.array(patches), levels)
    return scores._replace(reconstruction=Reconstruction(0 * image, image[..., 0]))


Geometry = collections.namedtuple("Geometry", "patch_size stride")
SCORE = jax.jit(score_by_brightness, static_argnums=0)


@pytest.fixture
def fits(monkeypatch):
    """Makes every method score by brightness. Lists the arguments of each real fit."""
    calls = []
    # The cache would take a list in the closure for a part of the method.
    note = calls.append

    def fit(config, images, key, loop):
        if isinstance(loop, TrainingLoop):
            note((config, list(images.good)))

    def score(config, state, image, exclude_group=None):
        geometry = Geometry(config.patch_size, config.stride)
        return SCORE(geometry, state, image)

    def clusters(config, state, image):
        return Clusters(image[:20, :3, 0], jnp.eye(config.clusters)[jnp.arange(20) % 3])

    for name, method in METHODS.items():
        stand_in = dataclasses.replace(
            method,
            fit=fit,
            score=score,
            usage=None,
            weights=None,
            memory_bank=method.memory_bank and MemoryBank(method.memory_bank.capacity, score),
            pads_to=None,
            clusters=method.clusters and clusters,
            fixed_thresholds=method.fixed_thresholds and Thresholds(65.0, 60.0),
        )
        monkeypatch.setitem(METHODS, name, stand_in)
    monkeypatch.setattr(optional, "twin_method", METHODS.get)
    return calls


@pytest.fixture
def table14():
    """The main job with one seed for every row, and without the baselines."""
    rows = tuple(dataclasses.replace(row, seeds={}) for row in TABLE_14.rows if not row.optional)
    table = dataclasses.replace(TABLE_14, rows=rows)
    return lambda *arguments: cli.main([table], [str(argument) for argument in arguments])


@pytest.fixture
def benchmarks():
    return lambda arguments: cli.main(TABLES, arguments.split())


@pytest.fixture
def rows():
    """The rows of a CSV file that have the given values."""

    def read(path, **wanted):
        with open(path, newline="", encoding="utf-8") as file:
            return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]

    return read
