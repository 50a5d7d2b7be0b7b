"""Inspection with `memory`: the map holds each token's cosine distance to the nearest good one."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from anomaly.bank import NO_GROUP, Bank, nearest_by_piece
from anomaly.memory.config import MemoryConfig
from anomaly.memory.tiles import BLOCKS, Tiling, features
from data_pipelines.transforms.patches import patch_origins, peaks_at
from data_pipelines.transforms.resampling import linear_taps, resample
from flawbench_core.method import Scores

# A tile scores the mean of its worst tokens. Over a whole image, a small defect would be diluted.
_WORST_FRACTION, _FEWEST_WORST = 0.01, 3
# The map gives the earlier block more say than the score does, since it outlines a defect better.
_MAP_WEIGHTS = (0.6, 0.4)


@functools.partial(jax.jit, static_argnames=("tiling", "shape", "patch_size"))
def _scores(
    squares: list[jax.Array],
    origins: np.ndarray,
    tiling: Tiling,
    shape: tuple[int, int],
    patch_size: int,
) -> Scores:
    # Between unit vectors, half the squared distance is the cosine distance.
    distances = jnp.stack(squares) / 2
    *by_block, tokens = map(tiling.stitch, distances.swapaxes(0, 1))
    gains = np.divide(_MAP_WEIGHTS, list(BLOCKS.values())).tolist()
    outlined = functools.reduce(jnp.add, map(jnp.multiply, gains, by_block))
    down, across = (
        linear_taps(old, new, step=1 / tiling.pitch)
        for old, new in zip(tokens.shape, shape, strict=True)
    )
    anomaly_map = resample(outlined, down, across)
    worst = max(_FEWEST_WORST, round(_WORST_FRACTION * tiling.tokens_per_tile))
    # From the stitched tokens, each of which was seen with some context on every side.
    by_tile = jnp.stack([tokens[tiling.window(corner)].ravel() for corner in tiling.corners])
    score = jax.lax.top_k(by_tile, worst)[0].mean(axis=1).max()
    patches = peaks_at(anomaly_map, origins, size=patch_size)
    score = jnp.where(jnp.isfinite(distances).all(), score, jnp.nan)
    around = nn.avg_pool(jnp.pad(tokens, 1, "edge")[..., None], (3, 3))
    return Scores(score, patches, anomaly_map, support=resample(around[..., 0], down, across))


def score(
    config: MemoryConfig,
    state: dict[str, Any],
    image: jax.Array,
    exclude_group: int = NO_GROUP,
    *,
    shape: tuple[int, int] | None = None,
) -> Scores:
    """`shape` is the true size of an image that has been mirrored out to whole tokens."""
    tiling, bank = Tiling.of(image.shape, int(state["pitch"])), Bank(**state["bank"])
    squares = [
        nearest_by_piece(
            bank,
            features(state["backbone"], image, tiling, corner),
            exclude_group,
            pieces=len(BLOCKS),
        )
        for corner in tiling.corners
    ]
    origins = patch_origins(
        *(shape or image.shape[:2]), size=config.patch_size, stride=config.stride
    )
    return _scores(squares, origins, tiling, image.shape[:2], config.patch_size)
