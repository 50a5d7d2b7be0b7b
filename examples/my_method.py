"""A method from outside the project: how far each place's brightness and contrast are from usual.

It is a pattern to copy, and finds only plain defects such as stains.

    python -m benchmarks leaderboard --methods my_method:METHOD
"""

import dataclasses

import jax
import jax.numpy as jnp
from flax.linen import avg_pool

from data_pipelines import patch_peaks
from flawbench_core import BUDGETS, Loop, Method, Scores, TrainingImages


@dataclasses.dataclass(frozen=True)
class Config:
    working_size: int = 128
    patch_size: int = 32
    stride: int = 32
    window: int = 9


def features(config: Config, image: jax.typing.ArrayLike) -> jax.Array:
    """(height, width, features): each channel's local mean and deviation."""
    powers = jnp.concatenate([image, jnp.square(image)], axis=-1)
    pooled = avg_pool(powers, (config.window,) * 2, padding="SAME", count_include_pad=False)
    mean, mean_square = jnp.split(pooled, 2, axis=-1)
    return jnp.concatenate([mean, jnp.sqrt(jnp.abs(mean_square - mean**2))], axis=-1)


def fit(config: Config, images: TrainingImages, key: jax.Array, loop: Loop) -> dict[str, jax.Array]:
    usual = jnp.concatenate([jnp.vstack(features(config, image)) for image in images.good])
    return {"mean": usual.mean(axis=0), "deviation": usual.std(axis=0) + 1e-3}


def score(config: Config, state: dict[str, jax.Array], image: jax.Array) -> Scores:
    distances = (features(config, image) - state["mean"]) / state["deviation"]
    anomaly_map = jnp.linalg.norm(distances, axis=-1)
    patches = patch_peaks(anomaly_map, size=config.patch_size, stride=config.stride)
    return Scores.of_patches(patches, anomaly_map)


METHOD = Method("Local statistics", dict.fromkeys(BUDGETS, Config()), fit, score)
