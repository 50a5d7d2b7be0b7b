"""Synthetic defects on good crops, and changes of exposure, focus and noise that are no defect.

Outlines run from specks through threads to blots, and each is filled in one of several ways.
Nothing here is modelled on a data set. Sizes are in pixels at the working resolution.
"""

import math

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jax.typing import ArrayLike

from anomaly.blur import gaussian_blur
from data_pipelines.transforms.checks import (
    checked_image,
)

_DEFECTS_PER_CROP = 2
_PROBABILITY_OF_EACH = 0.7
_HALF_LENGTHS = (4.0, 32.0)
_SMALLEST_HALF_WIDTH = 1.5
# The mask leaves out what nobody could see, and the faint fringe of a strong defect.
_LEAST_CHANGE, _FRACTION_OF_PEAK = 0.035, 0.25


def _log_uniform(key: jax.Array, low: float, high: float | jax.Array) -> jax.Array:
    return low * (high / low) ** jax.random.uniform(key)


def _noise(key: jax.Array, size: int, *, planes: int, grain: int) -> jax.Array:
    """(size, size, planes) of smooth noise, with features about `grain` pixels across."""
    coarse = jax.random.normal(key, (planes, *(size // grain + 2,) * 2))
    return jnp.moveaxis(jax.image.resize(coarse, (planes, size, size), "linear"), 0, -1)


def _positions(size: int) -> jax.Array:
    """(size, size, 2): each pixel's row and column."""
    return jnp.moveaxis(jnp.indices((size, size), float), 0, -1)


def _rotated(vectors: jax.Array, key: jax.Array) -> jax.Array:
    angle = jax.random.uniform(key, maxval=2 * math.pi)
    rows, columns = vectors[..., 0], vectors[..., 1]
    cosine, sine = jnp.cos(angle), jnp.sin(angle)
    return jnp.stack([cosine * rows - sine * columns, sine * rows + cosine * columns], axis=-1)


def _depth(key: jax.Array, size: int) -> jax.Array:
    """How far each pixel lies inside a bent ellipse with a ragged edge; negative outside."""
    keys = jax.random.split(key, 6)
    half_length = _log_uniform(keys[0], *_HALF_LENGTHS)
    # Mostly thin: a blot's many pixels would otherwise outweigh all the outlines in the loss.
    slimness = jax.random.uniform(keys[1]) ** 2
    half_width = _SMALLEST_HALF_WIDTH * (half_length / _SMALLEST_HALF_WIDTH) ** slimness
    offsets = _positions(size) - jax.random.uniform(keys[2], (2,), maxval=size)
    offsets += jnp.minimum(half_width / 2, 3) * _noise(keys[3], size, planes=2, grain=8)
    along, across = jnp.moveaxis(_rotated(offsets, keys[4]), -1, 0)
    across -= jax.random.uniform(keys[5], maxval=0.6) * along**2 / half_length
    return half_width * (1 - jnp.hypot(along / half_length, across / half_width))


def _sample(crop: jax.Array, positions: jax.Array) -> jax.Array:
    def plane(values: jax.Array) -> jax.Array:
        return map_coordinates(values, [positions[..., 0], positions[..., 1]], 1, mode="mirror")

    return jax.vmap(plane, -1, -1)(crop)


def _filling(key: jax.Array, crop: jax.Array, other: jax.Array) -> jax.Array:
    """What a defect shows in place of the crop."""
    size, _, channels = crop.shape
    keys = jax.random.split(key, 12)
    kind = jax.random.randint(keys[0], (), 0, 6)

    centred = _positions(size) - size / 2
    elsewhere = _rotated(centred, keys[1]) * _log_uniform(keys[2], 0.5, 2.0) + size / 2
    pushed = _positions(size) + _rotated(jnp.array([_log_uniform(keys[3], 1.5, 6.0), 0]), keys[4])
    moved = _sample(jnp.where(kind == 0, other, crop), jnp.where(kind == 0, elsewhere, pushed))

    # Half of the colours are among the crop's own, as with a hole or a lump of the same stuff.
    own = crop[*jax.random.randint(keys[5], (2,), 0, size)]
    is_own = jax.random.bernoulli(keys[6])
    colour = jnp.where(is_own, own, jax.random.uniform(keys[7], (channels,)))
    grain = _noise(keys[8], size, planes=1, grain=2) + _noise(keys[9], size, planes=1, grain=6)
    grain *= _log_uniform(keys[10], 0.005, 0.2)

    stained = crop * _log_uniform(keys[11], 0.4, 1.8) + grain / 2
    blurred = jnp.moveaxis(gaussian_blur(jnp.moveaxis(crop, -1, 0), 3.0), 0, -1)
    filling = jnp.select([kind < 2, kind < 4, kind < 5], [moved, colour + grain, stained], blurred)
    return jnp.clip(filling, 0, 1)


def _draw_one(key: jax.Array, crop: jax.Array, other: jax.Array) -> jax.Array:
    keys = jax.random.split(key, 5)
    depth = _depth(keys[0], len(crop))
    # The defect fades in from its outline, over a pixel or a few.
    opacity = jnp.clip(depth / _log_uniform(keys[1], 0.7, 3.0), 0, 1)
    opacity *= jnp.minimum(jax.random.uniform(keys[2], minval=0.5, maxval=1.3), 1)
    change = opacity[..., None] * (_filling(keys[3], crop, other) - crop)
    change *= jax.random.bernoulli(keys[4], _PROBABILITY_OF_EACH)
    return crop + change


def _visible(change: jax.Array) -> jax.Array:
    """Where a person would draw one defect's outline, given how it changed the crop."""
    strength = gaussian_blur(jnp.abs(change).max(axis=-1), 1.5)
    return strength > jnp.maximum(_LEAST_CHANGE, _FRACTION_OF_PEAK * strength.max())


def draw_defects(key: jax.Array, crops: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """Draws up to two synthetic defects on each crop. Some crops stay as they are.

    Args:
        key: A random key.
        crops: (n, size, size, channels) floats in [0, 1]. A defect is 8 to 64 pixels long, and
            may show a piece of another crop.

    Returns:
        The crops with their defects, and (n, size, size) boolean masks.
    """
    good = jnp.asarray(checked_image("crops", crops, batch=True))
    if good.shape[1] != good.shape[2]:
        raise ValueError(f"crops must have the shape (n, size, size, channels), not {good.shape}")
    good = good.astype(float)

    def draw_another(defective: jax.Array, keys: jax.Array) -> tuple[jax.Array, jax.Array]:
        drawn = jax.vmap(_draw_one)(keys, defective, jnp.roll(good, 1, axis=0))
        return drawn, jax.vmap(_visible)(drawn - defective)

    keys = jax.random.split(key, (_DEFECTS_PER_CROP, len(good)))
    defective, masks = jax.lax.scan(draw_another, good, keys)
    return defective, masks.any(axis=0)


def vary_camera(key: jax.Array, crops: jax.Array) -> jax.Array:
    """Gives each of the NHWC crops another focus, contrast, brightness and noise."""
    keys = jax.random.split(key, 5)

    def between(key: jax.Array, low: float, high: float) -> jax.Array:
        return jax.random.uniform(key, (len(crops), 1, 1, 1), minval=low, maxval=high)

    blurred = jnp.moveaxis(gaussian_blur(jnp.moveaxis(crops, -1, 1), 1.0), 1, -1)
    crops += between(keys[0], -0.4, 0.6) * (blurred - crops)
    mean = crops.mean(axis=(1, 2), keepdims=True)
    crops = between(keys[1], 0.85, 1.15) * mean + between(keys[2], 0.8, 1.25) * (crops - mean)
    crops += between(keys[3], 0, 0.008) * jax.random.normal(keys[4], crops.shape)
    return jnp.clip(crops, 0, 1)
