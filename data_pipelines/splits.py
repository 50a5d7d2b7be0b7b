"""Dividing a set that is published undivided, so that no part is on both sides."""

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from data_pipelines.category import (
    DEFECT,
    GOOD,
    Category,
    Census,
    Sample,
    TrainingFiles,
    require_one_label,
)
from data_pipelines.errors import FlawbenchError
from data_pipelines.images import MaskedImage

FOLDS = 3
PAPER_SPLIT = "paper_split"
_ORDERS_TRIED = 200


def _samples(pairs: Sequence[MaskedImage], parts: Iterable[Collection[Path]]) -> list[Sample]:
    """An image's position is its part's. Parts that share a picture are one part."""
    digests = {image.path: image.digest for image, _ in pairs}
    linked = DisjointSet(digests.values())
    for first, *others in filter(None, parts):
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
    parts: Iterable[Collection[Path]] = (),
    official: Census | None,
    paper_shares: tuple[float, float] | None = None,
) -> Category:
    """A category whose usual split is cross-validation. An image with an empty mask is good.

    Args:
        name: The category's.
        root: Its folder.
        pairs: Every image, with its mask.
        parts: Groups of images that show one physical part. Any other image is its own part.
        official: The published set's census.
        paper_shares: The shares of the good and of the defective images that a paper tests on.
            They give the split `PAPER_SPLIT`.
    """
    samples = _samples(pairs, parts)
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
        census = single.census
        note += (
            f" The split of the paper's size has {census.train} good and {census.train_defective} "
            f"defective training images, and tests on {census.good} and {census.defective}."
        )
    if any(not sample.defective for sample in samples):
        note += " Calibration holds out a fifth of the training parts, with their defects."
    return dataclasses.replace(whole, splits=splits, split_note=note)
