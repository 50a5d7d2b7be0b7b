"""Otsu's method with several thresholds, as a dynamic programme."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from data_pipelines.transforms.checks import (
    checked_array,
    require_range,
    require_whole,
)

LEVELS = 256


def _best_split(histogram: jax.Array, count: int) -> jax.Array:
    levels = jnp.arange(len(histogram))
    # Measuring from the mean keeps the gains small, and so float32's rounding of them.
    centre = jnp.round(jnp.sum(histogram * levels.astype(float)) / histogram.sum()).astype(int)
    pixels = jnp.cumulative_sum(histogram, include_initial=True)
    moments = jnp.cumulative_sum(histogram * (levels - centre), include_initial=True)

    # gain[i, j] is what a class of the levels i to j - 1 adds to the variance between classes.
    size = pixels[None, :] - pixels[:, None]
    moment = (moments[None, :] - moments[:, None]).astype(float)
    gain = jnp.where(size > 0, moment**2 / jnp.maximum(size, 1), -jnp.inf)

    # best[k][j] is the most that k + 1 classes of the levels below j can gain.
    best = [gain[0]]
    for _ in range(count - 1):
        best.append(jnp.max(best[-1][:, None] + gain, axis=0))

    ends = [jnp.asarray(len(histogram))]
    for earlier in reversed(best):
        ends.append(jnp.argmax(earlier + gain[:, ends[-1]]))
    optimal = jnp.stack(ends[:0:-1]) - 1

    occupied = jnp.cumsum(histogram > 0)
    ranks = jnp.minimum(jnp.arange(1, count + 1), occupied[-1])
    return jnp.where(occupied[-1] > count, optimal, jnp.searchsorted(occupied, ranks))


def level_thresholds(levels: jax.Array, *, count: int) -> jax.Array:
    """The paper's form, without checks: of a patch's values from 0 to 255, rounded to levels."""
    return _best_split(_histogram(levels), count)


def _histogram(levels: jax.Array) -> jax.Array:
    return jnp.bincount(jnp.round(levels).astype(int).ravel(), length=LEVELS)


@functools.partial(jax.jit, static_argnames="count")
def _split_any_total(histogram: jax.Array, count: int) -> jax.Array:
    # A class's moment is at most total x levels / 4, and must fit in 32 bits.
    excess = histogram.sum(dtype=float) * len(histogram) / 2.0**32
    divisor = jnp.maximum(jnp.ceil(excess), 1).astype(int)
    return _best_split(-(-histogram.astype(int) // divisor), count)


def multi_otsu(histogram: ArrayLike, *, count: int) -> jax.Array:
    """The thresholds that split a histogram with most variance between its classes (Otsu 1979).

    Every split is considered, in O(count x levels²) time and O(levels²) memory.

    Args:
        histogram: (levels,) integer counts.
        count: How many thresholds, which is one less than the number of classes.

    Returns:
        (count,) ascending indices. Each is the highest occupied level of the class below it, so
        compare with `>`. With too few occupied levels to fill the classes, the thresholds are
        those levels, the highest repeated.
    """
    counts = checked_array("histogram", histogram, ("levels",), "integers")
    require_range("histogram", counts, 0, np.iinfo(np.int32).max)
    require_whole("count", count, 1, len(counts) - 1)
    return _split_any_total(counts, count)


@functools.partial(jax.jit, static_argnames="count")
def _split_own_range(image: jax.Array, count: int) -> jax.Array:
    is_float, lowest = jnp.issubdtype(image.dtype, jnp.floating), image.min()
    offsets = image.astype(float) - lowest.astype(float)
    # Integers that span no more than the bins keep a bin each, evenly spaced.
    span = offsets.max() if is_float else jnp.maximum(offsets.max(), LEVELS - 1)
    levels = jnp.round(offsets / jnp.where(span > 0, span, 1) * (LEVELS - 1))
    splits = _split_any_total(_histogram(levels), count)
    thresholds = jax.lax.map(lambda split: jnp.where(levels <= split, image, lowest).max(), splits)
    return jnp.where(jnp.isfinite(image).all(), thresholds, jnp.nan) if is_float else thresholds


def otsu_thresholds(image: ArrayLike, *, count: int) -> jax.Array:
    """`multi_otsu` of an image's values, in 256 bins from its lowest value to its highest.

    The thresholds follow the image's own scale, so no range is wrong. An 8-bit image is split
    exactly. The gradient is zero.

    Args:
        image: (height, width) or (height, width, 1), of any range and dtype.
        count: How many thresholds, which is one less than the number of classes.

    Returns:
        (count,) ascending values in the image's dtype. Each is the highest value of the class
        below it, so `image > thresholds[-1]` is the top class. That is empty for a flat image.
        All are NaN if any pixel is not finite.
    """
    axes = ("height", "width", 1) if np.ndim(image) > 2 else ("height", "width")
    values = checked_array("image", image, axes, "numbers")
    require_whole("count", count, 1, LEVELS - 1)
    return _split_own_range(jax.lax.stop_gradient(values), count)
