"""Checking and dividing the files that a method is to be fitted to."""

import dataclasses
import functools
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from data_pipelines.datasets.category import TrainingFiles
from data_pipelines.io.images import ImageFile
from data_pipelines.io.masks import IgnoredArea
from data_pipelines.preprocessing import Preprocessing
from flawbench_core.config import Config
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import Method
from inspection.splits import CalibrationSplit, hold_out, leave_one_out
from inspection.training.inputs import Training
from inspection.training.weights import load_weights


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


class Prepared(NamedTuple):
    """Checked files, ready to fit."""

    method: Method
    config: Config
    training: Training
    split: CalibrationSplit


def preprocessing_for(
    method: Method,
    config: Config,
    images: Sequence[ImageFile],
    ignored: IgnoredArea | None = None,
    white_16_bit: int = 0,
) -> Preprocessing:
    resizing = method.resizing(config)
    return Preprocessing.for_training(
        images,
        working_size=config.working_size,
        height=resizing.height,
        largest_reduction=resizing.largest_reduction,
        white_16_bit=white_16_bit,
        ignored=ignored,
    )


def prepare(
    method: Method,
    config: Config,
    files: TrainingFiles,
    *,
    seed: int,
    most_scored: int = 99,
    preprocessing: Preprocessing | None = None,
) -> Prepared:
    """A method that stores features is calibrated on `most_scored` images at most."""
    if not method.supervised:
        files = dataclasses.replace(files, defective=())
    _require_examples(method, files)
    preprocessing = preprocessing or preprocessing_for(method, config, files.images)
    preprocessing.require_patch_fits(files.images, patch_size=config.patch_size)
    if method.memory_bank:
        usual = statistics.mode(preprocessing.size(x.width, x.height) for x in files.good)
        stored = method.memory_bank.capacity(config, usual[::-1])
        split = leave_one_out(files, seed, stored=stored, scored=most_scored)
    else:
        split = hold_out(files, seed)
        _require_examples(method, split.train)
    good, defective = split.train.good, split.train.defective
    training = Training(method.fit, config, good, defective, preprocessing, seed)
    if method.memory_bank:
        training = dataclasses.replace(training, groups=[split.groups[image] for image in good])
    if method.weights:
        weights = functools.partial(load_weights, method.weights)
        digest = method.weights.sha256
        training = dataclasses.replace(training, weights=weights, weights_digest=digest)
    return Prepared(method, config, training, split)
