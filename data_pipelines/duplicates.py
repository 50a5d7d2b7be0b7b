"""Which photographs of a set repeat each other, and which of them are the most varied."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from sklearn.metrics import pairwise_distances_chunked

from data_pipelines.io.images import ImageFile
from data_pipelines.transforms.fourier_mellin import copy_groups

# Between unit spectral hashes, unrelated pictures lie about 1.4 apart. Parts that are made and
# placed very alike lie nearer, so a copy must also be much nearer than the set's far pictures.
_COPY_DISTANCE, _COPY_SHARE, _FAR_QUANTILE = 0.6, 0.5, 0.9
_WORKING_MEGABYTES = 64
# Each takes 12 kB of a saved model.
_MOST_SPECTRA = 512


def spectral_hashes_of(images: Sequence[ImageFile]) -> np.ndarray:
    return np.stack([image.appearance.spectral_hash for image in images])


def _spectra_of(images: Sequence[ImageFile]) -> np.ndarray:
    return np.stack([image.appearance.polar_spectrum for image in images])


def duplicate_of(spectral_hashes: np.ndarray) -> list[int]:
    """For each picture: its own position, or that of an earlier one of which it is a near-copy.

    A near-copy is the same view saved again, or shot again with other noise, exposure or a shift
    of a few pixels.
    """
    firsts: list[int] = []
    for rows in pairwise_distances_chunked(spectral_hashes, working_memory=_WORKING_MEGABYTES):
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
    firsts = duplicate_of(spectral_hashes_of(images)) if images else []
    return {image: images[first] for image, first in zip(images, firsts, strict=True)}


def groups_of(images: Sequence[ImageFile], named: Mapping[Path, str]) -> dict[Path, str]:
    """A name for each image's part. Copies show one part, even when flipped, turned or zoomed.

    So do the images that have the same name in `named`.
    """
    original = originals(images)
    distinct = list(dict.fromkeys(original.values()))
    links = [(image.digest, first.digest) for image, first in original.items()]
    firsts = copy_groups(_spectra_of(distinct))
    links += [(image.digest, distinct[n].digest) for image, n in zip(distinct, firsts, strict=True)]
    links += [(image.digest, named[image.path]) for image in images if image.path in named]
    groups = DisjointSet(name for link in links for name in link)
    for link in links:
        groups.merge(*link)
    return {image.path: groups[image.digest] for image in images}


class Seen(NamedTuple):
    """What a model keeps of its images, to know them again. Only the first have a spectrum."""

    spectral_hashes: np.ndarray
    spectra: np.ndarray | None = None

    @classmethod
    def of(cls, images: Sequence[ImageFile]) -> Self:
        return cls(
            spectral_hashes_of(images).astype(np.float16), _spectra_of(images[:_MOST_SPECTRA])
        )

    def repeated_by(self, images: Sequence[ImageFile]) -> list[bool]:
        """Whether each image is a copy of one of these, or a flipped, turned or zoomed one."""
        known = len(self.spectral_hashes)
        firsts = duplicate_of(np.concatenate([self.spectral_hashes, spectral_hashes_of(images)]))
        is_copy = np.array(firsts[known:]) < known
        if self.spectra is not None:
            known = len(self.spectra)
            firsts = copy_groups(np.concatenate([self.spectra, _spectra_of(images)]))
            is_copy |= np.array(firsts[known:]) < known
        return [bool(x) for x in is_copy]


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
