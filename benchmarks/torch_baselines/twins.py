"""Every twin, by its method's name, and as a method that a table can run."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np
import torch

from benchmarks.torch_baselines.autoencoder import AutoencoderTwin
from benchmarks.torch_baselines.bottleneck import BottleneckTwin
from benchmarks.torch_baselines.memory import MemoryTwin
from benchmarks.torch_baselines.patch_cnn import PatchCnnTwin
from benchmarks.torch_baselines.twin import Inspector, Twin
from flawbench_core.config import Config
from flawbench_core.method import Loop, Method, Scores, TrainingImages

# Each takes a config, the images' channels, and whether to compile.
TWINS: dict[str, Callable[..., Twin]] = {
    **dict.fromkeys(("sae", "sae_dec", "iae", "iae_dec"), AutoencoderTwin),
    **dict.fromkeys(("ae_ssim", "ae_l2"), BottleneckTwin),
    **dict.fromkeys(("tsdnet", "tsdnet_raw", "tsdnet_fused"), PatchCnnTwin),
    "memory": MemoryTwin,
}


def with_weights(
    name: str, config: Config, state: object, *, compiled: bool = False
) -> Twin | None:
    """For grey images, with a copy of the JAX model's weights. None for a method without one."""
    if name not in TWINS:
        return None
    twin = TWINS[name](config, 1, compiled)
    twin.copy_from(state)
    return twin


def as_method(name: str, ours: Method) -> Method:
    """It trains from scratch, with random numbers of its own. Its state is its inspector."""

    def fit(config: Config, images: TrainingImages, key: jax.Array, loop: Loop) -> Inspector:
        seed = int(jax.random.bits(key))
        torch.manual_seed(seed)
        twin = TWINS[name](config, (images.good or images.defective)[0].shape[-1])
        twin.fit(images, np.random.default_rng(seed), loop)
        return twin.inspector()

    def score(config: Config, inspect: Inspector, image: jax.Array) -> Scores:
        return inspect(np.array(image))

    title = f"{ours.title} in PyTorch"
    return dataclasses.replace(
        ours,
        title=title,
        fit=fit,
        score=score,
        clusters=None,
        usage=None,
        memory_bank=None,
        pads_to=None,
    )
