"""Inspection: reconstruct each patch, take the SSIM difference, and split it by Otsu's method."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from anomaly import dec
from anomaly.autoencoder.config import AutoencoderConfig, ClusteredConfig, PatchScore
from anomaly.autoencoder.networks import Autoencoder
from anomaly.autoencoder.training import AutoencoderState, latent_vectors
from anomaly.blur import gaussian_blur
from anomaly.layers import BatchNorm
from anomaly.otsu import LEVELS, level_thresholds
from anomaly.ssim import dissimilarity_map
from data_pipelines.transforms.patches import PatchOutputs, inside_rim, inspect_in_patches
from flawbench_core.method import Clusters, Reconstruction, Scores, Segments
from flawbench_core.nn.compiling import network_jit
from flawbench_core.optimiser import Variables

_THRESHOLD_COUNT, _PERCENTILE = 4, 99
# In training, a batch's own statistics tame a rare spike in a channel. With stored statistics it
# grows from layer to layer and ruins a good patch, so inspection caps activations as ReLU6 does.
_CAP = 6.0


def _patch_score(rule: PatchScore, differences: jax.Array, thresholds: jax.Array) -> jax.Array:
    if rule == "otsu":
        return thresholds[-1]
    return differences.max() if rule == "maximum" else jnp.percentile(differences, _PERCENTILE)


def compare(
    patch: jax.Array,
    reconstruction: jax.Array,
    *,
    rim: int,
    smoothing: float,
    rule: PatchScore = "otsu",
) -> PatchOutputs:
    """One patch's four Otsu thresholds followed by its score, and its maps."""
    difference = jnp.clip(dissimilarity_map(patch, reconstruction), 0, 1)
    anomaly_map = (gaussian_blur(difference, smoothing) if smoothing else difference) * (LEVELS - 1)
    inner = slice(rim, len(patch) - rim)
    thresholds = level_thresholds(anomaly_map[inner, inner], count=_THRESHOLD_COUNT)
    values = jnp.append(thresholds, _patch_score(rule, anomaly_map[inner, inner], thresholds))
    # A histogram would count NaN as some level, and the patch might pass as good.
    values = jnp.where(jnp.isfinite(difference).all(), values, jnp.nan)
    levels, (*_, third, fourth, patch_score) = jnp.round(anomaly_map), values
    # With too few levels to fill the classes, the fourth threshold is the highest level.
    core = (levels > fourth) | (fourth == levels[inner, inner].max()) & (levels == fourth)
    segments = jnp.stack([core, core | (levels > third)]) & inside_rim(len(patch), rim)
    planes = jnp.stack([anomaly_map, difference, *jnp.moveaxis(reconstruction, -1, 0)])
    return PatchOutputs(values, planes, jnp.where(segments, patch_score, -jnp.inf))


def _capped(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    output = call(*args, **kwargs)
    is_normalised = isinstance(context.module, BatchNorm) and context.method_name == "__call__"
    return jnp.minimum(output, _CAP) if is_normalised else output


@network_jit(static_argnames="network")
def reconstruct(network: Autoencoder, variables: Variables, patches: jax.Array) -> jax.Array:
    """The network's reconstructions of NHWC patches, with its activations capped."""
    with nn.intercept_methods(_capped):
        return network.bind(variables)(patches, train=False)[0]


@network_jit(static_argnames=("rim", "smoothing", "rule"))
def _compare_all(
    patches: jax.Array, reconstructions: jax.Array, rim: int, smoothing: float, rule: PatchScore
) -> PatchOutputs:
    compare_one = functools.partial(compare, rim=rim, smoothing=smoothing, rule=rule)
    return jax.vmap(compare_one)(patches, reconstructions)


@jax.jit
def _scores(outputs: PatchOutputs) -> Scores:
    anomaly_map, difference, *channels = outputs.averaged
    scores: Scores = Scores.of_patches(outputs.values[..., -1], anomaly_map)
    return scores._replace(
        reconstruction=Reconstruction(jnp.stack(channels, axis=-1), difference),
        segments=Segments(outputs.maximised[0], outputs.maximised[1], outputs.values[..., :-1]),
    )


def score(config: AutoencoderConfig, model: AutoencoderState, image: jax.Array) -> Scores:
    """Scores one image. Its anomaly map is the stitched difference image, from 0 to 255."""

    def inspect(patches: jax.Array) -> PatchOutputs:
        reconstructions = reconstruct(config.network(image.shape[-1]), model.variables, patches)
        return _compare_all(
            patches, reconstructions, config.rim, config.smoothing, config.patch_score
        )

    return _scores(
        inspect_in_patches(
            inspect, image, size=config.patch_size, stride=config.stride, rim=config.rim
        )
    )


def clusters(config: ClusteredConfig, model: AutoencoderState, image: jax.Array) -> Clusters:
    """The latent vectors of the image's first patch, and their assignments."""
    patch = image[None, : config.patch_size, : config.patch_size]
    vectors = latent_vectors(model.variables, patch, config.network(image.shape[-1]))
    log_soft_assignments = jax.jit(dec.log_assignments)(vectors, model.centres, alpha=config.alpha)
    return Clusters(vectors, jnp.exp(log_soft_assignments))
