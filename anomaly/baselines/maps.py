"""From a baseline's stitched maps to its scores."""

import functools

import jax
import jax.numpy as jnp

from data_pipelines.transforms.patches import PatchOutputs, patch_peaks
from flawbench_core.method import Reconstruction, Scores


def of_reconstructions(
    errors: jax.Array, dissimilarities: jax.Array, reconstructions: jax.Array
) -> PatchOutputs:
    """From (n, size, size) maps and the NHWC reconstructions."""
    planes = jnp.stack(
        [errors, dissimilarities.clip(0, 1), *jnp.moveaxis(reconstructions, -1, 0)], axis=1
    )
    return PatchOutputs(jnp.isfinite(planes).all(axis=(1, 2, 3)), planes, planes[:, :0])


@functools.partial(jax.jit, static_argnames=("size", "stride"))
def scores_of(outputs: PatchOutputs, *, size: int, stride: int) -> Scores:
    """From what `of_reconstructions` gives, once it is stitched."""
    errors, difference, *channels = outputs.averaged
    peaks = patch_peaks(errors, size=size, stride=stride)
    scores: Scores = Scores.of_patches(jnp.where(outputs.values, peaks, jnp.nan), errors)
    image = jnp.stack(channels, axis=-1).clip(0, 1)
    return scores._replace(reconstruction=Reconstruction(image, difference))
