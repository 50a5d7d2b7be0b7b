"""A ResNet (He et al. 2016), or its first stages, as a frozen feature extractor, for one image."""

import itertools
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

_EPSILON = 1e-5
# For each layer of a block, by name: its kernel's side and its output channels.
Layers = tuple[tuple[str, int, int], ...]


def _convolve(x: jax.Array, kernel: jax.Array, strides: Any, *more: Any, **named: Any) -> jax.Array:
    """XLA is ten times slower than a matrix product on a map that is smaller than the kernel."""
    if len(kernel) != 3 or max(x.shape[1:3]) > 2:
        return jax.lax.conv_general_dilated(x, kernel, strides, *more, **named)
    rows, columns = (1 + np.arange(n) - np.arange(0, n, strides[0])[:, None] for n in x.shape[1:3])
    return jnp.einsum("nabc,iajbcf->nijf", x, kernel[rows[:, :, None, None], columns])


def _convolution(name: str, side: int, channels: int, stride: int) -> nn.Conv:
    return nn.Conv(
        channels, (side, side), stride, padding=side // 2, conv_general_dilated=_convolve, name=name
    )


class Block(nn.Module):
    """A plain or a bottleneck block. Either takes its stride in its first 3x3 layer."""

    layers: Layers
    stride: int

    @nn.compact
    def __call__(self, planes: jax.Array) -> jax.Array:
        shortcut, stride = planes, self.stride
        for name, side, channels in self.layers:
            if name == "shortcut":
                shortcut = _convolution(name, side, channels, self.stride)(shortcut)
                continue
            planes = planes if name == "conv1" else nn.relu(planes)
            planes = _convolution(name, side, channels, stride if side == 3 else 1)(planes)
            stride = 1 if side == 3 else stride
        return nn.relu(planes + shortcut)


class ResNet(nn.Module):
    """Gives each stage's output. Batch normalisation is folded into the convolutions."""

    stem_channels: int
    stages: tuple[tuple[Layers, ...], ...]

    @nn.compact
    def __call__(self, image: jax.Array) -> list[jax.Array]:
        planes = nn.relu(_convolution("stem", 7, self.stem_channels, 2)(image))
        planes = nn.max_pool(planes, (3, 3), (2, 2), ((1, 1), (1, 1)))
        outputs = []
        for stage, blocks in enumerate(self.stages):
            for number, layers in enumerate(blocks):
                stride = 2 if stage and not number else 1
                planes = Block(layers, stride, name=f"block{stage}_{number}")(planes)
            outputs.append(planes)
        return outputs


def stages_of(params: Mapping[str, Any], image: jax.Array) -> list[jax.Array]:
    """Applies the network of the shape that the parameters have."""
    stages: dict[str, list[Layers]] = {}
    for name in sorted(set(params) - {"stem"}, key=lambda name: (name[:6], len(name), name)):
        kernels = sorted((key, layer["kernel"].shape) for key, layer in params[name].items())
        stages.setdefault(name[:6], []).append(tuple((k, s[0], s[-1]) for k, s in kernels))
    network = ResNet(len(params["stem"]["bias"]), tuple(map(tuple, stages.values())))
    return network.bind({"params": params})(image)


def from_published(tensors: Mapping[str, np.ndarray], *, stages: int) -> dict[str, Any]:
    """The parameters of the first stages, from tensors named as in timm and torchvision."""

    def folded(convolution: str, norm: str) -> dict[str, np.ndarray]:
        scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + _EPSILON)
        return {
            "kernel": tensors[f"{convolution}.weight"].transpose(2, 3, 1, 0) * scale,
            "bias": tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * scale,
        }

    names = {f"conv{n}": (f"conv{n}", f"bn{n}") for n in (1, 2, 3)}
    names["shortcut"] = ("downsample.0", "downsample.1")
    params: dict[str, Any] = {"stem": folded("conv1", "bn1")}
    for stage in range(stages):
        for number in itertools.count():
            block = f"layer{stage + 1}.{number}"
            if number and f"{block}.conv1.weight" not in tensors:
                break
            params[f"block{stage}_{number}"] = {
                name: folded(f"{block}.{convolution}", f"{block}.{norm}")
                for name, (convolution, norm) in names.items()
                if name == "conv1" or f"{block}.{convolution}.weight" in tensors
            }
    return params
