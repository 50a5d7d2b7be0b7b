"""The networks' layers, their initial values and the patch sizes that suit them.

Inputs are NHWC. A block that halves or doubles the size has an `offset`, 0 or 1: the pixel of each
pair on which the coarse grid sits.
"""

import math
from collections.abc import Sequence
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from anomaly.ssim import WINDOW_SIZE
from flawbench_core.config import require_at_most
from flawbench_core.errors import FlawbenchError
from flawbench_core.nn import convolutions
from flawbench_core.nn.pooling import mean_3x3
from flawbench_core.optimiser import Variables

Scale = Literal["half", "same", "double"]

# A batch's weight in the stored statistics. Flax's 0.01 would adapt too slowly for a short run.
_BATCH_WEIGHT = 0.1
_EPSILON = 1e-5


def _kernel(module: nn.Module, x: jax.Array, features: int) -> jax.Array:
    return module.param("kernel", nn.initializers.lecun_normal(), (3, 3, x.shape[-1], features))


class BatchNorm(nn.Module):
    """`nn.BatchNorm`, folded into one product and one sum, whose gradient needs fewer passes."""

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        channels = x.shape[-1:]
        stored_mean = self.variable("batch_stats", "mean", jnp.zeros, channels)
        stored_variance = self.variable("batch_stats", "var", jnp.ones, channels)
        mean, variance = stored_mean.value, stored_variance.value
        if train:
            mean = x.mean(axis=(0, 1, 2))
            variance = jnp.maximum((x * x).mean(axis=(0, 1, 2)) - mean**2, 0)
            stored_mean.value += _BATCH_WEIGHT * (mean - stored_mean.value)
            stored_variance.value += _BATCH_WEIGHT * (variance - stored_variance.value)
        gain = self.param("scale", nn.initializers.ones, channels) / jnp.sqrt(variance + _EPSILON)
        return x * gain + (self.param("bias", nn.initializers.zeros, channels) - mean * gain)


def _normalise_and_activate(x: jax.Array, *, train: bool) -> jax.Array:
    return nn.relu(BatchNorm()(x, train=train))


class _PointKernel(nn.Module):
    """Holds a 1x1 kernel as `nn.Conv` does."""

    @nn.compact
    def __call__(self, channels: int, features: int) -> jax.Array:
        return self.param("kernel", nn.initializers.lecun_normal(), (1, 1, channels, features))[
            0, 0
        ]


class PointBlock(nn.Module):
    """1x1 convolution, BatchNorm and ReLU, with `averaged` after 3x3 average pooling."""

    features: int
    averaged: bool = False

    def setup(self) -> None:
        self.Conv_0, self.BatchNorm_0 = _PointKernel(), BatchNorm()

    def kernel(self, x: jax.Array) -> jax.Array:
        return self.Conv_0(x.shape[-1], self.features)

    def finish(self, product: jax.Array, *, train: bool) -> jax.Array:
        # Averaging commutes with the convolution, which leaves fewer channels to average.
        return nn.relu(
            self.BatchNorm_0(mean_3x3(product) if self.averaged else product, train=train)
        )

    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        # From one channel it is a plain product, which XLA fuses into what follows.
        kernel = self.kernel(x)
        return self.finish(x * kernel[None, None] if len(kernel) == 1 else x @ kernel, train=train)


def side_by_side(blocks: Sequence[PointBlock], x: jax.Array, *, train: bool) -> list[jax.Array]:
    """The outputs of equally wide blocks, from one matrix product that reads the input once."""
    products = jnp.split(x @ jnp.hstack([block.kernel(x) for block in blocks]), len(blocks), -1)
    return [block.finish(y, train=train) for block, y in zip(blocks, products, strict=True)]


class ConvBlock(nn.Module):
    """3x3 convolution, BatchNorm and ReLU."""

    features: int

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        x = convolutions.same(x, _kernel(self, x, self.features))
        return _normalise_and_activate(x, train=train)


class DownBlock(nn.Module):
    """Strided convolution to half the size, BatchNorm and ReLU."""

    features: int
    offset: int

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        x = convolutions.down(x, _kernel(self, x, self.features), self.offset)
        return _normalise_and_activate(x, train=train)


class UpBlock(nn.Module):
    """Transposed convolution to twice the size, BatchNorm and ReLU."""

    features: int
    offset: int

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        x = convolutions.up(x, _kernel(self, x, self.features), self.offset)
        return _normalise_and_activate(x, train=train)


class Convolution(nn.Module):
    """The baselines' layer, with a bias: 3x3 where it keeps the size, and else 4x4 at stride 2."""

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
    """The baselines' leaky ReLU."""
    return nn.leaky_relu(x, 0.2)


def initial_variables(key: jax.Array, network: nn.Module, shape: tuple[int, ...]) -> Variables:
    """A quick `network.init` for the autoencoders, whose input has the NHWC `shape`.

    Kernels are LeCun-normal, and BatchNorms neutral. They are drawn on the host, so this can't be
    traced: `network.init` compiles a random generator for every layer, which takes seconds.
    """
    generator = np.random.default_rng(int(jax.random.bits(key)))

    def draw(path: tuple[jax.tree_util.DictKey, ...], leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        if path[-1].key == "kernel":
            fan_in = math.prod(leaf.shape[:-1])
            return generator.normal(0, fan_in**-0.5, leaf.shape).astype(leaf.dtype)
        constants = {"bias": 0, "mean": 0, "scale": 1, "var": 1}
        return np.full(leaf.shape, constants[str(path[-1].key)], leaf.dtype)

    shapes = jax.eval_shape(lambda: network.init(key, jnp.zeros(shape), train=False))
    return dict(jax.tree.map_with_path(draw, shapes))


def require_tiling(config: object, *, multiple: int) -> None:
    """Crops and patches must suit the network and SSIM's window, and cover the image."""
    for name in ("patch_size", "crop_size"):
        if (value := getattr(config, name)) % multiple or value < WINDOW_SIZE:
            raise FlawbenchError(
                f"{name} must be a multiple of {multiple} above {WINDOW_SIZE}, not {value}"
            )
    require_at_most(config, "stride", "patch_size")
    require_at_most(config, "crop_size", "patch_size")
    require_at_most(config, "patch_size", "working_size")
