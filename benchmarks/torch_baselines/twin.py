"""What all twins share: their shape, copying a Flax model's weights, and training in our loop."""

import collections
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import jax
import numpy as np
import torch
from torch import Tensor, nn

from flawbench_core.errors import FlawbenchError
from flawbench_core.method import Loop, Scores, Stage, TrainingImages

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


Inspector = Callable[[np.ndarray], Scores]


def device() -> str:
    """JAX's kind, so that no figure compares a GPU with a CPU."""
    if jax.default_backend() == "cpu":
        return "cpu"
    if not torch.cuda.is_available():
        raise FlawbenchError("JAX has an accelerator that this build of PyTorch can't use")
    return "cuda"


def on_device(array: np.ndarray) -> Tensor:
    """The array as a tensor on the same kind of device as JAX's."""
    return torch.as_tensor(array, device=device())


def channels_last(images: np.ndarray) -> Tensor:
    """From NHWC, without moving a value."""
    return on_device(images).permute(0, 3, 1, 2)


def on_host(tensor: Tensor) -> Any:
    """The tensor as a NumPy array."""
    return tensor.numpy(force=True)


def one_cycle(progress: float) -> float:
    """The fraction of the peak learning rate, on the JAX models' schedule."""
    if progress < 0.1:
        return 0.04 + 9.6 * progress
    return (1 + math.cos(math.pi * (progress - 0.1) / 0.9)) / 2


@jax.tree_util.register_pytree_with_keys_class
class _LiveState:
    """Tensors that the loop reads as a dictionary of arrays, and only when it must."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self.tensors = tensors

    def tree_flatten_with_keys(self) -> tuple[list[Any], tuple[str, ...]]:
        items = [(jax.tree_util.DictKey(name), on_host(x)) for name, x in self.tensors.items()]
        return items, tuple(self.tensors)

    @classmethod
    def tree_unflatten(cls, names: tuple[str, ...], arrays: list[Any]) -> dict[str, Any]:
        return dict(zip(names, arrays, strict=True))

    def load(self, state: "_LiveState | Mapping[str, Any]") -> None:
        if isinstance(state, Mapping):
            for name, tensor in self.tensors.items():
                tensor.copy_(torch.tensor(np.array(state[name])))


class Twin(nn.Module):
    """`forward` gives a batch's loss. With `compiled`, the heavy parts go through torch.compile."""

    # Settings for which the twin has only this value.
    only: ClassVar[dict[str, object]] = {}
    network: nn.Module

    def __init__(self, config: Any, compiled: bool) -> None:
        super().__init__()
        for name, value in self.only.items():
            if getattr(config, name) != value:
                raise FlawbenchError(f"the PyTorch baseline has only {name}={value}")
        self.config, self.compiled = config, compiled

    def fast(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return torch.compile(function, dynamic=False) if self.compiled else function

    def copy_from(self, state: Any) -> None:
        """Takes the weights of the JAX model."""
        raise NotImplementedError

    def fit(self, images: TrainingImages, generator: np.random.Generator, loop: Loop) -> None:
        raise NotImplementedError

    def inspector(self) -> Inspector:
        """For HWC images. It computes only what the verdict and the mask need."""
        raise NotImplementedError

    def initialise(self, gain: float) -> None:
        for layer in self.network.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
                mode: Any = "fan_out" if isinstance(layer, nn.ConvTranspose2d) else "fan_in"
                nn.init.kaiming_normal_(layer.weight, mode=mode, nonlinearity="linear")
                layer.weight.data *= gain
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
        self.to(device(), memory_format=torch.channels_last)

    def stage(
        self,
        name: str,
        batch: Callable[[int], Tensor],
        steps: int,
        peak_rate: float,
        loop: Loop,
        begin: Callable[[], None] = lambda: None,
    ) -> None:
        """Trains with a fresh Adam. `begin` prepares the weights, unless the stage is resumed."""
        adam, loss_of = torch.optim.Adam(self.parameters(), fused=True), self.fast(self.train())
        tensors = dict(self.state_dict())
        for key, weights in self.named_parameters():
            zeros = {moment: torch.zeros_like(weights) for moment in ("exp_avg", "exp_avg_sq")}
            adam.state[weights] = {"step": weights.new_zeros(()), **zeros}
            tensors |= {f"{key}.{moment}": x for moment, x in adam.state[weights].items()}
        live = _LiveState(tensors)

        def start() -> _LiveState:
            begin()
            return live

        def step(state: _LiveState, step: int) -> tuple[_LiveState, dict[str, Any]]:
            live.load(state)
            adam.param_groups[0]["lr"] = peak_rate * one_cycle(step / steps)
            adam.zero_grad()
            (loss := loss_of(batch(step))).backward()
            adam.step()
            return live, {"loss": loss.detach()}

        workload = ("torch", name, self.config)
        live.load(loop(Stage(name, (self.config,), steps, start, step, workload, lambda: live)))
