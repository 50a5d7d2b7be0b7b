"""Cutting an image of any shape into overlapping tiles of whole tokens, and their features."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from anomaly.backbones import dinov2
from anomaly.backbones.dinov2 import TOKEN_SIZE
from anomaly.backbones.imagenet import standardise

# In tokens. Attention's cost grows with the square of a tile's area.
_LARGEST_TILE, _OVERLAP = 40, 4
# An image of fewer tokens across than this is seen at twice its size.
_FEWEST_ACROSS = 12
# Each block's weight in a distance, by its number from 1. The earlier block sees fine texture,
# and the last is less troubled by good parts' own variety.
BLOCKS = {8: 0.25, 12: 0.75}


def pitch_for(shape: tuple[int, ...]) -> int:
    """The side of a token, in working pixels."""
    return TOKEN_SIZE if min(shape[:2]) >= _FEWEST_ACROSS * TOKEN_SIZE else TOKEN_SIZE // 2


class Axis(NamedTuple):
    """Tiles of one size along a side, in tokens."""

    tokens: int
    size: int
    starts: tuple[int, ...]

    @classmethod
    def of(cls, pixels: int, pitch: int) -> "Axis":
        tokens = math.ceil(pixels / pitch)
        count = max(1, math.ceil((tokens - _OVERLAP) / (_LARGEST_TILE - _OVERLAP)))
        size = math.ceil((tokens + (count - 1) * _OVERLAP) / count)
        return cls(tokens, size, tuple(round(x) for x in np.linspace(0, tokens - size, count)))

    def owners(self) -> tuple[np.ndarray, np.ndarray]:
        """For each token: the tile whose centre is nearest, and its place in that tile."""
        starts, tokens = np.array(self.starts), np.arange(self.tokens)
        tiles = np.searchsorted((starts[1:] + starts[:-1] + self.size) // 2, tokens, "right")
        return tiles, tokens - starts[tiles]


class Tiling(NamedTuple):
    """How an image is cut into tiles. `pitch` is a token's side in pixels."""

    pitch: int
    down: Axis
    across: Axis

    @classmethod
    def of(cls, shape: tuple[int, ...], pitch: int) -> "Tiling":
        return cls(pitch, Axis.of(shape[0], pitch), Axis.of(shape[1], pitch))

    @property
    def corners(self) -> list[tuple[int, int]]:
        return [(top, left) for top in self.down.starts for left in self.across.starts]

    @property
    def tokens_per_tile(self) -> int:
        return self.down.size * self.across.size

    def window(self, corner: tuple[int, int]) -> tuple[slice, slice]:
        top, left = corner
        return np.s_[top : top + self.down.size, left : left + self.across.size]

    def stitch(self, tiles: jax.Array) -> jax.Array:
        """From (tiles, tokens in a tile) values to (rows, columns) for the whole image."""
        (row, y), (column, x) = self.down.owners(), self.across.owners()
        return tiles[
            row[:, None] * len(self.across.starts) + column, y[:, None] * self.across.size + x
        ]


@functools.partial(jax.jit, static_argnames="tiling")
def _cut(image: jax.Array, corner: jax.Array, tiling: Tiling) -> jax.Array:
    """Where the last token overhangs the image, it sees the image mirrored."""
    for axis, side in enumerate((tiling.down, tiling.across)):
        pixels = corner[axis] * tiling.pitch + jnp.arange(side.size * tiling.pitch)
        image = jnp.take(image, jnp.minimum(pixels, 2 * image.shape[axis] - 1 - pixels), axis)
    size = (tiling.down.size * TOKEN_SIZE, tiling.across.size * TOKEN_SIZE, 3)
    return jax.image.resize(standardise(image), size, "linear")


@jax.jit
def _features(backbone: Any, tile: jax.Array) -> jax.Array:
    # A GPU's default precision would move scores, and a threshold must hold on any device.
    with jax.default_matmul_precision("highest"):
        tokens = dinov2.tokens_of(backbone, tile)
    units = tokens / jnp.linalg.norm(tokens, axis=-1, keepdims=True)
    joined = jnp.concatenate([math.sqrt(w) * units[n - 1] for n, w in BLOCKS.items()], -1)
    return joined.reshape(-1, joined.shape[-1])


def features(backbone: Any, image: jax.Array, tiling: Tiling, corner: tuple[int, int]) -> jax.Array:
    """One tile's tokens, as (tokens, width) unit vectors."""
    return _features(backbone, _cut(image, np.array(corner), tiling))
