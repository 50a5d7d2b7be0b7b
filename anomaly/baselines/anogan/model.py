"""AnoGAN's settings and its DCGAN (Radford et al. 2016), for patches whose side is a power of 2."""

import dataclasses

import flax.linen as nn
import jax

from anomaly.baselines.config import BaselineConfig
from anomaly.layers import Convolution, leaky
from flawbench_core.errors import FlawbenchError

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


# The first power of two that holds SSIM's window.
_SMALLEST_PATCH = 16


@dataclasses.dataclass(frozen=True, kw_only=True)
class AnoganConfig(BaselineConfig):
    """The published steps are 50 epochs.

    Attributes:
        width: The channels of each network's finest layer. They double with each halving.
        search_steps: How many steps of Adam, at `search_rate`, look for a patch's latent vector.
    """

    working_size: int = 512
    patch_size: int = 128
    stride: int = 128
    latent_size: int = 64
    width: int = 64
    batch_size: int = 64
    steps: int = 7812
    learning_rate: float = 2e-4
    search_steps: int = 300
    search_rate: float = 0.02

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.patch_size < _SMALLEST_PATCH or self.patch_size.bit_count() > 1:
            raise FlawbenchError(
                f"patch_size must be a power of two from {_SMALLEST_PATCH}, not {self.patch_size}"
            )

    def generator(self, channels: int) -> Generator:
        return Generator(self.patch_size, channels, self.width)

    @property
    def discriminator(self) -> Discriminator:
        return Discriminator(self.width)
