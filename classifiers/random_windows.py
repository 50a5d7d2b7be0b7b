"""The random-window method: where training patches lie, cutting them out, and mining hard ones.

A window is four integers: its image's index, its top, its left and its orientation. Orientation 0
is upright, 1 to 3 are the flips, and 4 to 7 are those four transposed. Windows are chosen on the
host, with NumPy's random numbers, and cut out on the device.
"""

from collections.abc import Callable, Sequence

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from data_pipelines.transforms.checks import (
    checked_array,
    concrete,
    require_choice,
    require_range,
    require_whole,
)
from data_pipelines.transforms.crops import ImagePool, crops_at, require_pool
from data_pipelines.transforms.patches import in_chunks, patch_origins
from flawbench_core.errors import FlawbenchError

# A window's centre lies within this fraction of its side from a pixel of the defect.
_REACH = 3 / 8
SYMMETRIES = (1, 2, 4, 8)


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


def _clear_corners(mask: np.ndarray, *, size: int) -> np.ndarray:
    """For every corner that a window can have, whether the window misses the mask."""
    sums = cv2.integral(mask.astype(np.uint8))
    columns = sums[size:] - sums[:-size]
    return np.asarray(columns[:, size:] == columns[:, :-size])


def _checked_masks(
    generator: np.random.Generator, masks: Sequence[ArrayLike], size: int
) -> list[np.ndarray]:
    if not isinstance(generator, np.random.Generator):
        raise ValueError(f"generator must be a NumPy Generator, not {type(generator).__name__}")
    checked = [
        np.asarray(checked_array(f"masks[{index}]", mask, ("height", "width"), "booleans"))
        for index, mask in enumerate(masks)
    ]
    require_whole("the number of masks", len(checked))
    require_whole("size", size, 1, min(min(mask.shape) for mask in checked))
    return checked


def _draw_orientations(
    generator: np.random.Generator, windows: int, orientations: int, symmetries: int
) -> np.ndarray:
    """(windows, orientations): upright, and then different ones at random."""
    require_choice("symmetries", symmetries, SYMMETRIES)
    require_whole("orientations", orientations, 1, symmetries)
    others = np.tile(np.arange(1, symmetries), (windows, 1))
    return np.pad(generator.permuted(others, axis=1), ((0, 0), (1, 0)))[:, :orientations]


