"""Changes of exposure, focus and noise that are no defect, so that the head learns to pass them."""

import jax
import jax.numpy as jnp

from anomaly.blur import gaussian_blur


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
