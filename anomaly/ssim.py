"""Structural dissimilarity, which serves as both training loss and difference image."""

import dm_pix
import jax
import jax.numpy as jnp
import numpy as np

WINDOW_SIZE = 11
_SIGMA = 1.5


def _blur_matrix(side: int) -> np.ndarray:
    """SSIM's Gaussian window along one axis, mirrored at the ends, as a (side, side) matrix."""
    reach = WINDOW_SIZE // 2
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / _SIGMA) ** 2)
    mirrored = np.pad(np.eye(side), ((reach, reach), (0, 0)), mode="reflect")
    windows = np.lib.stride_tricks.sliding_window_view(mirrored, WINDOW_SIZE, axis=0)
    return np.asarray(windows @ (weights / weights.sum()), np.float32)


def _blur(planes: jax.Array) -> jax.Array:
    # On a patch, two matrix products are several times faster than XLA's CPU convolutions.
    rows, columns = map(_blur_matrix, planes.shape[-2:])
    with jax.default_matmul_precision("highest"):
        return jnp.matmul(rows, planes @ columns.T)


def dissimilarity_map(a: jax.Array, b: jax.Array) -> jax.Array:
    """1 - SSIM at every pixel of two HWC patches, averaged over channels: (H, W), in [0, 2].

    Windows are mirrored at the edges. With its own filter, `dm_pix.ssim` gives a smaller map,
    which would displace defects and leave the border all but untrained.
    """
    if a.ndim != 3 or min(a.shape[:2]) < WINDOW_SIZE:
        raise ValueError(f"SSIM needs an HWC image of at least {WINDOW_SIZE} pixels, not {a.shape}")
    # Apart from its filter, the map is elementwise, so the channels may come first.
    a, b = (jnp.moveaxis(image, -1, 0).astype(jnp.float32) for image in (a, b))
    return 1 - jnp.mean(dm_pix.ssim(a, b, filter_fn=_blur, return_map=True), axis=0)
