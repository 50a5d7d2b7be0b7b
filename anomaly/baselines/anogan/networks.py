"""A DCGAN (Radford et al. 2016) for patches in [0, 1], whose side is a power of two."""

import flax.linen as nn
import jax

from anomaly.baselines.layers import Convolution, leaky

SEED_SIDE = 4


def _widths(size: int, width: int) -> list[int]:
    """Of each halving, from the patch down to `SEED_SIDE`."""
    return [width * 2**level for level in range((size // SEED_SIDE).bit_length() - 1)]


def _normalise(x: jax.Array, *, train: bool) -> jax.Array:
    return nn.BatchNorm(use_running_average=not train, momentum=0.9)(x)


class Generator(nn.Module):
    """Maps (n, latent size) vectors to NHWC patches."""

    size: int
    channels: int
    width: int

    @nn.compact
    def __call__(self, latents: jax.Array, *, train: bool) -> jax.Array:
        *finer, coarsest = _widths(self.size, self.width)
        # Normalised before it becomes a map, so that each position must vary with the vector.
        x = _normalise(nn.Dense(SEED_SIDE**2 * coarsest)(latents), train=train)
        x = nn.relu(x).reshape(-1, SEED_SIDE, SEED_SIDE, coarsest)
        for features in reversed(finer):
            x = nn.relu(_normalise(Convolution(features, "double")(x), train=train))
        x = Convolution(self.channels, "double")(x)
        return (nn.tanh(x) + 1) / 2


class Discriminator(nn.Module):
    """Maps NHWC patches to the log-odds that they are real, and to the features behind those."""

    width: int

    @nn.compact
    def __call__(self, patches: jax.Array, *, train: bool) -> tuple[jax.Array, jax.Array]:
        first, *coarser = _widths(patches.shape[1], self.width)
        x = leaky(Convolution(first, "half")(2 * patches - 1))
        for features in coarser:
            x = leaky(_normalise(Convolution(features, "half")(x), train=train))
        x = x.reshape(len(x), -1)
        return nn.Dense(1)(x)[:, 0], x
