"""PyTorch's part in the speed benchmark: its settings, its single functions and its counter."""

import functools
import math
from collections.abc import Callable
from typing import Any

import joblib
import numpy as np
import torch
from torch._inductor import config as inductor
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.torch_baselines import image_functions
from benchmarks.torch_baselines.twin import channels_last, device, on_device


def prepare(method: str) -> None:
    """Before each model, since torch.compile gives up on code that it has compiled too often."""
    torch.compiler.reset()
    torch.set_num_threads(joblib.cpu_count(only_physical_cores=True))
    # On a GPU, JAX's products are in TF32 unless they ask for more, as `memory`'s do.
    is_tf32 = device() == "cuda" and method != "memory"
    torch.set_float32_matmul_precision("high" if is_tf32 else "highest")
    # For inference, this packs the weights once and fuses activations into convolutions.
    inductor.freezing = True
    torch.backends.cudnn.benchmark = True


def _attention(query: Any, key: Any, *_: Any, **__: Any) -> int:
    return int(4 * math.prod(query) * key[-2])


def operations_in(call: Callable[[], object]) -> int:
    """In matrix products, convolutions and attention, as they are defined."""
    on_cpu = {torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: _attention}
    with FlopCounterMode(display=False, custom_mapping=on_cpu) as counter:
        call()
    return int(counter.get_total_flops())


def _function(name: str, *arrays: np.ndarray) -> tuple[Callable[..., Any], list[torch.Tensor]]:
    if name == "product":
        return torch.matmul, list(map(on_device, arrays))
    if name == "patches":
        image, (size, stride) = arrays[0], arrays[1].tolist()
        patches = image_functions.Patches(len(image), image.shape[1], size, stride)
        return patches.cut, [channels_last(image[None])[0]]
    tensors = list(map(channels_last, arrays))
    if name == "multi_otsu":
        return lambda x: image_functions.multi_otsu(x.round().flatten(1).long(), 4), tensors
    if name == "haar":
        return functools.partial(image_functions.haar, bands="all"), tensors
    window = image_functions.gaussian_window(arrays[0].shape[1]).to(device())
    return image_functions.dissimilarity, [*tensors, window]


def function_call(name: str, *arrays: np.ndarray, compiled: bool) -> Callable[[], None]:
    """A call to time: the named function of these arrays, which waits for the device."""
    function, tensors = _function(name, *arrays)
    function = torch.compile(function, dynamic=False) if compiled else function

    @torch.inference_mode()
    def call() -> None:
        if function(*tensors).is_cuda:
            torch.cuda.synchronize()

    return call
