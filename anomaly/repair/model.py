"""The settings of `repair`, and its fully convolutional autoencoder and mask head."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from anomaly.layers import ConvBlock, DownBlock, PointBlock, UpBlock, require_tiling
from anomaly.ssim import dissimilarity_map
from data_pipelines.transforms.checks import (
    checked_batch,
)
from flawbench_core import config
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
    """What a `Repairer` gives."""

    images: jax.Array
    dissimilarities: jax.Array
    """(n, height, width): 1 - SSIM between each image and its repair."""
    logits: jax.Array
    """(n, height, width): the log-odds that a pixel is defective."""


class Repairer(nn.Module):
    """An autoencoder that removes defects, and a head that segments them. See `draw_defects`.

    It takes (n, height, width, channels) images in [0, 1], whose sides are multiples of 8 from 16.
    It gives a named tuple: the repaired `images`, and (n, height, width) `dissimilarities`
    (1 - SSIM) and `logits` (of a defect). With `train=True` it updates the collection
    "batch_stats", which must then be mutable.
    """

    channels: int = 1
    latent_channels: int = 8

    @nn.compact
    def __call__(self, images: ArrayLike, *, train: bool) -> Repaired:
        # The least side is the first that holds SSIM's window.
        images = checked_batch(
            "images", images, multiple=REDUCTION, least=2 * REDUCTION, channels=self.channels
        )
        autoencoder = _Hourglass(_AUTOENCODER_WIDTHS, self.channels, self.latent_channels)
        repairs = nn.sigmoid(autoencoder(4 * (images - 0.5), train=train))
        # The mask's loss must not teach the autoencoder to leave marks for the head.
        given = jax.lax.stop_gradient(repairs)
        dissimilarities = jax.vmap(dissimilarity_map)(images, given)
        evidence = [4 * (images - 0.5), 8 * (images - given), 2 * dissimilarities[..., None]]
        logits = _Hourglass(_HEAD_WIDTHS, 1)(jnp.concatenate(evidence, axis=-1), train=train)
        return Repaired(repairs, dissimilarities, logits[..., 0] + _PRIOR_LOG_ODDS)


@dataclasses.dataclass(frozen=True)
class RepairConfig:
    """The defaults are the `standard` budget. The settings mean the same as `AutoencoderConfig`'s.

    Attributes:
        smoothing: The standard deviation, in pixels, of a blur on the probability of a defect.
    """

    latent_channels: int = 8
    working_size: int = 320
    patch_size: int = 128
    stride: int = 96
    smoothing: float = 2.5
    crop_size: int = 64
    batch_size: int = 8
    steps: int = 6000
    learning_rate: float = 4e-3

    def __post_init__(self) -> None:
        config.require_positive(self, may_be_zero=("smoothing",))
        require_tiling(self, multiple=REDUCTION)
        config.require_at_most(self, "smoothing", "patch_size")

    def network(self, channels: int) -> Repairer:
        return Repairer(channels, self.latent_channels)
