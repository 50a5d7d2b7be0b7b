"""Which good images a method is fitted to, and which ones set its threshold."""

import dataclasses
import itertools
import math
from typing import NamedTuple

import numpy as np

from data_pipelines.datasets.category import TrainingFiles
from data_pipelines.duplicates import originals, varied
from data_pipelines.io.images import ImageFile
from flawbench_core.method import Method

_HOLD_OUT_ONE_IN = 5


class CalibrationSplit(NamedTuple):
    """Copies and near-copies calibrate once, since they would make the threshold too tight.

    Attributes:
        groups: The number of the part that each distinct good image shows.
    """

    train: TrainingFiles
    calibration: list[ImageFile]
    groups: dict[ImageFile, int]


def images_for_a_score(method: Method) -> int:
    """How many good images it takes to get one that calibrates."""
    return 1 if method.memory_bank else _HOLD_OUT_ONE_IN


def _grouped(files: TrainingFiles) -> tuple[dict[ImageFile, str], list[ImageFile]]:
    """The name of each image's part, and the distinct good images."""
    original = originals(files.good)
    images = original | {pair.image: pair.image for pair in files.defective}
    names = {image: files.groups.get(first.path, first.digest) for image, first in images.items()}
    return names, list(dict.fromkeys(original.values()))


def _numbered(images: list[ImageFile], names: dict[ImageFile, str]) -> dict[ImageFile, int]:
    numbers: dict[str, int] = {}
    return {image: numbers.setdefault(names[image], len(numbers)) for image in images}


def one_per_group(split: CalibrationSplit, seed: int) -> CalibrationSplit:
    """Photographs of one part tend to score alike, so together they are one piece of evidence."""
    order = np.random.default_rng([seed, 2]).permutation(len(split.calibration))
    shuffled = (split.calibration[index] for index in order)
    chosen = set({split.groups[image]: image for image in shuffled}.values())
    return split._replace(calibration=[x for x in split.calibration if x in chosen])


def hold_out(files: TrainingFiles, seed: int) -> CalibrationSplit:
    """Splits off a fifth of the parts. A part's photographs stay together, defective ones too."""
    names, distinct = _grouped(files)
    groups = list(dict.fromkeys(names[image] for image in distinct))
    order = np.random.default_rng(seed).permutation(len(groups))
    held = set(itertools.compress(groups, order < len(groups) // _HOLD_OUT_ONE_IN))
    kept = {image for image, name in names.items() if name not in held}
    train = dataclasses.replace(
        files,
        good=tuple(image for image in dict.fromkeys(files.good) if image in kept),
        defective=tuple(pair for pair in files.defective if pair.image in kept),
    )
    return CalibrationSplit(
        train, [x for x in distinct if x not in kept], _numbered(distinct, names)
    )


def without_some_defects(files: TrainingFiles, seed: int) -> TrainingFiles:
    """Leaves a fifth of the defective parts out of training, to test the model on."""
    names = [files.groups.get(pair.image.path, pair.image.digest) for pair in files.defective]
    groups = list(dict.fromkeys(names))
    count = math.ceil(len(groups) / _HOLD_OUT_ONE_IN) if len(groups) >= _HOLD_OUT_ONE_IN else 0
    order = np.random.default_rng([seed, 3]).permutation(len(groups))
    held = set(itertools.compress(groups, order < count))
    kept = itertools.compress(files.defective, (name not in held for name in names))
    return dataclasses.replace(files, defective=tuple(kept))


def leave_one_out(files: TrainingFiles, seed: int, *, stored: int, scored: int) -> CalibrationSplit:
    """For a method that can score an image without its own part: any image may do both jobs.

    The images that calibrate are a plain random sample. Those that a varied sample leaves over
    are the duller ones, and alone would set the threshold too low.
    """
    names, distinct = _grouped(files)
    groups = _numbered(distinct, names)
    train = tuple(varied(distinct, stored, seed)) if distinct else ()
    split = CalibrationSplit(dataclasses.replace(files, good=train), distinct, groups)
    if len({groups[image] for image in train}) < 2:
        return split._replace(calibration=[])
    candidates = one_per_group(split, seed).calibration
    order = np.random.default_rng([seed, 1]).permutation(len(candidates))
    return split._replace(calibration=list(itertools.compress(candidates, order < scored)))
