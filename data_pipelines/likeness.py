"""Which photographs of a set repeat each other, and which of them are the most varied."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import pairwise_distances_chunked

from data_pipelines.images import ImageFile

# Between unit speckle vectors, unrelated pictures lie about 1.4 apart. Parts that are made and
# placed very alike lie nearer, so a copy must also be much nearer than the set's far pictures.
_COPY_DISTANCE, _COPY_SHARE, _FAR_QUANTILE = 0.6, 0.5, 0.9
_WORKING_MEGABYTES = 64


def speckles_of(images: Sequence[ImageFile]) -> np.ndarray:
    return np.stack([image.appearance.speckle for image in images])


def first_views(speckles: np.ndarray) -> list[int]:
    """For each picture: its own position, or that of an earlier one of which it is a near-copy.

    A near-copy is the same view saved again, or shot again with other noise, exposure or a shift
    of a few pixels.
    """
    firsts: list[int] = []
    for rows in pairwise_distances_chunked(speckles, working_memory=_WORKING_MEGABYTES):
        far = np.quantile(rows, _FAR_QUANTILE, axis=1, keepdims=True)
        for is_near in rows < np.minimum(_COPY_DISTANCE, _COPY_SHARE * far):
            earlier = np.flatnonzero(is_near[: len(firsts)])
            firsts.append(firsts[earlier[0]] if len(earlier) else len(firsts))
    return firsts


def originals(images: Sequence[ImageFile]) -> dict[ImageFile, ImageFile]:
    """Maps the first image with each content to itself, or to one of which it is a near-copy."""
    by_content: dict[str, ImageFile] = {}
    for image in images:
        by_content.setdefault(image.digest, image)
    images = list(by_content.values())
    firsts = first_views(speckles_of(images)) if images else []
    return {image: images[first] for image, first in zip(images, firsts, strict=True)}


def varied(images: Sequence[ImageFile], count: int, seed: int) -> list[ImageFile]:
    """A sample in which each image is drawn with a weight of its distance from those before it.

    Always taking the furthest would collect the folder's faulty pictures first.
    """
    generator = np.random.default_rng(seed)
    thumbnails = np.stack([image.appearance.thumbnail for image in images]).astype(float)
    gaps, chosen = np.full(len(images), float(thumbnails.shape[1])), []
    for _ in range(min(count, len(images))):
        chosen.append(generator.choice(len(images), p=gaps / gaps.sum()))
        # The small addition leaves a chance to an image with an equal thumbnail.
        gaps = np.minimum(gaps, np.linalg.norm(thumbnails - thumbnails[chosen[-1]], axis=1) + 1e-9)
        gaps[chosen[-1]] = 0
    return [images[index] for index in chosen]
