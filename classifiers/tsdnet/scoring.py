"""Inspection with sliding windows: their matrix of log-odds, its judgment, and maps of both."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from classifiers.judgment import Rule, judge
from classifiers.tsdnet.config import TsdnetConfig
from classifiers.tsdnet.network import log_odds
from classifiers.tsdnet.training import TsdnetState
from data_pipelines.transforms.patches import in_chunks, patch_origins, patches_at
from flawbench_core.method import Scores, Windows


def _spread(values: jax.Array, starts: np.ndarray, size: int, *, maximum: bool) -> jax.Array:
    """From a row for each window along an axis to a row for each pixel: their mean or maximum."""
    pixels = np.arange(starts[-1] + size)
    first, end = (np.searchsorted(starts, x, side="right") for x in (pixels - size, pixels))
    layers = [values[np.minimum(first + i, end - 1)] for i in range((end - first).max())]
    if maximum:
        return functools.reduce(jnp.maximum, layers)
    weights = [((first + i < end) / (end - first))[:, None] for i in range(len(layers))]
    return functools.reduce(jnp.add, map(jnp.multiply, layers, weights))


@functools.partial(jax.jit, static_argnames=("shape", "size", "stride", "rule"))
def scores_of_windows(
    chunks: list[jax.Array], *, shape: tuple[int, int], size: int, stride: int, rule: Rule
) -> Scores:
    """From the log-odds of an image's windows, in `in_chunks`' form."""
    origins = patch_origins(*shape, size=size, stride=stride)
    matrix = jnp.concatenate(chunks)[: origins.size // 2].reshape(origins.shape[:2])
    judged = judge(matrix, rule)

    def to_pixels(values: jax.Array, *, maximum: bool) -> jax.Array:
        across = _spread(values.T, origins[0, :, 1], size, maximum=maximum)
        return _spread(across.T, origins[:, 0, 0], size, maximum=maximum)

    scores: Scores = Scores.of_patches(judged, to_pixels(matrix, maximum=False))
    return scores._replace(windows=Windows(matrix, to_pixels(judged, maximum=True)))


def score(config: TsdnetConfig, model: TsdnetState, image: jax.Array) -> Scores:
    """Scores one image. Its anomaly map is the mean log-odds of the windows over each pixel."""
    shape, size, stride = image.shape[:2], config.patch_size, config.stride

    def inspect(origins: np.ndarray) -> jax.Array:
        return log_odds(config.network, model.variables, patches_at(image, origins, size=size))

    chunks = in_chunks(inspect, patch_origins(*shape, size=size, stride=stride).reshape(-1, 2))
    return scores_of_windows(chunks, shape=shape, size=size, stride=stride, rule=config.rule)
