"""What each of the two autoencoders sees of a patch, and how it measures an error."""

import jax
import jax.numpy as jnp
import numpy as np

from anomaly.baselines.bottleneck.config import Distance
from anomaly.ssim import dissimilarity_map

# ITU-R BT.601, as in OpenCV.
_LUMA = np.array([[[[0.299, 0.587, 0.114]]]], np.float32)


def as_seen(patches: jax.Array, distance: Distance) -> jax.Array:
    if distance == "l2" or patches.shape[-1] == 1:
        return patches
    return jnp.sum(patches * _LUMA, axis=-1, keepdims=True)


def errors(patches: jax.Array, drawn: jax.Array, distance: Distance) -> jax.Array:
    """(n, size, size): 1 - SSIM, or the squared difference, averaged over the channels."""
    if distance == "l2":
        return jnp.mean((patches - drawn) ** 2, axis=-1)
    return jax.vmap(dissimilarity_map)(patches, drawn)
