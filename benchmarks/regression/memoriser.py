"""A method that learns its images by heart, to show whether calibration has seen them too.

A real model scores its training images only a little lower than new ones, so the fault would hide
in the spread over seeds. This one scores them 0.
"""

import dataclasses
import functools
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp

from anomaly.bank import NO_GROUP
from benchmarks.regression.expectations import Case, Figures
from data_pipelines.datasets.category import Category
from flawbench_core.method import Loop, MemoryBank, Method, Scores, TrainingImages
from inspection import detector
from inspection.training.preparation import prepare


@dataclasses.dataclass(frozen=True)
class _Config:
    working_size: int = 32
    patch_size: int = 32
    stride: int = 32


def _fit(
    config: _Config, images: TrainingImages, key: jax.Array, loop: Loop
) -> dict[str, jax.Array]:
    groups = list(images.groups or range(len(images.good)))
    return {"images": jnp.stack(list(images.good)), "parts": jnp.array(groups)}


@functools.partial(jax.jit, static_argnames="config")
def _score(
    config: _Config, state: dict[str, jax.Array], image: jax.Array, exclude_group: int = NO_GROUP
) -> Scores:
    gaps = jnp.abs(state["images"] - image[None]).mean(axis=(1, 2, 3))
    nearest = jnp.where(state["parts"] == exclude_group, jnp.inf, gaps).min()
    return Scores(nearest, nearest.reshape(1, 1), jnp.full(image.shape[:2], nearest))


_HOLDING_OUT = Method("Memoriser", {}, _fit, _score)
_METHODS = {
    "hold_out": _HOLDING_OUT,
    "leave_one_out": dataclasses.replace(
        _HOLDING_OUT, memory_bank=MemoryBank(lambda config, shape: 50, _score)
    ),
}


def _measure(method: Method, category: Category, seed: int) -> Figures:
    prepared = prepare(method, _Config(), category.train, seed=seed)
    with tempfile.TemporaryDirectory() as cache:
        fitted = detector.fit(prepared, cache_dir=Path(cache), label=method.title)
    scores = [good.score for good in fitted.held_out.values()]
    threshold = fitted.calibration.thresholds.image if fitted.calibration else float("nan")
    return {
        "calibrating_images": len(scores),
        "of_them_memorised": sum(score < 1e-6 for score in scores),
        # With so few images, the threshold is the highest of their scores.
        "threshold_less_highest": threshold - max(scores),
    }


def cases(category: Category) -> list[Case]:
    return [
        Case("calibration", category.name, name, functools.partial(_measure, method, category))
        for name, method in _METHODS.items()
    ]
