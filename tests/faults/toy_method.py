"""In a module of its own, so that the cache knows it again in another process."""

import dataclasses
import sys

import jax
import jax.numpy as jnp

from flawbench_core import BUDGETS, Method, Scores, Stage, Thresholds


@dataclasses.dataclass(frozen=True)
class Config:
    working_size: int = 32
    patch_size: int = 32
    stride: int = 32
    steps: int = 40
    learning_rate: float = 0.05


@jax.jit
def train_step(levels, step, mean, rate):
    errors = levels - mean - 0.1 * jax.random.normal(jax.random.key(step), levels.shape)
    return levels - rate * errors, {"loss": (errors**2).mean()}


def fit(config, images, key, loop):
    def step(levels, number):
        sys.audit("training_step", number)
        return train_step(levels, number, images.good[0].mean(), config.learning_rate)

    start = jnp.zeros((64, 64))
    return {"levels": loop(Stage("toy", (config,), config.steps, start.copy, step))}


def score(config, state, image):
    errors = image[..., 0] - state["levels"].mean()
    return Scores.of_patches(errors.max().reshape(1, 1), errors)


TOY = Method(
    "Toy", dict.fromkeys(BUDGETS, Config()), fit, score, fixed_thresholds=Thresholds(0.5, 0.5)
)
