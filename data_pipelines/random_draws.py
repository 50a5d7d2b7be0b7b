"""Many small random splits of a category's good training images, to check a threshold's promise."""

import dataclasses
from typing import NamedTuple

import numpy as np

from data_pipelines.category import GOOD, Category, Sample
from data_pipelines.likeness import originals

DRAWS = 20


class Draw(NamedTuple):
    """How many images a split has.

    Attributes:
        fitted: The good training images to fit to, and `tested` the others to inspect.
        defective: The defective test images to inspect.
        strays: Other defective ones, which lie among the good images as if by mistake.
    """

    fitted: int
    tested: int
    defective: int = 0
    strays: int = 0


RANDOM_DRAWS = "random_draws"
STRAY_DRAWS = {f"strays_{count}": Draw(30, 30, 20, count) for count in (0, 1, 3)}
SPLITS = {RANDOM_DRAWS: Draw(14, 20), **STRAY_DRAWS}


def random_draws(category: Category, split: str) -> tuple[Category, ...]:
    """Each has its own images to fit, and others to test. None from too few.

    Splits that differ only in their strays have the same images otherwise.
    """
    train, size = category.train, SPLITS[split]
    good = list(dict.fromkeys(originals(train.good).values()))
    defective = [sample for sample in category.test if sample.defective and size.defective]
    most_strays = max(x.strays for x in STRAY_DRAWS.values())
    if len(good) <= size.fitted or (size.defective and len(defective) <= most_strays):
        return ()

    def draw(number: int) -> Category:
        generator = np.random.default_rng(number)
        shuffled = [good[index] for index in generator.permutation(len(good))]
        flawed = [defective[index] for index in generator.permutation(len(defective))]
        fitted = shuffled[: size.fitted] + [sample.image for sample in flawed[: size.strays]]
        others = shuffled[size.fitted :][: size.tested]
        test = [Sample(image, GOOD, n, None) for n, image in enumerate(others)]
        test += [dataclasses.replace(x, mask=None) for x in flawed[most_strays:][: size.defective]]
        files = dataclasses.replace(train, good=tuple(fitted), defective=())
        return dataclasses.replace(category, train=files, test=tuple(test))

    return tuple(map(draw, range(DRAWS)))