def defective_windows(
    generator: np.random.Generator,
    masks: Sequence[ArrayLike],
    *,
    per_image: int,
    size: int,
    orientations: int = 1,
    symmetries: int = 8,
) -> np.ndarray:
    """Random windows that each hold a part of a defect.

    Args:
        generator: The source of randomness.
        masks: (height, width) booleans for each image. An empty mask gives no windows.
        per_image: An image gives this many places, give or take a quarter, and at least one for
            each connected defect.
        size: The side of a window.
        orientations: Each place is used upright, and in others at random up to this number.
        symmetries: How many orientations there are to draw from: 1, 2, 4 or 8.

    Returns:
        (n, 4) integers: each window's image, top, left and orientation.
    """
    require_whole("per_image", per_image)
    places = []
    for image, mask in enumerate(_checked_masks(generator, masks, size)):
        if not mask.any():
            continue
        count = per_image + generator.integers(-(per_image // 4), per_image // 4, endpoint=True)
        corners = around_defects(generator, mask, count=int(count), size=size)
        places.append(np.insert(corners, 0, image, axis=1))
    if not places:
        raise ValueError("masks must mark some defect, not be all False")
    upright = np.concatenate(places)
    drawn = _draw_orientations(generator, len(upright), orientations, symmetries).ravel()
    return np.column_stack([upright.repeat(orientations, axis=0), drawn]).astype(np.int32)


def good_windows(
    generator: np.random.Generator,
    masks: Sequence[ArrayLike],
    *,
    count: int,
    size: int,
    orientations: int = 1,
    symmetries: int = 8,
) -> np.ndarray:
    """(count, 4) random windows that miss the masks, spread evenly over the images with room.

    The arguments are those of `defective_windows`, and a good image has an empty mask. Give both
    the same `orientations` and `symmetries`, or a window's orientation gives its label away.

    Raises:
        FlawbenchError: If no image has room for a window.
    """
    require_whole("count", count)
    marks = _checked_masks(generator, masks, size)
    roomy = [image for image, mask in enumerate(marks) if _clear_corners(mask, size=size).any()]
    if not roomy:
        raise FlawbenchError(
            f"no {size}x{size} window of the training images is free of defects; add good images"
        )
    images = np.resize(generator.permutation(roomy), count)
    places = np.column_stack([images, np.zeros((count, 2), int)])
    for image in np.unique(images):
        clear = _clear_corners(marks[image], size=size)
        corners = generator.choice(np.flatnonzero(clear), (images == image).sum())
        places[images == image, 1:] = np.column_stack(np.unravel_index(corners, clear.shape))
    drawn = _draw_orientations(generator, count, orientations, symmetries)
    return np.column_stack([places, generator.permuted(drawn, axis=1)[:, 0]]).astype(np.int32)


def _require_inside(windows: np.ndarray, sizes: np.ndarray, size: int) -> None:
    require_range("the windows' images", windows[:, 0], 0, len(sizes) - 1)
    require_range("the windows' orientations", windows[:, 3], 0, max(SYMMETRIES) - 1)
    corners = windows[:, 1:3].astype(int)
    is_outside = ((corners < 0) | (corners + size > sizes[windows[:, 0]])).any(axis=1)
    if is_outside.any():
        window = windows[is_outside][0].tolist()
        raise ValueError(
            f"the window {window} of size {size} must lie inside its image, "
            f"whose height and width are {sizes[window[0]].tolist()}"
        )


def cut_windows(pool: ImagePool, windows: ArrayLike, *, size: int) -> jax.Array:
    """Cuts (n, 4) windows out of the pool, as (n, size, size, channels) float32 in [0, 1].

    The pool's images are in the order of the masks that the windows were drawn from. The bits of
    an orientation flip top to bottom (1), flip left to right (2), and then transpose (4).
    """
    require_pool(pool)
    require_whole("size", size)
    checked = checked_array("windows", windows, ("n", 4), "integers")
    if (known := concrete(checked)) is not None and (sizes := concrete(pool.sizes)) is not None:
        _require_inside(known, sizes, size)
    windows = jnp.asarray(checked, jnp.int32)
    patches = crops_at(pool, windows[:, 0], windows[:, 1:3], size=size)
    bits = [(windows[:, 3] & bit > 0).reshape(-1, 1, 1, 1) for bit in (1, 2, 4)]
    patches = jnp.where(bits[0], patches[:, ::-1], patches)
    patches = jnp.where(bits[1], patches[:, :, ::-1], patches)
    return jnp.where(bits[2], patches.swapaxes(1, 2), patches)


def _candidates(generator: np.random.Generator, mask: np.ndarray, size: int) -> np.ndarray:
    """The corners of the good windows in a sweep whose windows are each moved a little."""
    clear = _clear_corners(mask, size=size)
    corners = patch_origins(*mask.shape, size=size, stride=size // 2).reshape(-1, 2)
    corners += generator.integers(-(size // 4), size // 4, corners.shape, np.int32)
    corners = np.clip(corners, 0, np.array(clear.shape) - 1)
    return np.asarray(corners[clear[tuple(corners.T)]])


def hardest_windows(
    generator: np.random.Generator,
    masks: Sequence[ArrayLike],
    log_odds: Callable[[np.ndarray], jax.Array],
    *,
    size: int,
    symmetries: int = 8,
) -> np.ndarray:
    """Hard-negative mining: the (n, 4) good windows of a sweep over every image, hardest first.

    `log_odds` maps (m, 4) windows to their (m,) log-odds of a defect. It always gets the same m,
    so it compiles once. The other arguments are those of `good_windows`.
    """
    marks = _checked_masks(generator, masks, size)
    require_whole("size", size, 4)
    require_choice("symmetries", symmetries, SYMMETRIES)

    def scores_of(chunk: np.ndarray) -> jax.Array:
        return checked_array("the result of log_odds", log_odds(chunk), (len(chunk),), "numbers")

    places = np.concatenate(
        [np.insert(_candidates(generator, m, size), 0, i, axis=1) for i, m in enumerate(marks)]
    )
    orientations = generator.integers(symmetries, size=len(places))
    windows = np.column_stack([places, orientations]).astype(np.int32)
    if not len(windows):
        return windows
    scores = np.concatenate(in_chunks(scores_of, windows))[: len(windows)]
    return np.asarray(windows[np.argsort(-scores, kind="stable")])
