"""Cutting an image into overlapping square patches, and stitching their maps together."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

# The patches of a 256x256 image at the first paper's size and stride fill one chunk exactly.
CHUNK_SIZE = 9


def patch_origins(height: int, width: int, *, size: int, stride: int) -> np.ndarray:
    """The (top, left) corner of every patch, as (rows, columns, 2).

    The last row and column lie flush with the edges, so no remainder goes uninspected.
    """
    if min(height, width) < size or not 0 < stride <= size:
        raise ValueError(f"{size}-pixel patches at stride {stride} can't cover {width}x{height}")
    starts = [[*range(0, side - size, stride), side - size] for side in (height, width)]
    return np.stack(np.meshgrid(*starts, indexing="ij"), axis=-1).astype(np.int32)


@functools.partial(jax.jit, static_argnames="size")
def extract_patches(image: jax.Array, origins: jax.Array, *, size: int) -> jax.Array:
    """Cuts (n, size, size, channels) patches out of an HWC image at (n, 2) origins."""

    def extract(origin: jax.Array) -> jax.Array:
        return jax.lax.dynamic_slice(image, (*origin, 0), (size, size, image.shape[-1]))

    return jax.vmap(extract)(origins)


@functools.partial(jax.jit, donate_argnames="canvas")
def _add_maps(canvas: jax.Array, maps: jax.Array, origins: jax.Array, count: int) -> jax.Array:
    """Adds the first `count` maps to the canvas's sums (plane 0) and coverage (plane 1)."""

    def add(index: jax.Array, canvas: jax.Array) -> jax.Array:
        corner = (0, *origins[index])
        update = jnp.stack([maps[index], jnp.ones_like(maps[index])])
        update += jax.lax.dynamic_slice(canvas, corner, update.shape)
        return jax.lax.dynamic_update_slice(canvas, update, corner)

    return jax.lax.fori_loop(0, count, add, canvas)


@functools.partial(jax.jit, static_argnames="grid")
def _assemble(
    scores: list[jax.Array], canvas: jax.Array, grid: tuple[int, int]
) -> tuple[jax.Array, jax.Array]:
    return jnp.concatenate(scores)[: grid[0] * grid[1]].reshape(grid), canvas[0] / canvas[1]


def inspect_in_patches(
    inspect: Callable[[jax.Array], tuple[jax.Array, jax.Array]],
    image: jax.Array,
    *,
    size: int,
    stride: int,
) -> tuple[jax.Array, jax.Array]:
    """Applies `inspect` to all patches of an image, in chunks of one fixed shape.

    Memory is bounded by the chunk, and a new image size doesn't recompile `inspect`.

    Args:
        inspect: Maps (n, size, size, channels) patches to n scores and (n, size, size) maps.
        image: An HWC image with no side shorter than `size`.
        size: The side of a patch.
        stride: The distance between neighbouring patches.

    Returns:
        The (rows, columns) scores, and the (height, width) mean of the overlapping maps.
    """
    height, width, _ = image.shape
    grid = patch_origins(height, width, size=size, stride=stride)
    origins = grid.reshape(-1, 2)
    canvas = jnp.zeros((2, height, width))
    scores = []
    for first in range(0, len(origins), CHUNK_SIZE):
        chunk = origins[first : first + CHUNK_SIZE]
        padded = np.resize(chunk, (CHUNK_SIZE, 2))
        chunk_scores, maps = inspect(extract_patches(image, padded, size=size))
        canvas = _add_maps(canvas, maps, padded, len(chunk))
        scores.append(chunk_scores)
    return _assemble(scores, canvas, grid.shape[:2])
