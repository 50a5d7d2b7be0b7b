"""Convolution blocks shared by the networks, and their initial values. Inputs are NHWC.

A block that halves or doubles the size has an `offset`, 0 or 1: the pixel of each pair on which
the coarse grid sits.
"""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

Variables = dict[str, Any]


class SubpixelConvTranspose(nn.Module):
    """A 3x3, stride-2 transposed convolution, as a 2x2 convolution and depth-to-space.

    It equals `nn.ConvTranspose`, whose zero-stuffed input is far slower on a CPU.
    """

    features: int
    offset: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        batch, height, width, channels = x.shape
        shape = (3, 3, channels, self.features)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape)
        padding = ((self.offset, 1 - self.offset),) * 2
        # Along each axis, outputs on the coarse grid use the middle tap, the rest the outer two.
        taps = jnp.pad(kernel, (*padding, (0, 0), (0, 0)))
        taps = taps.reshape(2, 2, 2, 2, channels, self.features)[:, ::-1, :, ::-1]
        taps = taps.transpose(0, 2, 4, 1, 3, 5).reshape(2, 2, channels, 4 * self.features)
        phases = jax.lax.conv_general_dilated(
            x, taps, (1, 1), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        phases = phases.reshape(batch, height, width, 2, 2, self.features)
        return phases.transpose(0, 1, 3, 2, 4, 5).reshape(
            batch, 2 * height, 2 * width, self.features
        )


def _normalise_and_activate(x: jax.Array, *, train: bool) -> jax.Array:
    # Flax's momentum of 0.99 would leave a short run with the initial statistics.
    return nn.relu(nn.BatchNorm(use_running_average=not train, momentum=0.9)(x))


class ConvBlock(nn.Module):
    """Convolution, BatchNorm and ReLU."""

    features: int
    kernel: int = 3

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        x = nn.Conv(self.features, (self.kernel, self.kernel), use_bias=False)(x)
        return _normalise_and_activate(x, train=train)


class DownBlock(nn.Module):
    """Strided convolution to half the size, BatchNorm and ReLU."""

    features: int
    offset: int

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        padding = ((1 - self.offset, self.offset),) * 2
        x = nn.Conv(self.features, (3, 3), strides=2, padding=padding, use_bias=False)(x)
        return _normalise_and_activate(x, train=train)


class UpBlock(nn.Module):
    """Transposed convolution to twice the size, BatchNorm and ReLU."""

    features: int
    offset: int

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        x = SubpixelConvTranspose(self.features, self.offset)(x)
        return _normalise_and_activate(x, train=train)


def initial_variables(key: jax.Array, network: nn.Module, shape: tuple[int, ...]) -> Variables:
    """LeCun-normal kernels and neutral BatchNorms for a network that takes inputs of `shape`.

    They are drawn on the host: `network.init` compiles a random generator for every layer,
    which takes longer than a `quick` training stage.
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
