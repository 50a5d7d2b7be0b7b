"""Structural dissimilarity, which serves as both training loss and difference image."""

import functools

import dm_pix
import jax
import jax.numpy as jnp

from anomaly.blur import gaussian_blur

WINDOW_SIZE = 11
_window = functools.partial(gaussian_blur, sigma=1.5)


def dissimilarity_map(a: jax.Array, b: jax.Array) -> jax.Array:
    """1 - SSIM at every pixel of two HWC patches, averaged over channels: (H, W), in [0, 2].

    Windows are mirrored at the edges. With its own filter, `dm_pix.ssim` gives a smaller map,
    which would displace defects and leave the border all but untrained.
    """
    if a.ndim != 3 or min(a.shape[:2]) < WINDOW_SIZE:
        raise ValueError(f"SSIM needs an HWC image of at least {WINDOW_SIZE} pixels, not {a.shape}")
    # Apart from its filter, the map is elementwise, so the channels may come first.
    a, b = (jnp.moveaxis(image, -1, 0).astype(jnp.float32) for image in (a, b))
    return 1 - jnp.mean(dm_pix.ssim(a, b, filter_fn=_window, return_map=True), axis=0)
