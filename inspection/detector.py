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
from inspection.calibration import Calibration, Verdict, calibrate, decide, hold_out
from inspection.fingerprints import fingerprint, toolchain_fingerprint
from inspection.stopwatch import Timing
from inspection.training_loop import TrainingLoop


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
    """

    method: Method
    config: Config
    preprocessing: Preprocessing
    state: Any
    training: Timing
    held_out: dict[Path, float] = dataclasses.field(default_factory=dict)
    calibration: Calibration | None = None

    def predict(self, pixels: np.ndarray) -> Prediction:
        """Inspects one image, as `read_pixels` gives it."""
        image = jax.device_put(self.preprocessing(pixels))
        scores = self.method.score(self.config, self.state, image)
        if self.calibration is None:
            return Prediction(scores, None)
        return Prediction(scores, Verdict(int(decide(scores.image, self.calibration.threshold))))


@dataclasses.dataclass(frozen=True)
class _PreparedImages(Sequence[np.ndarray]):
    """Reads each image when it is asked for, so that a method holds only what it needs."""

    files: Sequence[ImageFile]
    preprocessing: Preprocessing

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: Any) -> Any:
        return self.preprocessing(read_pixels(self.files[index].path))


def finite_score(prediction: Prediction, path: Path) -> float:
    if not math.isfinite(score := float(prediction.scores.image)):
        raise FlawbenchError(f"the model's score for {path} is not a finite number")
    return score


def fit(
    method: Method,
    config: Config,
    good: Sequence[ImageFile],
    *,
    seed: int,
    cache_dir: Path,
    label: str,
) -> Detector:
    """Trains on four fifths of the good images and calibrates on the rest.

    Training resumes from, or is replaced by, matching checkpoints under `cache_dir`.
    """
    preprocessing = Preprocessing.for_training(good, working_size=config.working_size)
    preprocessing.require_patch_fits(good, patch_size=config.patch_size)
    fitted, held_out = hold_out(good, seed)
    identity = fingerprint(
        toolchain_fingerprint(__name__, method.fit.__module__),
        [image.digest for image in fitted],
        preprocessing,
        seed,
    )
    loop = TrainingLoop(cache_dir / "checkpoints", identity=identity, label=label)
    state = method.fit(config, _PreparedImages(fitted, preprocessing), jax.random.key(seed), loop)
    detector = Detector(method, config, preprocessing, state, loop.timing)
    scores = {
        image.path: finite_score(detector.predict(read_pixels(image.path)), image.path)
        for image in held_out
    }
    return dataclasses.replace(
        detector, held_out=scores, calibration=calibrate(list(scores.values()))
    )
