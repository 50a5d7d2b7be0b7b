"""Fitting a method to images, and inspecting new ones with the result."""

import dataclasses
import math
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from data_pipelines.category import TrainingFiles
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


def _require_examples(method: Method, files: TrainingFiles) -> None:
    if not method.supervised and not files.good:
        raise FlawbenchError(f"{method.title} learns from good images, and {files.root} has none")
    if method.supervised and not files.defective:
        raise FlawbenchError(
            f"{method.title} learns from defective images with masks, and {files.root} has none "
            "to train on"
        )
    for image, mask in files.defective:
        if mask.is_black:
            raise FlawbenchError(
                f"the mask {mask.path} is empty, but {image.path.name} trains as defective"
            )


def prepare(
    method: Method, config: Config, files: TrainingFiles, *, seed: int
) -> tuple[Training, list[ImageFile]]:
    """Checks the files. Gives the training, and the good images that it leaves to calibrate on."""
    if not method.supervised:
        files = dataclasses.replace(files, defective=())
    fitted, held_out = hold_out(files, seed)
    _require_examples(method, fitted)
    preprocessing = Preprocessing.for_training(
        files.images, working_size=config.working_size, height=getattr(config, "working_height", 0)
    )
    preprocessing.require_patch_fits(files.images, patch_size=config.patch_size)
    return Training(
        method.fit, config, fitted.good, fitted.defective, preprocessing, seed
    ), held_out


def checkpoint_folder(cache_dir: Path) -> Path:
    return cache_dir / "checkpoints"


def fit(
    method: Method,
    config: Config,
    files: TrainingFiles,
    *,
    seed: int,
    cache_dir: Path,
    label: str,
) -> Detector:
    """Trains, and calibrates on good images.

    Training resumes from, or is replaced by, matching checkpoints under `cache_dir`.
    """
    training, held_out = prepare(method, config, files, seed=seed)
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
