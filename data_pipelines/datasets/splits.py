"""Splitting a set's images so that no part is on both sides: folds, and many small random draws."""

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from data_pipelines.datasets.category import (
    DEFECT,
    GOOD,
    Category,
    DatasetStats,
    Sample,
    TrainingFiles,
    require_one_label,
)
from data_pipelines.duplicates import originals
from data_pipelines.io.images import MaskedImage
from flawbench_core.errors import FlawbenchError

FOLDS = 3
PAPER_SPLIT = "paper_split"
_ORDERS_TRIED = 200


def _samples(pairs: Sequence[MaskedImage], groups: Iterable[Collection[Path]]) -> list[Sample]:
    """An image's position is its part's. Parts that share a picture are one part."""
    digests = {image.path: image.digest for image, _ in pairs}
    linked = DisjointSet(digests.values())
    for first, *others in filter(None, groups):
        for path in others:
            linked.merge(digests[first], digests[path])
    positions: dict[str, int] = {}
    samples = []
    for image, mask in pairs:
        position = positions.setdefault(linked[image.digest], len(positions))
        kind, marks = (GOOD, None) if mask.is_black else (DEFECT, mask)
        samples.append(Sample(image, kind, position, marks))
    return samples


def _fold(whole: Category, tested: Collection[int]) -> Category:
    rest = [sample for sample in whole.test if sample.position not in tested]
    train = TrainingFiles(
        whole.root,
        tuple(sample.image for sample in rest if not sample.mask),
        tuple(MaskedImage(sample.image, sample.mask) for sample in rest if sample.mask),
        {sample.image.path: str(sample.position) for sample in rest},
    )
    test = tuple(sample for sample in whole.test if sample.position in tested)
    return dataclasses.replace(whole, train=train, test=test)


def _parts_nearest(samples: Sequence[Sample], shares: tuple[float, float]) -> set[int]:
    """Parts whose good and defective images come near these shares of all. Only counts decide."""
    counts = np.zeros((1 + max(sample.position for sample in samples), 2))
    for sample in samples:
        counts[sample.position, int(sample.defective)] += 1
    counts /= np.maximum(counts.sum(axis=0), 1)
    generator = np.random.default_rng(0)
    orders = np.array([generator.permutation(len(counts)) for _ in range(_ORDERS_TRIED)])
    misses = np.abs(counts[orders].cumsum(axis=1)[:, :-1] - shares).sum(axis=-1)
    order, last = np.unravel_index(misses.argmin(), misses.shape)
    return set(orders[order, : last + 1].tolist())


def divide(
    name: str,
    root: Path,
    pairs: Sequence[MaskedImage],
    *,
    groups: Iterable[Collection[Path]] = (),
    official: DatasetStats | None,
    paper_shares: tuple[float, float] | None = None,
) -> Category:
    """A category whose usual split is cross-validation. An image with an empty mask is good.

    Args:
        name: The category's.
        root: Its folder.
        pairs: Every image, with its mask.
        groups: Groups of images that show one physical part. Any other image is its own part.
        official: The published set's counts.
        paper_shares: The shares of the good and of the defective images that a paper tests on.
            They give the split `PAPER_SPLIT`.
    """
    samples = _samples(pairs, groups)
    require_one_label(*([s.image for s in samples if s.defective == d] for d in (False, True)))
    count = len({sample.position for sample in samples})
    if count < FOLDS:
        raise FlawbenchError(f"{root} holds {count} distinct parts; cross-validation needs {FOLDS}")
    whole = Category(name, TrainingFiles(root, ()), tuple(samples), official)
    splits = {"": tuple(_fold(whole, range(fold, count, FOLDS)) for fold in range(FOLDS))}
    unit = "images" if count == len(samples) else "distinct parts"
    note = (
        f"Cross-validation deals the {count} {unit} in turn into {FOLDS} folds, and judges each "
        "fold with a model of the others."
    )
    if paper_shares:
        splits[PAPER_SPLIT] = (single := _fold(whole, _parts_nearest(samples, paper_shares)),)
        stats = single.stats
        note += (
            f" The split of the paper's size has {stats.train} good and {stats.train_defective} "
            f"defective training images, and tests on {stats.good} and {stats.defective}."
        )
    if any(not sample.defective for sample in samples):
        note += " Calibration holds out a fifth of the training parts, with their defects."
    return dataclasses.replace(whole, splits=splits, split_note=note)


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
        drawn = [defective[index] for index in generator.permutation(len(defective))]
        fitted = shuffled[: size.fitted] + [sample.image for sample in drawn[: size.strays]]
        others = shuffled[size.fitted :][: size.tested]
        test = [Sample(image, GOOD, n, None) for n, image in enumerate(others)]
        test += [dataclasses.replace(x, mask=None) for x in drawn[most_strays:][: size.defective]]
        files = dataclasses.replace(train, good=tuple(fitted), defective=())
        return dataclasses.replace(category, train=files, test=tuple(test))

    return tuple(map(draw, range(DRAWS)))
