"""Inspection with `repair`: the map holds the log-odds of a defect, and a patch scores its peak."""

import functools

import jax
import jax.numpy as jnp

from anomaly.blur import gaussian_blur
from anomaly.repair.model import RepairConfig, Repairer
from data_pipelines.transforms.patches import PatchOutputs, inspect_in_patches, patch_peaks
from flawbench_core.method import Reconstruction, Scores
from flawbench_core.nn.compiling import network_jit
from flawbench_core.optimiser import Variables

# Near a patch's edge the network lacks context, so a neighbour's view is preferred there.
_PATCH_PER_RIM = 8
# The head knows only synthetic defects. A poor repair counts as evidence too, whatever its cause.
_LOG_ODDS_PER_DISSIMILARITY, _NEUTRAL_DISSIMILARITY = 8.0, 0.15
# Beyond this, the probability of the other outcome would underflow.
_LARGEST_LOG_ODDS = 60.0


def blur_probabilities(logits: jax.Array, sigma: float) -> jax.Array:
    """The log-odds of the blurred probabilities. Blurred logits would let one sure speck spread."""
    bounded = jnp.clip(logits, -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)
    defective, good = (gaussian_blur(jax.nn.sigmoid(x), sigma) for x in (bounded, -bounded))
    return jnp.log(defective) - jnp.log(good)


@network_jit(static_argnames=("network", "smoothing"))
def _inspect(
    network: Repairer, smoothing: float, variables: Variables, patches: jax.Array
) -> PatchOutputs:
    # The patches also go through upside down: the head's errors in the two views partly cancel.
    both = jnp.concatenate([patches, jnp.flip(patches, (1, 2))])
    repairs, dissimilarities, logits = (
        (view[: len(patches)] + jnp.flip(view[len(patches) :], (1, 2))) / 2
        for view in network.bind(variables)(both, train=False)
    )
    difference = jnp.clip(dissimilarities, 0, 1)
    logits += _LOG_ODDS_PER_DISSIMILARITY * (difference - _NEUTRAL_DISSIMILARITY)
    is_finite = jnp.isfinite(logits).all(axis=(1, 2))
    logits = blur_probabilities(logits, smoothing) if smoothing else logits
    averaged = jnp.stack([logits, difference, *jnp.moveaxis(repairs, -1, 0)], axis=1)
    return PatchOutputs(is_finite, averaged, averaged[:, :0])


@functools.partial(jax.jit, static_argnames=("size", "stride"))
def _scores(outputs: PatchOutputs, size: int, stride: int) -> Scores:
    logits, difference, *channels = outputs.averaged
    peaks = patch_peaks(logits, size=size, stride=stride)
    scores: Scores = Scores.of_patches(jnp.where(outputs.values, peaks, jnp.nan), logits)
    return scores._replace(reconstruction=Reconstruction(jnp.stack(channels, axis=-1), difference))


def score(config: RepairConfig, variables: Variables, image: jax.Array) -> Scores:
    """Scores one image, as the highest log-odds of a defect in it."""
    network, size, stride = config.network(image.shape[-1]), config.patch_size, config.stride
    inspect = functools.partial(_inspect, network, config.smoothing, variables)
    outputs = inspect_in_patches(
        inspect, image, size=size, stride=stride, rim=size // _PATCH_PER_RIM
    )
    return _scores(outputs, size, stride)
