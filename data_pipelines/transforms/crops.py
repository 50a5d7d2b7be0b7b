"""Training images held on the device, and random crops drawn from them under jit."""

from collections.abc import Iterable, Sequence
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


def take_within(images: Iterable[np.ndarray], limit: int) -> list[np.ndarray]:
    """The images as 16-bit integers, until all are in or they hold `limit` values."""
    taken = []
    for image in images:
        taken.append(np.rint(image * _WHITE).astype(np.uint16))
        limit -= image.size
        if limit <= 0:
            break
    return taken


def pack_pool(images: Sequence[np.ndarray]) -> ImagePool:
    """From what `take_within` gives, in its order."""
    pixels = [image.reshape(-1, image.shape[-1]) for image in images]
    offsets = np.cumsum([0] + [len(image) for image in pixels[:-1]])
    sizes = np.array([image.shape[:2] for image in images])
    return ImagePool(*jax.device_put((np.concatenate(pixels), offsets, sizes)))


def fill_pool(
    key: jax.Array, images: Sequence[np.ndarray], *, limit: int = POOL_LIMIT_VALUES
) -> ImagePool:
    """Takes the images in random order."""
    order = jax.random.permutation(key, len(images)).tolist()
    return pack_pool(take_within((images[index] for index in order), limit))


def pixels_at(pool: ImagePool, image: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
    """(..., channels): one image's pixels at rows and columns that broadcast to (...)."""
    positions = pool.offsets[image] + rows * pool.sizes[image, 1] + columns
    return pool.pixels[positions].astype(jnp.float32) / _WHITE


def crops_at(pool: ImagePool, images: jax.Array, corners: jax.Array, *, size: int) -> jax.Array:
    """(n, size, size, channels) crops of (n,) images at (n, 2) top left corners."""

    def line(start: jax.Array) -> jax.Array:
        return jax.lax.dynamic_slice_in_dim(pool.pixels, start, size)

    rows = corners[:, :1] + jnp.arange(size)
    starts = pool.offsets[images, None] + rows * pool.sizes[images, 1:] + corners[:, 1:]
    return jax.vmap(jax.vmap(line))(starts).astype(jnp.float32) / _WHITE


def random_crops(key: jax.Array, pool: ImagePool, *, count: int, size: int) -> jax.Array:
    """Draws (count, size, size, channels) crops, each from a random place in a random image."""
    image_key, corner_key = jax.random.split(key)
    images = jax.random.randint(image_key, (count,), 0, len(pool.offsets))
    corners = jax.random.randint(corner_key, (count, 2), 0, pool.sizes[images] - size + 1)
    return crops_at(pool, images, corners, size=size)


def random_flips(key: jax.Array, crops: jax.Array) -> jax.Array:
    """Mirrors each of the NHWC crops top to bottom and left to right, each with even odds."""
    vertical, horizontal = jax.random.bernoulli(key, shape=(2, len(crops), 1, 1, 1))
    crops = jnp.where(vertical, crops[:, ::-1], crops)
    return jnp.where(horizontal, crops[:, :, ::-1], crops)
