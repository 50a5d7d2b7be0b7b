"""Many small random splits of a category's good training images, to check a threshold's promise."""

import dataclasses

import numpy as np

from data_pipelines.category import GOOD, Category, Sample
from data_pipelines.likeness import originals

RANDOM_DRAWS = "random_draws"
DRAWS, FITTED, TESTED = 20, 14, 20


def random_draws(category: Category) -> tuple[Category, ...]:
    """Each has its own images to fit, and other good images to test. None from too few."""
    train = category.train
    good = list(dict.fromkeys(originals(train.good).values()))
    if len(good) <= FITTED:
        return ()

    def draw(number: int) -> Category:
        shuffled = [good[index] for index in np.random.default_rng(number).permutation(len(good))]
        files = dataclasses.replace(train, good=tuple(shuffled[:FITTED]), defective=())
        test = (Sample(x, GOOD, n, None) for n, x in enumerate(shuffled[FITTED:][:TESTED]))
        return dataclasses.replace(category, train=files, test=tuple(test))

    return tuple(map(draw, range(DRAWS)))
