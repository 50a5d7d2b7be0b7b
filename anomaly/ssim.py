"""Structural dissimilarity, which serves as both training loss and difference image."""

import dm_pix
import jax
import jax.numpy as jnp

WINDOW_SIZE = 11


def dissimilarity_map(a: jax.Array, b: jax.Array) -> jax.Array:
    """1 - SSIM at every pixel of two HWC images, averaged over channels: (H, W), in [0, 2].

    The images are mirrored outwards by half a window. `dm_pix.ssim` alone gives a smaller map,
    which would displace defects and leave the border all but untrained.
    """
    if a.ndim != 3 or min(a.shape[:2]) < WINDOW_SIZE:
        raise ValueError(f"SSIM needs an HWC image of at least {WINDOW_SIZE} pixels, not {a.shape}")
    margin = ((WINDOW_SIZE // 2,) * 2,) * 2 + ((0, 0),)
    a, b = (jnp.pad(image.astype(jnp.float32), margin, mode="reflect") for image in (a, b))
    similarity = dm_pix.ssim(a, b, filter_size=WINDOW_SIZE, return_map=True)
    return 1 - jnp.mean(similarity, axis=-1)
