import dataclasses
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

from data_pipelines.datasets.category import TrainingFiles
from data_pipelines.io.images import scan_images
from flawbench_core.method import Method, Scores, Stage
from inspection import detector
from inspection.calibration import Verdict
from inspection.runtime import fingerprints
from inspection.training.preparation import prepare


@dataclasses.dataclass(frozen=True)
class Config:
    working_size: int = 8
    patch_size: int = 2
    stride: int = 2


@pytest.fixture
def fit(write_image):
    """Fits a method that scores an image by its brightest pixel, and says whether it trained."""

    def run(*, levels=range(50), seed=0, working_size=8):
        steps = []

        def step(state, number):
            steps.append(number)
            return state, {}

        def train(config, images, key, loop):
            return loop(Stage("only", (), 1, lambda: {"a": jnp.zeros(1)}, step))

        def score(config, state, image):
            return Scores.of_patches(image[..., 0], image[..., 0])

        paths = [write_image(Path(f"{i}.png"), np.full((8, 8), i, np.uint8)) for i in levels]
        method, config = Method("", {}, train, score), Config(working_size)
        prepared = prepare(method, config, TrainingFiles(Path(), scan_images(paths)), seed=seed)
        fitted = detector.fit(prepared, cache_dir=Path("c"), label="")
        return fitted, bool(steps)

    return run


def test_verdicts_follow_the_held_out_scores(fit):
    fitted, _ = fit()
    highest = max(int(path.stem) for path in fitted.held_out)
    median = np.median([int(path.stem) for path in fitted.held_out])
    assert fitted.calibration.thresholds == pytest.approx((highest / 255, median / 255))
    assert fitted.calibration.false_alarm_rate == 1 / 11
    verdicts = [fitted.predict(np.full((8, 8, 1), highest + i, np.uint8)).verdict for i in (0, 1)]
    assert verdicts == [Verdict.GOOD, Verdict.DEFECTIVE]


def test_too_few_images_give_a_score_but_no_verdict(fit):
    prediction = fit(levels=range(5))[0].predict(np.full((8, 8, 1), 255, np.uint8))
    assert (prediction.scores.image, prediction.verdict) == (1, None)


@pytest.mark.parametrize("change", [{"levels": [1, 3]}, {"seed": 1}, {"working_size": 4}])
def test_checkpoints_are_reused_only_for_the_same_images_seed_and_scale(fit, change):
    usual = {"levels": [1, 2]}
    assert [fit(**arguments)[1] for arguments in (usual, usual, usual | change)] == [
        True,
        False,
        True,
    ]


def test_checkpoints_are_not_reused_after_the_code_changes(fit, monkeypatch):
    fit(levels=[1])
    monkeypatch.setattr(fingerprints, "source_fingerprint", lambda *modules: "edited")
    assert fit(levels=[1])[1]
