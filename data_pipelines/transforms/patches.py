"""Cutting an image into overlapping square patches, and stitching their maps together."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

# The patches of a 256x256 image at the first paper's size and stride fill one chunk exactly.
CHUNK_SIZE = 9
# Likewise for the second paper's 225 windows, and nearly so for its 49.
WINDOW_CHUNK_SIZE = 25
_RIM_WEIGHT = 1e-4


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


def patch_peaks(plane: jax.Array, *, size: int, stride: int) -> jax.Array:
    """(rows, columns): the highest value of a (height, width) map in each patch."""
    return peaks_at(plane, patch_origins(*plane.shape, size=size, stride=stride), size=size)


def peaks_at(plane: jax.Array, origins: jax.typing.ArrayLike, *, size: int) -> jax.Array:
    """Likewise, for the patches at (rows, columns, 2) origins."""
    peaks: jax.Array = jax.lax.map(
        lambda row: extract_patches(plane[..., None], row, size=size).max(axis=(1, 2, 3)), origins
    )
    return peaks


def _chunks(places: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, int]]:
    """The rows in chunks of one shape, each with its count. The last is filled up with repeats."""
    for first in range(0, len(places), size):
        chunk = places[first : first + size]
        yield np.resize(chunk, (size, places.shape[1])), len(chunk)


def in_chunks(inspect: Callable[[np.ndarray], jax.Array], places: np.ndarray) -> list[jax.Array]:
    """Applies `inspect` to the rows in chunks of one shape. The last result has spare rows."""
    return [inspect(chunk) for chunk, _ in _chunks(places, WINDOW_CHUNK_SIZE)]


class PatchOutputs(NamedTuple):
    """What was found in n patches, or in the whole image that they were cut from."""

    values: jax.Array
    """(n, ...) or (rows, columns, ...)"""
    averaged: jax.Array
    """(n, planes, size, size) or (planes, height, width): overlapping maps give their mean."""
    maximised: jax.Array
    """Likewise, but overlapping maps give their maximum."""


class _Canvas(NamedTuple):
    sums: jax.Array
    weights: jax.Array
    maxima: jax.Array


def inside_rim(size: int, rim: int) -> np.ndarray:
    """(size, size): False on a patch's outermost `rim` pixels."""
    return np.pad(np.ones((size - 2 * rim,) * 2, bool), rim)


@functools.partial(jax.jit, static_argnames="rim", donate_argnames="canvas")
def _paint(
    canvas: _Canvas, found: PatchOutputs, origins: jax.Array, count: int, rim: int
) -> _Canvas:
    """Adds the maps of the first `count` patches."""
    inside = inside_rim(found.averaged.shape[-1], rim)
    weights = jnp.where(inside, 1, _RIM_WEIGHT)[None]

    def paint_one(index: jax.Array, canvas: _Canvas) -> _Canvas:
        def merge(planes: jax.Array, maps: jax.Array, combine: Callable[..., Any]) -> jax.Array:
            corner = (0, *origins[index])
            merged = combine(jax.lax.dynamic_slice(planes, corner, maps.shape), maps)
            return jax.lax.dynamic_update_slice(planes, merged, corner)

        return _Canvas(
            merge(canvas.sums, weights * found.averaged[index], jnp.add),
            merge(canvas.weights, weights, jnp.add),
            merge(canvas.maxima, found.maximised[index], jnp.maximum),
        )

    painted: _Canvas = jax.lax.fori_loop(0, count, paint_one, canvas)
    return painted


@functools.partial(jax.jit, static_argnames="size")
def _blank_canvas(found: PatchOutputs, size: tuple[int, int]) -> _Canvas:
    return _Canvas(
        jnp.zeros((found.averaged.shape[1], *size)),
        jnp.zeros((1, *size)),
        jnp.full((found.maximised.shape[1], *size), -jnp.inf, jnp.float32),
    )


@functools.partial(jax.jit, static_argnames="grid")
def _assemble(values: list[jax.Array], canvas: _Canvas, grid: tuple[int, int]) -> PatchOutputs:
    in_grid = jnp.concatenate(values)[: grid[0] * grid[1]].reshape(*grid, *values[0].shape[1:])
    return PatchOutputs(in_grid, canvas.sums / canvas.weights, canvas.maxima)


def inspect_in_patches(
    inspect: Callable[[jax.Array], PatchOutputs],
    image: jax.Array,
    *,
    size: int,
    stride: int,
    rim: int,
    chunk_size: int = CHUNK_SIZE,
) -> PatchOutputs:
    """Applies `inspect` to all patches of an image, in chunks of one fixed shape.

    Memory is bounded by the chunk, and a new image size doesn't recompile `inspect`.

    Args:
        inspect: Takes (n, size, size, channels) patches.
        image: An HWC image with no side shorter than `size`.
        size: The side of a patch.
        stride: The distance between neighbouring patches.
        rim: This many of a patch's outermost pixels count towards a mean only where no other
            patch has them further inside.
        chunk_size: How many patches `inspect` gets at a time.
    """
    height, width, _ = image.shape
    grid = patch_origins(height, width, size=size, stride=stride)
    values: list[jax.Array] = []
    for origins, count in _chunks(grid.reshape(-1, 2), chunk_size):
        found = inspect(extract_patches(image, origins, size=size))
        if not values:
            canvas = _blank_canvas(found, (height, width))
        canvas = _paint(canvas, found, origins, count, rim)
        values.append(found.values)
    findings: PatchOutputs = _assemble(values, canvas, grid.shape[:2])
    return findings
