"""Fitting a method to good images, and inspecting new ones with the result."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from data_pipelines.errors import FlawbenchError
from data_pipelines.images import ImageFile, read_pixels
from data_pipelines.method import Config, Method, Scores
from data_pipelines.preprocessing import Preprocessing
from inspection.calibration import Calibration, Verdict, calibrate, decide, good_level, hold_out
from inspection.stopwatch import Timing
from inspection.training import Training
from inspection.training_loop import Curve, TrainingLoop


class Prediction(NamedTuple):
    scores: Scores
    verdict: Verdict | None
    """None where there were too few good images to set a threshold."""


@dataclasses.dataclass(frozen=True)
class Detector:
    """A fitted method.

    Attributes:
        held_out: The scores of the good images that were kept out of training.
        training: How long training took.
        curves: The losses of each stage of training.
    """

    method: Method
    config: Config
    preprocessing: Preprocessing
    state: Any
    training: Timing
    curves: dict[str, Curve]
    held_out: dict[Path, float] = dataclasses.field(default_factory=dict)
    calibration: Calibration | None = None

    def predict(self, pixels: np.ndarray) -> Prediction:
        """Inspects one image, as `read_pixels` gives it."""
        image = jax.device_put(self.preprocessing(pixels))
        scores = self.method.score(self.config, self.state, image)
        if self.calibration is None:
            return Prediction(scores, None)
        verdict = decide(scores.image, self.calibration.thresholds.image)
        return Prediction(scores, Verdict(int(verdict)))


def finite_score(prediction: Prediction, path: Path) -> float:
    if not math.isfinite(score := float(prediction.scores.image)):
        raise FlawbenchError(f"the model's score for {path} is not a finite number")
    return score


def prepare(
    method: Method, config: Config, good: Sequence[ImageFile], *, seed: int
) -> tuple[Training, list[ImageFile]]:
    """The training on four fifths of the good images, and the rest, to calibrate on."""
    preprocessing = Preprocessing.for_training(good, working_size=config.working_size)
    preprocessing.require_patch_fits(good, patch_size=config.patch_size)
    fitted, held_out = hold_out(good, seed)
    return Training(method.fit, config, fitted, preprocessing, seed), held_out


def checkpoint_folder(cache_dir: Path) -> Path:
    return cache_dir / "checkpoints"


def fit(
    method: Method,
    config: Config,
    good: Sequence[ImageFile],
    *,
    seed: int,
    cache_dir: Path,
    label: str,
) -> Detector:
    """Trains and calibrates on good images.

    Training resumes from, or is replaced by, matching checkpoints under `cache_dir`.
    """
    training, held_out = prepare(method, config, good, seed=seed)
    loop = TrainingLoop(checkpoint_folder(cache_dir), identity=training.identity, label=label)
    state = training.run(loop)
    detector = Detector(method, config, training.preprocessing, state, loop.timing, loop.curves)
    scores, levels = {}, []
    for image in held_out:
        prediction = detector.predict(read_pixels(image.path))
        scores[image.path] = finite_score(prediction, image.path)
        levels.append(good_level(prediction.scores.anomaly_map))
    return dataclasses.replace(
        detector, held_out=scores, calibration=calibrate(list(scores.values()), levels)
    )
