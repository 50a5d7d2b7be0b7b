"""Training images held on the device, and random crops drawn from them under jit."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

# 512 MiB: 4,096 grey or 1,365 colour images of 256x256.
POOL_LIMIT_VALUES = 2**28
_WHITE = np.iinfo(np.uint16).max


class ImagePool(NamedTuple):
    """Images laid end to end, so that their sizes may differ without padding."""

    pixels: jax.Array
    """(all pixels, channels), uint16."""
    offsets: jax.Array
    """(images,): where each image starts in `pixels`."""
    sizes: jax.Array
    """(images, 2): heights and widths."""


def fill_pool(
    key: jax.Array, images: Sequence[np.ndarray], *, limit: int = POOL_LIMIT_VALUES
) -> ImagePool:
    """Takes the images in random order, until all are in or the pool holds `limit` values."""
    pixels, sizes = [], []
    for index in jax.random.permutation(key, len(images)).tolist():
        image = images[index]
        pixels.append(np.rint(image * _WHITE).astype(np.uint16).reshape(-1, image.shape[-1]))
        sizes.append(image.shape[:2])
        limit -= image.size
        if limit <= 0:
            break
    offsets = np.cumsum([0] + [len(image) for image in pixels[:-1]])
    return ImagePool(*jax.device_put((np.concatenate(pixels), offsets, np.array(sizes))))


def random_crops(key: jax.Array, pool: ImagePool, *, count: int, size: int) -> jax.Array:
    """Draws (count, size, size, channels) crops, each from a random place in a random image."""
    image_key, corner_key = jax.random.split(key)
    images = jax.random.randint(image_key, (count,), 0, len(pool.offsets))
    corners = jax.random.randint(corner_key, (count, 2), 0, pool.sizes[images] - size + 1)

    def crop(image: jax.Array, corner: jax.Array) -> jax.Array:
        rows = corner[0] + jnp.arange(size)[:, None]
        columns = corner[1] + jnp.arange(size)[None, :]
        return pool.pixels[pool.offsets[image] + rows * pool.sizes[image, 1] + columns]

    return jax.vmap(crop)(images, corners).astype(jnp.float32) / _WHITE


def random_flips(key: jax.Array, crops: jax.Array) -> jax.Array:
    """Mirrors each of the NHWC crops top to bottom and left to right, each with even odds."""
    vertical, horizontal = jax.random.bernoulli(key, shape=(2, len(crops), 1, 1, 1))
    crops = jnp.where(vertical, crops[:, ::-1], crops)
    return jnp.where(horizontal, crops[:, :, ::-1], crops)
