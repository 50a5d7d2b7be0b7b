"""The random-window method: where training patches lie, cutting them out, and mining hard ones.

A window is four integers: its image, its top, its left and its orientation. Orientation 0 is
upright.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np

from data_pipelines.transforms.crops import ImagePool, crops_at
from data_pipelines.transforms.patches import in_chunks, patch_origins
from flawbench_core.errors import FlawbenchError

# A window's centre lies within this share of its side from a pixel of the defect.
_REACH = 3 / 8


def around_defects(
    generator: np.random.Generator, mask: np.ndarray, *, count: int, size: int
) -> np.ndarray:
    """The (top, left) corners of `count` windows, or of one for each component if that is more.

    The mask's components take turns, so a small one is not drowned by a large one.
    """
    labels = cv2.connectedComponents(mask.astype(np.uint8), connectivity=8)[1][mask]
    pixels = np.argwhere(mask)[np.argsort(labels, kind="stable")]
    ends = np.cumsum(np.bincount(labels))
    components = np.resize(generator.permutation(labels.max()), max(count, labels.max()))
    anchors = pixels[generator.integers(ends[components], ends[components + 1])]
    reach = int(_REACH * size)
    offsets = generator.integers(-reach, reach, anchors.shape, endpoint=True)
    return np.asarray(np.clip(anchors + offsets - size // 2, 0, np.array(mask.shape) - size))


def clear_corners(mask: np.ndarray, *, size: int) -> np.ndarray:
    """For every corner that a window can have, whether the window misses the mask."""
    sums = cv2.integral(mask.astype(np.uint8))
    columns = sums[size:] - sums[:-size]
    return np.asarray(columns[:, size:] == columns[:, :-size])


class Turns(NamedTuple):
    """Each window is used upright and in other orientations, which are drawn at random."""

    each: int
    """Orientations for each window, at most `symmetries`."""
    symmetries: int
    """How many there are to draw from: 4 are the flips, and 8 add the quarter turns."""

    def draw(self, generator: np.random.Generator, windows: int) -> np.ndarray:
        """(windows, each)"""
        others = np.tile(np.arange(1, self.symmetries), (windows, 1))
        return np.pad(generator.permuted(others, axis=1), ((0, 0), (1, 0)))[:, : self.each]


def defective_windows(
    generator: np.random.Generator,
    masks: Sequence[np.ndarray],
    *,
    per_image: int,
    turns: Turns,
    size: int,
) -> np.ndarray:
    """Each image gives `per_image` windows, give or take a quarter, in each orientation."""
    places = []
    for image, mask in enumerate(masks):
        count = per_image + generator.integers(-(per_image // 4), per_image // 4, endpoint=True)
        corners = around_defects(generator, mask, count=int(count), size=size)
        places.append(np.insert(corners, 0, image, axis=1))
    upright = np.concatenate(places)
    orientations = turns.draw(generator, len(upright)).ravel()
    return np.column_stack([upright.repeat(turns.each, axis=0), orientations]).astype(np.int32)


def good_windows(
    generator: np.random.Generator,
    masks: Sequence[np.ndarray],
    *,
    count: int,
    turns: Turns,
    size: int,
) -> np.ndarray:
    """Windows that miss the masks, shared evenly among the images that have room for one."""
    roomy = [image for image, mask in enumerate(masks) if clear_corners(mask, size=size).any()]
    if not roomy:
        raise FlawbenchError(
            f"no {size}x{size} window of the training images is free of defects; add good images"
        )
    images = np.resize(generator.permutation(roomy), count)
    places = np.column_stack([images, np.zeros((count, 2), int)])
    for image in np.unique(images):
        clear = clear_corners(masks[image], size=size)
        corners = generator.choice(np.flatnonzero(clear), (images == image).sum())
        places[images == image, 1:] = np.column_stack(np.unravel_index(corners, clear.shape))
    # Turned as often as defective windows are, or being turned would give a defect away.
    orientations = generator.permuted(turns.draw(generator, count), axis=1)[:, 0]
    return np.column_stack([places, orientations]).astype(np.int32)


def cut_windows(pool: ImagePool, windows: jax.Array, *, size: int) -> jax.Array:
    """(n, size, size, channels) patches. An orientation's bits flip, flip and transpose."""
    patches = crops_at(pool, windows[:, 0], windows[:, 1:3], size=size)
    bits = [(windows[:, 3] & bit > 0).reshape(-1, 1, 1, 1) for bit in (1, 2, 4)]
    patches = jnp.where(bits[0], patches[:, ::-1], patches)
    patches = jnp.where(bits[1], patches[:, :, ::-1], patches)
    return jnp.where(bits[2], patches.swapaxes(1, 2), patches)


def _candidates(generator: np.random.Generator, mask: np.ndarray, size: int) -> np.ndarray:
    """The corners of the good windows in a sweep whose windows are each moved a little."""
    clear = clear_corners(mask, size=size)
    corners = patch_origins(*mask.shape, size=size, stride=size // 2).reshape(-1, 2)
    corners += generator.integers(-(size // 4), size // 4, corners.shape, np.int32)
    corners = np.clip(corners, 0, np.array(clear.shape) - 1)
    return np.asarray(corners[clear[tuple(corners.T)]])


def hardest_windows(
    generator: np.random.Generator,
    masks: Sequence[np.ndarray],
    log_odds: Callable[[np.ndarray], jax.Array],
    *,
    size: int,
    symmetries: int,
) -> np.ndarray:
    """The good windows of one sweep over every image, hardest first. `log_odds` takes windows."""
    places = np.concatenate(
        [np.insert(_candidates(generator, m, size), 0, i, axis=1) for i, m in enumerate(masks)]
    )
    orientations = generator.integers(symmetries, size=len(places))
    windows = np.column_stack([places, orientations]).astype(np.int32)
    if not len(windows):
        return windows
    scores = np.concatenate(in_chunks(log_odds, windows))[: len(windows)]
    return np.asarray(windows[np.argsort(-scores, kind="stable")])
