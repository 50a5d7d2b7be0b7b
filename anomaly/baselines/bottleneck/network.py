"""The network: four halvings, a fully connected bottleneck, and their mirror."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from anomaly.baselines.layers import Convolution, Scale, leaky

_LAYERS: tuple[tuple[int, Scale], ...] = (
    (32, "half"),
    (32, "half"),
    (32, "same"),
    (64, "half"),
    (64, "same"),
    (128, "half"),
    (64, "same"),
    (32, "same"),
)
REDUCTION = 16


class BottleneckAutoencoder(nn.Module):
    """Reconstructs NHWC patches of one size, which `REDUCTION` divides.

    Its layers see them standardised by the variables in "exposure", which are not trained.
    """

    latent_size: int

    @nn.compact
    def __call__(self, patches: jax.Array, *, train: bool = False) -> jax.Array:
        mean = self.variable("exposure", "mean", jnp.zeros, ()).value
        deviation = self.variable("exposure", "scale", jnp.ones, ()).value
        x, widths = (patches - mean) / deviation, []
        for features, scale in _LAYERS:
            widths.append(x.shape[-1])
            x = leaky(Convolution(features, scale)(x))
        # The published 8x8 convolution of an 8x8 map, without padding, is this dense layer.
        latents = nn.Dense(self.latent_size)(x.reshape(len(x), -1))
        x = nn.Dense(math.prod(x.shape[1:]))(latents).reshape(x.shape)
        for features, (_, scale) in zip(widths[::-1], _LAYERS[::-1], strict=True):
            x = Convolution(features, "double" if scale == "half" else scale)(leaky(x))
        return mean + deviation * x
