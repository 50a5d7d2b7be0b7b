"""Inspection: reconstruct each patch, take the SSIM difference, and split it by Otsu's method."""

import functools

import jax
import jax.numpy as jnp

from anomaly.autoencoder.config import AutoencoderConfig
from anomaly.autoencoder.networks import Autoencoder
from anomaly.layers import Variables
from anomaly.otsu import LEVELS, otsu_thresholds
from anomaly.ssim import dissimilarity_map
from data_pipelines.method import Scores
from data_pipelines.patches import inspect_in_patches

_THRESHOLD_COUNT = 4
# A network reconstructs a patch's outermost pixels poorly, and the SSIM windows there lie partly
# outside it, so they are left out of the histogram. This is two of the window's standard
# deviations: the windows that remain still see a defect that is two pixels deep.
_RIM = 3


def score_patch(patch: jax.Array, reconstruction: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The fourth Otsu threshold of the difference image, and that image, on a scale of 0 to 255."""
    difference = jnp.clip(dissimilarity_map(patch, reconstruction), 0, 1) * (LEVELS - 1)
    threshold = otsu_thresholds(difference[_RIM:-_RIM, _RIM:-_RIM], count=_THRESHOLD_COUNT)[-1]
    # A histogram would count NaN as some level, and the patch might pass as good.
    return jnp.where(jnp.isfinite(difference).all(), threshold, jnp.nan), difference


@functools.partial(jax.jit, static_argnames="network")
def _inspect_patches(
    network: Autoencoder, variables: Variables, patches: jax.Array
) -> tuple[jax.Array, jax.Array]:
    reconstructions, _ = network.bind(variables)(patches, train=False)
    return jax.vmap(score_patch)(patches, reconstructions)


def score(config: AutoencoderConfig, variables: Variables, image: jax.Array) -> Scores:
    """Scores one image. Its anomaly map is the stitched difference image."""
    inspect = functools.partial(_inspect_patches, config.network(image.shape[-1]), variables)
    patches, difference = inspect_in_patches(
        inspect, image, size=config.patch_size, stride=config.stride
    )
    return Scores.of_patches(patches, difference)
