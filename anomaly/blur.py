"""A Gaussian blur of patches as two matrix products, several times faster than XLA's on a CPU."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import ndimage

# In standard deviations. At SSIM's 1.5 this gives its window of 11 pixels.
_REACH = 3.5


def _matrix(side: int, sigma: float) -> np.ndarray:
    identity = np.eye(side, dtype=np.float32)
    return np.asarray(ndimage.gaussian_filter1d(identity, sigma, 0, mode="mirror", truncate=_REACH))


def gaussian_blur(planes: jax.Array, sigma: float) -> jax.Array:
    """Blurs the last two axes, mirrored at the edges."""
    rows, columns = (_matrix(side, sigma) for side in planes.shape[-2:])
    with jax.default_matmul_precision("highest"):
        return jnp.matmul(rows, planes @ columns.T)
