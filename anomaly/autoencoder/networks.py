"""The Simple and Inception autoencoders. Both are fully convolutional and halve three times."""

from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from anomaly.layers import ConvBlock, DownBlock, PointBlock, UpBlock, side_by_side
from data_pipelines.transforms.checks import (
    checked_batch,
    require_choice,
)
from flawbench_core.nn.pooling import max_pool

Architecture = Literal["simple", "inception"]

_STEM_WIDTH = 16
# Each halving's width and offset. These offsets put a latent vector in the middle of its 8x8
# pixels, so that all four edges of a patch are reconstructed alike.
_LEVELS = ((32, 0), (64, 0), (128, 1))
REDUCTION = 2 ** len(_LEVELS)
# Side branches start small, and BatchNorm's scale can raise them. At full strength their layers
# amplify a change of brightness until the darkest good images fail to reconstruct.
_SIDE_GAIN = 0.1


class InceptionFeatures(nn.Module):
    """Inception-v4's block A: four branches of growing reach, concatenated."""

    features: int

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        def block(x: jax.Array) -> jax.Array:
            return ConvBlock(self.features // 4)(x, train=train)

        firsts = [PointBlock(self.features // 4, averaged=not number) for number in range(4)]
        averaged, point, near, far = side_by_side(firsts, x, train=train)
        branches = [averaged, point, block(near), block(block(far))]
        # Without the barrier, XLA repeats this slow copy for each layer that reads it.
        return jax.lax.optimization_barrier(jnp.concatenate(branches, axis=-1))


class InceptionDown(nn.Module):
    """Three ways to halve the size, summed: pooling, one convolution, a stack of them."""

    features: int
    offset: int

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        narrow = PointBlock(self.features // 4)(x, train=train)
        narrow = DownBlock(self.features // 4, self.offset)(narrow, train=train)
        pooled = PointBlock(self.features)(max_pool(x), train=train)
        deep = ConvBlock(self.features)(narrow, train=train)
        return DownBlock(self.features, self.offset)(x, train=train) + _SIDE_GAIN * (pooled + deep)


class InceptionUp(nn.Module):
    """The mirror of `InceptionDown`, with repetition in place of pooling."""

    features: int
    offset: int

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        coarse = PointBlock(self.features)(x, train=train)
        narrow = ConvBlock(self.features // 2)(x, train=train)
        narrow = UpBlock(self.features // 2, self.offset)(narrow, train=train)
        repeated = coarse.repeat(2, axis=1).repeat(2, axis=2)
        deep = PointBlock(self.features)(narrow, train=train)
        return UpBlock(self.features, self.offset)(x, train=train) + _SIDE_GAIN * (repeated + deep)


_FEATURES = {"simple": ConvBlock, "inception": InceptionFeatures}
_DOWN = {"simple": DownBlock, "inception": InceptionDown}
_UP = {"simple": UpBlock, "inception": InceptionUp}


class Encoder(nn.Module):
    """From NHWC images to latent maps of an eighth of their size."""

    architecture: Architecture
    latent_channels: int

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        x = PointBlock(_STEM_WIDTH)(x, train=train)
        for width, offset in _LEVELS:
            x = _DOWN[self.architecture](width, offset)(x, train=train)
            x = _FEATURES[self.architecture](width)(x, train=train)
        return nn.Conv(self.latent_channels, (1, 1))(x)


class Decoder(nn.Module):
    """From latent maps to NHWC images in [0, 1]."""

    architecture: Architecture
    channels: int

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        x = PointBlock(_LEVELS[-1][0])(x, train=train)
        for width, offset in reversed(_LEVELS):
            x = _FEATURES[self.architecture](width)(x, train=train)
            x = _UP[self.architecture](width // 2, offset)(x, train=train)
        return nn.sigmoid(nn.Conv(self.channels, (1, 1))(x))


class Autoencoder(nn.Module):
    """The Simple or the Inception autoencoder. Both are fully convolutional.

    It maps (n, height, width, channels) images in [0, 1], whose sides are multiples of 8, to
    their reconstructions in [0, 1] and to (n, height / 8, width / 8, latent_channels) latents.
    With `train=True` it updates the collection "batch_stats", which must then be mutable.
    """

    architecture: Architecture = "simple"
    channels: int = 1
    latent_channels: int = 10

    def setup(self) -> None:
        require_choice("architecture", self.architecture, _FEATURES)
        self.encoder = Encoder(self.architecture, self.latent_channels)
        self.decoder = Decoder(self.architecture, self.channels)

    def __call__(self, images: ArrayLike, *, train: bool) -> tuple[jax.Array, jax.Array]:
        images = checked_batch("images", images, multiple=REDUCTION, channels=self.channels)
        latents = self.encoder(images, train=train)
        return self.decoder(latents, train=train), latents
