"""A fixed set of randomly rotated training patches, each made from its index when needed."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from anomaly.baselines.config import BaselineConfig
from data_pipelines.transforms.crops import ImagePool, fill_pool, pixels_at


def _catmull_rom(offsets: jax.Array) -> jax.Array:
    """Bilinear weights would make the training patches blurrier than any that is inspected."""
    x = jnp.abs(offsets)
    return jnp.where(x < 1, (1.5 * x - 2.5) * x**2 + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2)


def _taps(places: jax.Array, last: jax.Array) -> list[tuple[jax.Array, jax.Array]]:
    """Along one axis, mirrored at its ends: the four nearest positions, and their weights."""
    places = last - jnp.abs(last - jnp.abs(places))
    nearest = [jnp.floor(places) + step for step in range(-1, 3)]
    return [(x.astype(int).clip(0, last), _catmull_rom(places - x)) for x in nearest]


def _rotated_patch(key: jax.Array, pool: ImagePool, *, size: int, rotation: float) -> jax.Array:
    """A patch from a random place in a random image, interpolated bicubically.

    It lies within the image, which is mirrored only where it is too small for that.
    """
    image_key, angle_key, place_key = jax.random.split(key, 3)
    image = jax.random.randint(image_key, (), 0, len(pool.offsets))
    angle = jnp.deg2rad(jax.random.uniform(angle_key, minval=-rotation, maxval=rotation))
    cosine, sine, last = jnp.cos(angle), jnp.sin(angle), pool.sizes[image] - 1
    reach = jnp.minimum((size - 1) / 2 * (jnp.abs(cosine) + jnp.abs(sine)), last / 2)
    # Whole steps, so that a patch that is not rotated is not blurred either.
    centre = reach + jax.random.randint(place_key, (2,), 0, (last - 2 * reach).astype(int) + 1)
    down, across = jnp.indices((size, size)) - (size - 1) / 2
    places = (centre[0] + cosine * down - sine * across, centre[1] + sine * down + cosine * across)
    # Without the barrier, XLA computes the taps again for each of their 16 pairs.
    rows, columns = jax.lax.optimization_barrier(list(map(_taps, places, last)))
    terms = [(a * b)[..., None] * pixels_at(pool, image, y, x) for y, a in rows for x, b in columns]
    return sum(terms[1:], terms[0]).clip(0, 1)


@functools.partial(jax.jit, static_argnames=("count", "size"))
def _batch(
    key: jax.Array, pool: ImagePool, step: int, total: int, rotation: float, count: int, size: int
) -> jax.Array:
    # Patches come in the same order in every epoch, which is a random one.
    numbers = (step * count + jnp.arange(count)) % total
    draw = functools.partial(_rotated_patch, pool=pool, size=size, rotation=rotation)
    return jax.vmap(lambda number: draw(jax.random.fold_in(key, number)))(numbers)


def batches(
    key: jax.Array, images: Sequence[np.ndarray], config: BaselineConfig, *, count: int
) -> Callable[[object, int], jax.Array]:
    """A stage's `batch`: it gives a step's (count, size, size, channels) patches."""
    pool_key, patch_key = jax.random.split(key)
    # A stage that is already trained needs no images.
    pool = functools.cache(lambda: fill_pool(pool_key, images))
    return lambda _, step: _batch(
        patch_key, pool(), step, config.patches, config.rotation, count, config.patch_size
    )
