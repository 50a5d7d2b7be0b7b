"""Resizing under jit, as OpenCV does it, at a cost that is linear in the pixels."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Taps(NamedTuple):
    """Both are (taps, new length): the old positions that make up each new one."""

    positions: np.ndarray
    weights: np.ndarray


def area_taps(old: int, new: int) -> Taps:
    """Each new pixel is the mean over the area that it covers."""
    starts = np.arange(new, dtype=np.int64) * old
    positions = starts // new + np.arange(-(-old // new) + 1)[:, None]
    overlaps = np.minimum((positions + 1) * new, starts + old) - np.maximum(positions * new, starts)
    return Taps(positions.clip(max=old - 1), (overlaps.clip(0) / old).astype(np.float32))


def linear_taps(old: int, new: int, *, step: float = 0.0) -> Taps:
    """`step` is a new pixel's size in old ones, where the new ones don't span all of them."""
    centres = ((np.arange(new) + 0.5) * (step or old / new) - 0.5).clip(0, old - 1)
    positions = np.floor(centres).astype(int) + np.arange(2)[:, None]
    weights = 1 - np.abs(centres - positions)
    return Taps(positions.clip(max=old - 1), weights.astype(np.float32))


def resample(planes: jax.Array, down: Taps, across: Taps) -> jax.Array:
    """Resamples the first two axes."""
    for axis, taps in enumerate((down, across)):
        shape = [-1 if other == axis else 1 for other in range(planes.ndim)]
        planes = sum(
            (jnp.take(planes, at, axis) * w.reshape(shape) for at, w in zip(*taps, strict=True)),
            start=jnp.zeros((1,) * planes.ndim),
        )
    return planes
