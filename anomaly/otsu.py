"""Otsu's method with several thresholds, as a dynamic programme."""

import jax
import jax.numpy as jnp

LEVELS = 256


def multi_otsu(histogram: jax.Array, *, count: int) -> jax.Array:
    """The `count` ascending levels that split a histogram with most variance between classes.

    Every split is considered, in O(count x levels²). A threshold is the highest occupied level
    of the class below it, so compare with `>`.

    With too few occupied levels to fill the classes, the thresholds are those levels, the highest
    repeated. The last threshold of a flat patch is therefore its own level.
    """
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


def otsu_thresholds(image: jax.Array, *, count: int) -> jax.Array:
    """`multi_otsu` of an image with values from 0 to 255, rounded to whole levels."""
    histogram = jnp.bincount(jnp.round(image).astype(int).ravel(), length=LEVELS)
    return multi_otsu(histogram, count=count)
