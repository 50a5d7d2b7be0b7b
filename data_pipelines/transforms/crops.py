"""Training images held on the device, and random crops drawn from them under jit."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from data_pipelines.transforms.checks import (
    checked_image,
    concrete,
    require_whole,
)

# 512 MiB: 4,096 grey or 1,365 colour images of 256x256.
POOL_LIMIT_VALUES = 2**28
_WHITE = np.iinfo(np.uint16).max


class ImagePool(NamedTuple):
    """Images on the device, laid end to end so that their sizes may differ. See `make_pool`."""

    pixels: jax.Array
    """(all pixels, channels), uint16."""
    offsets: jax.Array
    """(images,): where each image starts in `pixels`."""
    sizes: jax.Array
    """(images, 2): heights and widths."""


def take_within(images: Iterable[np.ndarray], limit: float) -> list[np.ndarray]:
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


def make_pool(images: Iterable[ArrayLike]) -> ImagePool:
    """Puts images on the device, in their order, for `random_crops` and `cut_windows`.

    They are (height, width, channels) floats in [0, 1], of any sizes and with the same channels.
    They are stored with 16 bits. This runs on the host, so it can't be traced.
    """
    if getattr(images, "ndim", 4) != 4:
        raise ValueError("images must be a list or an NHWC batch; for one image, pass [image]")
    checked = [np.asarray(checked_image(f"images[{n}]", x)) for n, x in enumerate(images)]
    require_whole("the number of images", len(checked))
    if len(channels := sorted({image.shape[-1] for image in checked})) > 1:
        raise ValueError(f"images must all have one number of channels, not {channels}")
    if any(np.isnan(image).any() for image in checked):
        raise ValueError("images must lie in [0, 1], not hold NaN")
    floats = (image.astype(np.float32).clip(0, 1) for image in checked)
    return pack_pool(take_within(floats, math.inf))


def require_pool(pool: object) -> None:
    """Images in place of a pool would fail with a message about an attribute."""
    if not isinstance(pool, ImagePool):
        raise ValueError(f"pool must be an ImagePool from make_pool, not {type(pool).__name__}")


def fill_pool(
    key: jax.Array, images: Sequence[np.ndarray], *, limit: int = POOL_LIMIT_VALUES
) -> ImagePool:
    """A pool of the images in random order, until it holds `limit` values."""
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
    """Draws crops, each from a random place in a random image of the pool.

    They are (count, size, size, channels) float32 in [0, 1]. No image may have a side shorter
    than `size`, which can't be checked where the pool is traced.
    """
    require_pool(pool)
    require_whole("count", count)
    sizes = concrete(pool.sizes)
    require_whole("size", size, 1, math.inf if sizes is None else sizes.min())
    image_key, corner_key = jax.random.split(key)
    images = jax.random.randint(image_key, (count,), 0, len(pool.offsets))
    corners = jax.random.randint(corner_key, (count, 2), 0, pool.sizes[images] - size + 1)
    return crops_at(pool, images, corners, size=size)


def random_flips(key: jax.Array, crops: ArrayLike) -> jax.Array:
    """Mirrors each crop top to bottom and left to right, each with probability 0.5.

    The crops are (n, height, width, channels), of any range and dtype.
    """
    batch = checked_image("crops", crops, batch=True, any_range=True)
    vertical, horizontal = jax.random.bernoulli(key, shape=(2, len(batch), 1, 1, 1))
    batch = jnp.where(vertical, batch[:, ::-1], batch)
    return jnp.where(horizontal, batch[:, :, ::-1], batch)
