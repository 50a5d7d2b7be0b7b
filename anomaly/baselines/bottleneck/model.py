"""The bottleneck autoencoder: its network, its settings, and how it measures an error."""

import dataclasses
import math
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from anomaly.baselines.config import BaselineConfig
from anomaly.layers import Convolution, Scale, leaky
from anomaly.ssim import dissimilarity_map
from data_pipelines.transforms.checks import (
    checked_batch,
)
from flawbench_core.errors import FlawbenchError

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
    """The autoencoder of Bergmann et al. (2019), with one latent vector for a whole patch.

    It reconstructs (n, height, width, channels) patches in [0, 1]. Their sides are multiples of
    16, and the same as at `init`. The last layer is linear, so the output may leave [0, 1].
    The layers see the patches standardised by the collection "exposure", which is not trained.
    `train` has no effect.
    """

    latent_size: int = 100

    @nn.compact
    def __call__(self, patches: ArrayLike, *, train: bool = False) -> jax.Array:
        patches = checked_batch("patches", patches, multiple=REDUCTION)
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


Distance = Literal["ssim", "l2"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class BottleneckConfig(BaselineConfig):
    """The published steps are 200 epochs.

    Attributes:
        distance: Both the training loss and the anomaly map. SSIM sees the image in grey.
        schedule: With `one_cycle`, `learning_rate` is the peak, as for our other networks.
    """

    distance: Distance = dataclasses.field(metadata={"fixed": True})
    working_size: int = 256
    patch_size: int = 128
    stride: int = 30
    latent_size: int = 100
    batch_size: int = 128
    steps: int = 15_625
    learning_rate: float = 2e-4
    schedule: Literal["constant", "one_cycle"] = "constant"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.patch_size % REDUCTION:
            raise FlawbenchError(
                f"patch_size must be a multiple of {REDUCTION}, not {self.patch_size}"
            )

    @property
    def network(self) -> BottleneckAutoencoder:
        return BottleneckAutoencoder(self.latent_size)


# ITU-R BT.601, as in OpenCV.
_LUMA = np.array([[[[0.299, 0.587, 0.114]]]], np.float32)


def as_seen(patches: jax.Array, distance: Distance) -> jax.Array:
    """The NHWC patches that the network gets: in grey for SSIM, and as they are for L2."""
    if distance == "l2" or patches.shape[-1] == 1:
        return patches
    return jnp.sum(patches * _LUMA, axis=-1, keepdims=True)


def errors(patches: jax.Array, reconstructions: jax.Array, distance: Distance) -> jax.Array:
    """(n, size, size): 1 - SSIM, or the squared difference, averaged over the channels."""
    if distance == "l2":
        return jnp.mean((patches - reconstructions) ** 2, axis=-1)
    return jax.vmap(dissimilarity_map)(patches, reconstructions)
