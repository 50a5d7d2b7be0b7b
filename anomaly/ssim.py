"""Structural dissimilarity, which serves as both training loss and difference image."""

import functools

import dm_pix
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from anomaly.blur import gaussian_blur
from data_pipelines.transforms.checks import (
    checked_image,
)

WINDOW_SIZE = 11
_window = functools.partial(gaussian_blur, sigma=1.5)


def dissimilarity_map(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """1 - SSIM (Wang et al. 2004) at every pixel, averaged over the channels.

    The window is a Gaussian of 11 pixels with a deviation of 1.5, mirrored at the edges. With its
    own filter, `dm_pix.ssim` gives a smaller map, which would displace defects and leave the
    border all but untrained.

    Args:
        a: (height, width, channels) floats in [0, 1], with no side shorter than the window.
        b: Another image of the same shape.

    Returns:
        (height, width) float32 in [0, 2], and 0 where the images agree.
    """
    images = checked_image("a", a), checked_image("b", b)
    shape, other = (image.shape for image in images)
    if shape != other:
        raise ValueError(f"a and b must have the same shape, not {shape} and {other}")
    if min(shape[:2]) < WINDOW_SIZE:
        raise ValueError(f"SSIM needs a height and width of at least {WINDOW_SIZE}, not {shape}")
    # Apart from its filter, the map is elementwise, so the channels may come first.
    a, b = (jnp.moveaxis(image, -1, 0).astype(jnp.float32) for image in images)
    return 1 - jnp.mean(dm_pix.ssim(a, b, filter_fn=_window, return_map=True), axis=0)
