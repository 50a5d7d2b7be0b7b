"""Which good images a method is fitted to, and which ones set its threshold."""

import dataclasses
import itertools
import math
from typing import NamedTuple

import numpy as np

from data_pipelines.category import TrainingFiles
from data_pipelines.images import ImageFile
from data_pipelines.likeness import originals, varied
from data_pipelines.method import Method

_HOLD_OUT_ONE_IN = 5


class Division(NamedTuple):
    """Copies and near-copies calibrate once, since they would make the threshold too tight.

    Attributes:
        parts: The number of the part that each distinct good image shows.
    """

    fitted: TrainingFiles
    calibrating: list[ImageFile]
    parts: dict[ImageFile, int]


def images_for_a_score(method: Method) -> int:
    """How many good images it takes to get one that calibrates."""
    return 1 if method.capacity else _HOLD_OUT_ONE_IN


def _grouped(files: TrainingFiles) -> tuple[dict[ImageFile, str], list[ImageFile]]:
    """The name of each image's part, and the distinct good images."""
    original = originals(files.good)
    images = original | {pair.image: pair.image for pair in files.defective}
    names = {image: files.parts.get(first.path, first.digest) for image, first in images.items()}
    return names, list(dict.fromkeys(original.values()))


def _numbered(images: list[ImageFile], names: dict[ImageFile, str]) -> dict[ImageFile, int]:
    numbers: dict[str, int] = {}
    return {image: numbers.setdefault(names[image], len(numbers)) for image in images}


def one_per_part(division: Division, seed: int) -> Division:
    """Photographs of one part tend to score alike, so together they are one piece of evidence."""
    order = np.random.default_rng([seed, 2]).permutation(len(division.calibrating))
    shuffled = (division.calibrating[index] for index in order)
    chosen = set({division.parts[image]: image for image in shuffled}.values())
    return division._replace(calibrating=[x for x in division.calibrating if x in chosen])


def hold_out(files: TrainingFiles, seed: int) -> Division:
    """Splits off a fifth of the parts. A part's photographs stay together, defective ones too."""
    names, distinct = _grouped(files)
    parts = list(dict.fromkeys(names[image] for image in distinct))
    order = np.random.default_rng(seed).permutation(len(parts))
    held = set(itertools.compress(parts, order < len(parts) // _HOLD_OUT_ONE_IN))
    kept = {image for image, name in names.items() if name not in held}
    fitted = dataclasses.replace(
        files,
        good=tuple(image for image in dict.fromkeys(files.good) if image in kept),
        defective=tuple(pair for pair in files.defective if pair.image in kept),
    )
    return Division(fitted, [x for x in distinct if x not in kept], _numbered(distinct, names))


def without_some_defects(files: TrainingFiles, seed: int) -> TrainingFiles:
    """Leaves a fifth of the defective parts out of training, to test the model on."""
    names = [files.parts.get(pair.image.path, pair.image.digest) for pair in files.defective]
    parts = list(dict.fromkeys(names))
    count = math.ceil(len(parts) / _HOLD_OUT_ONE_IN) if len(parts) >= _HOLD_OUT_ONE_IN else 0
    order = np.random.default_rng([seed, 3]).permutation(len(parts))
    held = set(itertools.compress(parts, order < count))
    kept = itertools.compress(files.defective, (name not in held for name in names))
    return dataclasses.replace(files, defective=tuple(kept))


def leave_one_out(files: TrainingFiles, seed: int, *, stored: int, scored: int) -> Division:
    """For a method that can score an image without its own part: any image may do both jobs.

    The images that calibrate are a plain random sample. Those that a varied sample leaves over
    are the duller ones, and alone would set the threshold too low.
    """
    names, distinct = _grouped(files)
    parts = _numbered(distinct, names)
    fitted = tuple(varied(distinct, stored, seed)) if distinct else ()
    division = Division(dataclasses.replace(files, good=fitted), distinct, parts)
    if len({parts[image] for image in fitted}) < 2:
        return division._replace(calibrating=[])
    candidates = one_per_part(division, seed).calibrating
    order = np.random.default_rng([seed, 1]).permutation(len(candidates))
    return division._replace(calibrating=list(itertools.compress(candidates, order < scored)))
