"""Inspection with `repair`: the head's log-odds are the map, and a patch scores as their peak."""

import functools

import jax
import jax.numpy as jnp

from anomaly.blur import gaussian_blur
from anomaly.layers import Variables
from anomaly.repair.config import RepairConfig
from anomaly.repair.networks import Repairer
from data_pipelines.method import Reconstruction, Scores
from data_pipelines.patches import Findings, extract_patches, inspect_in_patches, patch_origins

# Near a patch's edge the network lacks context, so a neighbour's view is preferred there.
_PATCH_PER_RIM = 8


@functools.partial(jax.jit, static_argnames=("network", "smoothing"))
def _inspect(
    network: Repairer, smoothing: float, variables: Variables, patches: jax.Array
) -> Findings:
    repairs, dissimilarities, logits = network.bind(variables)(patches, train=False)
    logits = gaussian_blur(logits, smoothing) if smoothing else logits
    planes = [logits, jnp.clip(dissimilarities, 0, 1), *jnp.moveaxis(repairs, -1, 0)]
    averaged = jnp.stack(planes, axis=1)
    return Findings(jnp.isfinite(logits).all(axis=(1, 2)), averaged, averaged[:, :0])


@functools.partial(jax.jit, static_argnames=("size", "stride"))
def _scores(found: Findings, size: int, stride: int) -> Scores:
    logits, difference, *channels = found.averaged
    origins = patch_origins(*logits.shape, size=size, stride=stride)
    peaks = jax.lax.map(
        lambda row: extract_patches(logits[..., None], row, size=size).max(axis=(1, 2, 3)), origins
    )
    scores: Scores = Scores.of_patches(jnp.where(found.values, peaks, jnp.nan), logits)
    return scores._replace(reconstruction=Reconstruction(jnp.stack(channels, axis=-1), difference))


def score(config: RepairConfig, variables: Variables, image: jax.Array) -> Scores:
    network, size, stride = config.network(image.shape[-1]), config.patch_size, config.stride
    inspect = functools.partial(_inspect, network, config.smoothing, variables)
    found = inspect_in_patches(inspect, image, size=size, stride=stride, rim=size // _PATCH_PER_RIM)
    return _scores(found, size, stride)
