"""Inspection: reconstruct overlapping patches, and average their errors."""

import functools

import jax

from anomaly.baselines import maps
from anomaly.baselines.bottleneck.model import BottleneckConfig, as_seen, errors
from data_pipelines.transforms.patches import PatchOutputs, inspect_in_patches, patch_origins
from flawbench_core.method import Scores
from flawbench_core.nn.compiling import network_jit
from flawbench_core.optimiser import Variables

_LARGEST_CHUNK = 36


@network_jit(static_argnames="config")
def _inspect(config: BottleneckConfig, variables: Variables, patches: jax.Array) -> PatchOutputs:
    patches = as_seen(patches, config.distance)
    reconstructions = config.network.bind(variables)(patches)
    return maps.of_reconstructions(
        errors(patches, reconstructions, config.distance),
        errors(patches, reconstructions, "ssim"),
        reconstructions,
    )


def score(config: BottleneckConfig, variables: Variables, image: jax.Array) -> Scores:
    """Scores one image, as the highest value of its stitched reconstruction error."""
    inspect = functools.partial(_inspect, config, variables)
    size, stride = config.patch_size, config.stride
    # The patches of a square image fill one chunk exactly.
    square = patch_origins(config.working_size, config.working_size, size=size, stride=stride)
    chunk_size = min(square.size // 2, _LARGEST_CHUNK)
    outputs = inspect_in_patches(
        inspect, image, size=size, stride=stride, rim=0, chunk_size=chunk_size
    )
    return maps.scores_of(outputs, size=size, stride=stride)
