import dataclasses
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.run.schedule import in_words
from data_pipelines.datasets.category import TrainingFiles
from data_pipelines.io.images import scan_images
from flawbench_core.method import Method, Scores, Stage
from inspection.runtime import stopwatch
from inspection.training.forecast import Forecaster
from inspection.training.loop import TrainingLoop
from inspection.training.preparation import prepare


@dataclasses.dataclass(frozen=True)
class Config:
    later_steps: int
    stop_at: int | None = None
    working_size: int = 8
    patch_size: int = 8
    stride: int = 8


def test_counts_the_steps_that_are_left_and_a_shared_stage_once(write_image, monkeypatch):
    """On a clock that moves by 2 for a step and by 3 for an image."""
    spent = []
    spend = spent.append  # The cache would take a list in the closure for a part of the method.
    monkeypatch.setattr(stopwatch.time, "perf_counter", lambda: sum(spent))
    monkeypatch.setattr("inspection.training.loop.CHECKPOINT_SECONDS", 0)
    state, scores = {"a": jnp.zeros(1)}, Scores.of_patches(jnp.zeros((1, 1)), jnp.zeros((8, 8)))

    def fit(config, images, key, loop):
        def step(state, number):
            if number == config.stop_at:
                raise KeyboardInterrupt
            spend(2)
            return state, {}

        loop(Stage("first", (), 30, lambda: state, step))
        return loop(Stage("second", (), config.later_steps, lambda: state, step))

    def score(config, state, image):
        spend(3)
        return scores

    method, good = (
        Method("", {}, fit, score),
        TrainingFiles(Path(), scan_images([write_image(Path("a.png"), np.eye(8, dtype="B"))])),
    )

    def forecasts(*configs):
        forecaster = Forecaster(Path("cache").resolve())
        trainings = [prepare(method, config, good, seed=0).training for config in configs]
        return [forecaster(method, t.config, t, images=10).seconds for t in trainings]

    assert forecasts(Config(5), Config(7)) == pytest.approx([2 * 35 + 30, 2 * 7 + 30])
    training = prepare(method, Config(5, stop_at=25), good, seed=0).training
    with pytest.raises(KeyboardInterrupt):
        training.run(TrainingLoop(Path("cache"), identity=training.identity, label=""))
    assert forecasts(Config(5)) == pytest.approx([2 * 15 + 30])


def test_a_duration_in_words():
    words = [in_words(seconds) for seconds in (20, 100, 3599, 7500)]
    assert words == ["under a minute", "about 2 min", "about 1 h 0 min", "about 2 h 5 min"]
