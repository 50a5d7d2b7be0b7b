"""The input that networks with ImageNet's conventions expect."""

import jax
import numpy as np

_MEAN = np.array([[[0.485, 0.456, 0.406]]], np.float32)
_DEVIATION = np.array([[[0.229, 0.224, 0.225]]], np.float32)


def standardise(image: jax.Array) -> jax.Array:
    """From a grey or RGB image in [0, 1] to three standardised channels."""
    return (image - _MEAN) / _DEVIATION
