"""The repairing autoencoder and its mask head. Both are fully convolutional."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from anomaly.layers import ConvBlock, DownBlock, PointBlock, UpBlock
from anomaly.ssim import dissimilarity_map
from flawbench_core.nn import convolutions

# Each halving's offset, which puts a coarsest cell in the middle of its 8x8 pixels.
_OFFSETS = (0, 0, 1)
REDUCTION = 2 ** len(_OFFSETS)
_AUTOENCODER_WIDTHS = (16, 48, 96)
_HEAD_WIDTHS = (16, 32, 48)
# Started from even odds, the head learns only to lower its output, which then can't rise above 0.
_PRIOR_LOG_ODDS = -4.0


class _Hourglass(nn.Module):
    """Halves three times and doubles back: through a narrow latent, or else with skips."""

    widths: tuple[int, ...]
    outputs: int
    latent_channels: int | None = None

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        finer = []
        for level, (width, offset) in enumerate(zip(self.widths, _OFFSETS, strict=True)):
            x = DownBlock(width, offset)(x, train=train)
            x = ConvBlock(width)(x, train=train) if level else x
            finer.append(x)
        if self.latent_channels:
            x = PointBlock(self.widths[-1])(nn.Conv(self.latent_channels, (1, 1))(x), train=train)
        x = ConvBlock(self.widths[-1])(x, train=train)
        for level in (1, 0):
            x = UpBlock(self.widths[level], _OFFSETS[level + 1])(x, train=train)
            x = x if self.latent_channels else x + finer[level]
            x = ConvBlock(self.widths[level])(x, train=train)
        shape = (3, 3, self.widths[0], self.outputs)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.outputs,))
        return convolutions.up(x, kernel, _OFFSETS[0]) + bias


class Repaired(NamedTuple):
    images: jax.Array
    dissimilarities: jax.Array
    """(n, height, width): 1 - SSIM between each image and its repair."""
    logits: jax.Array
    """(n, height, width): the log-odds that a pixel is defective."""


class Repairer(nn.Module):
    """Repairs NHWC images, with sides that `REDUCTION` divides, and outlines what was wrong."""

    channels: int
    latent_channels: int

    @nn.compact
    def __call__(self, images: jax.Array, *, train: bool) -> Repaired:
        autoencoder = _Hourglass(_AUTOENCODER_WIDTHS, self.channels, self.latent_channels)
        repairs = nn.sigmoid(autoencoder(4 * (images - 0.5), train=train))
        # The mask's loss must not teach the autoencoder to leave marks for the head.
        given = jax.lax.stop_gradient(repairs)
        dissimilarities = jax.vmap(dissimilarity_map)(images, given)
        evidence = [4 * (images - 0.5), 8 * (images - given), 2 * dissimilarities[..., None]]
        logits = _Hourglass(_HEAD_WIDTHS, 1)(jnp.concatenate(evidence, axis=-1), train=train)
        return Repaired(repairs, dissimilarities, logits[..., 0] + _PRIOR_LOG_ODDS)
