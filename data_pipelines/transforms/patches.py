"""Cutting an image into overlapping square patches, and stitching their maps together."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from data_pipelines.transforms.checks import (
    checked_array,
    checked_image,
    concrete,
    require_range,
    require_whole,
)

# The patches of a 256x256 image at the first paper's size and stride fill one chunk exactly.
CHUNK_SIZE = 9
# Likewise for the second paper's 225 windows, and nearly so for its 49.
WINDOW_CHUNK_SIZE = 25
_RIM_WEIGHT = 1e-4


def patch_origins(height: int, width: int, *, size: int, stride: int) -> np.ndarray:
    """The (top, left) corner of every patch of an image, as (rows, columns, 2) integers.

    Patches are squares of `size` pixels, `stride` apart. The last row and column lie flush with
    the edges, so every pixel is in some patch.
    """
    for name, value in {"height": height, "width": width, "size": size, "stride": stride}.items():
        require_whole(name, value)
    if min(height, width) < size or stride > size:
        raise ValueError(
            f"patches of size {size} at stride {stride} can't cover an image of height {height} "
            f"and width {width}; that needs stride <= size <= both sides"
        )
    starts = [[*range(0, side - size, stride), side - size] for side in (height, width)]
    return np.stack(np.meshgrid(*starts, indexing="ij"), axis=-1).astype(np.int32)


def _checked_origins(origins: ArrayLike, shape: tuple[int, ...], size: int) -> jax.Array:
    """As (n, 2), for patches that lie inside an image of this shape."""
    corners = checked_array("origins", origins, ("...", 2), "integers")
    require_whole(f"the patch size in an image of {shape}", size, 1, min(shape[:2]))
    if (known := concrete(corners)) is not None:
        advice = f"a patch of size {size} must lie inside the image of {shape}"
        for axis, name in enumerate(("tops", "lefts")):
            highest = shape[axis] - size
            require_range(f"the origins' {name}", known[..., axis], 0, highest, advice=advice)
    return jnp.asarray(corners, jnp.int32).reshape(-1, 2)


@functools.partial(jax.jit, static_argnames="size")
def patches_at(image: jax.Array, origins: jax.Array, *, size: int) -> jax.Array:
    """`extract_patches` for (n, 2) origins, without its checks."""

    def extract(origin: jax.Array) -> jax.Array:
        return jax.lax.dynamic_slice(image, (*origin, 0), (size, size, image.shape[-1]))

    return jax.vmap(extract)(origins)


def extract_patches(image: ArrayLike, origins: ArrayLike, *, size: int) -> jax.Array:
    """Cuts square patches out of an image.

    Args:
        image: (height, width, channels), of any range and dtype.
        origins: (..., 2) top left corners, such as those of `patch_origins`. A traced corner
            whose patch would overhang the image is moved inside it.
        size: The side of a patch.

    Returns:
        (..., size, size, channels), in the image's dtype.
    """
    pixels = checked_image("image", image, any_range=True)
    patches = patches_at(pixels, _checked_origins(origins, pixels.shape, size), size=size)
    return patches.reshape(*np.shape(origins)[:-1], *patches.shape[1:])


def stitch_patches(
    patches: ArrayLike, origins: ArrayLike, *, shape: tuple[int, int], rim: int = 0
) -> jax.Array:
    """Puts patches back in their places, with the mean wherever they overlap.

    Args:
        patches: (..., size, size) maps or (..., size, size, channels) images, of any range.
        origins: (..., 2) top left corners, with the same leading axes.
        shape: The whole image's (height, width).
        rim: This many of a patch's outermost pixels have almost no weight, so they count only
            where no other patch has them further inside.

    Returns:
        (height, width) or (height, width, channels) floats. A pixel in no patch is NaN.
    """
    if np.shape(shape) != (2,):
        raise ValueError(f"shape must be (height, width), not {shape}")
    grid = checked_array("origins", origins, ("...", 2), "integers").shape[:-1]
    channels = ("channels",) if np.ndim(patches) > len(grid) + 2 else ()
    values = checked_array("patches", patches, (*grid, "size", "size", *channels), "numbers")
    size, width, *trailing = values.shape[len(grid) :]
    if size != width:
        raise ValueError(f"patches must be square, not {size} by {width} as in {values.shape}")
    require_whole("rim", rim, 0, (size - 1) // 2)
    corners = _checked_origins(origins, shape, size)

    rows = corners[:, 0, None, None] + np.arange(size)[None, :, None]
    columns = corners[:, 1, None, None] + np.arange(size)[None, None, :]
    values = jnp.asarray(values).reshape(len(corners), size, size, -1)
    weights = np.where(inside_rim(size, rim), 1, _RIM_WEIGHT).astype(np.float32)[None, ..., None]
    sums, totals = (
        jnp.zeros((*shape, x.shape[-1]), x.dtype).at[rows, columns].add(x)
        for x in (values * weights, weights)
    )
    return (sums / totals).reshape(*shape, *trailing)


def patch_peaks(plane: ArrayLike, *, size: int, stride: int) -> jax.Array:
    """The highest value of a (height, width) map in each patch, as (rows, columns).

    The patches are those of `patch_origins`, and the map may have any range.
    """
    values = jnp.asarray(checked_array("plane", plane, ("height", "width"), "numbers"))
    return peaks_at(values, patch_origins(*values.shape, size=size, stride=stride), size=size)


@functools.partial(jax.jit, static_argnames="size")
def peaks_at(plane: jax.Array, origins: ArrayLike, *, size: int) -> jax.Array:
    """`patch_peaks`, for the patches at (rows, columns, 2) origins."""
    peaks: jax.Array = jax.lax.map(
        lambda row: patches_at(plane[..., None], row, size=size).max(axis=(1, 2, 3)), origins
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
    """A model's outputs for n patches, or stitched for the image that they were cut from."""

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
    canvas: _Canvas, outputs: PatchOutputs, origins: jax.Array, count: int, rim: int
) -> _Canvas:
    """Adds the maps of the first `count` patches."""
    inside = inside_rim(outputs.averaged.shape[-1], rim)
    weights = jnp.where(inside, 1, _RIM_WEIGHT)[None]

    def paint_one(index: jax.Array, canvas: _Canvas) -> _Canvas:
        def merge(planes: jax.Array, maps: jax.Array, combine: Callable[..., Any]) -> jax.Array:
            corner = (0, *origins[index])
            merged = combine(jax.lax.dynamic_slice(planes, corner, maps.shape), maps)
            return jax.lax.dynamic_update_slice(planes, merged, corner)

        return _Canvas(
            merge(canvas.sums, weights * outputs.averaged[index], jnp.add),
            merge(canvas.weights, weights, jnp.add),
            merge(canvas.maxima, outputs.maximised[index], jnp.maximum),
        )

    painted: _Canvas = jax.lax.fori_loop(0, count, paint_one, canvas)
    return painted


@functools.partial(jax.jit, static_argnames="size")
def _blank_canvas(outputs: PatchOutputs, size: tuple[int, int]) -> _Canvas:
    return _Canvas(
        jnp.zeros((outputs.averaged.shape[1], *size)),
        jnp.zeros((1, *size)),
        jnp.full((outputs.maximised.shape[1], *size), -jnp.inf, jnp.float32),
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
        outputs = inspect(patches_at(image, origins, size=size))
        if not values:
            canvas = _blank_canvas(outputs, (height, width))
        canvas = _paint(canvas, outputs, origins, count, rim)
        values.append(outputs.values)
    stitched: PatchOutputs = _assemble(values, canvas, grid.shape[:2])
    return stitched
