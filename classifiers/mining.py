"""Hard-negative mining: the good windows that a model most takes for defects."""

from collections.abc import Callable, Sequence

import jax
import numpy as np

from classifiers.random_windows import clear_corners
from data_pipelines.patches import in_chunks, patch_origins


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
