"""Copying a Flax model's variables into the PyTorch layers that were declared in its order."""

import collections
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

_FLAX_CLASSES = {"Conv2d": "Conv", "BatchNorm2d": "BatchNorm", "Linear": "Dense"}


def put(tensor: Any, values: Any) -> None:
    """Overwrites a tensor with an array of the same size."""
    tensor.data.copy_(torch.tensor(np.array(values)).reshape(tensor.shape))


def copy_layer(layer: Any, own: Mapping[str, Any]) -> None:
    """`own` holds the layer's parameters and statistics, under Flax's names."""
    if "kernel" not in own:
        weight = own["scale"]
    elif isinstance(layer, nn.ConvTranspose2d):
        weight = np.asarray(own["kernel"])[::-1, ::-1].transpose(2, 3, 0, 1)
    else:
        weight = np.transpose(own["kernel"], (3, 2, 0, 1) if own["kernel"].ndim == 4 else None)
    put(layer.weight, weight)
    for theirs, ours in (("bias", "bias"), ("mean", "running_mean"), ("var", "running_var")):
        if theirs in own:
            put(getattr(layer, ours), own[theirs])


def _layers(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        if isinstance(child, nn.Sequential):
            yield from _layers(child)
        elif list(child.parameters()):
            yield child


def copy_by_class(module: nn.Module, params: Any, statistics: Any) -> None:
    """Flax names a layer by its class and its number among those of that class."""
    numbers: collections.Counter[str] = collections.Counter()
    for layer in _layers(module):
        kind = _FLAX_CLASSES.get(type(layer).__name__, type(layer).__name__)
        name = f"{kind}_{numbers[kind]}"
        numbers[kind] += 1
        if list(layer.children()):
            copy_by_class(layer, params[name], statistics.get(name, {}))
        else:
            # Our blocks hold a 3x3 kernel themselves.
            copy_layer(layer, params.get(name, params) | statistics.get(name, {}))
