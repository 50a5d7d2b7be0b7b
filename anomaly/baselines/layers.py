"""The convolutions of the baselines' networks. Inputs are NHWC."""

from typing import Literal

import flax.linen as nn
import jax

from flawbench_core.nn import convolutions

Scale = Literal["half", "same", "double"]


class Convolution(nn.Module):
    """3x3 where it keeps the size, and otherwise 4x4 at stride 2."""

    features: int
    scale: Scale

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        side = 3 if self.scale == "same" else 4
        shape = (side, side, x.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape)
        bias = self.param("bias", nn.initializers.zeros, (1, 1, 1, self.features))
        if self.scale == "same":
            return convolutions.same(x, kernel) + bias
        return (convolutions.down if self.scale == "half" else convolutions.up)(x, kernel, 0) + bias


def leaky(x: jax.Array) -> jax.Array:
    return nn.leaky_relu(x, 0.2)
