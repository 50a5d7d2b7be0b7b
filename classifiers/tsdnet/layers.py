"""A zero-padded 3x3 convolution and 2x2 max-pooling, in the forms that a CPU computes fastest."""

import functools

import jax
import jax.numpy as jnp

from data_pipelines import convolutions, cpu_convolutions
from data_pipelines.pooling import max_pool

# XLA's convolution is slow on an input with no more channels than this.
_FEW_CHANNELS = 4


def _in_turn(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return max_pool(convolutions.same(x, kernel))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve_and_pool(x: jax.Array, kernel: jax.Array, layer: int) -> jax.Array:
    """Of an NHWC input with even sides. Layers count from 0, and differ only in speed."""
    if x.shape[-1] <= _FEW_CHANNELS:
        padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        return functools.reduce(jnp.maximum, cpu_convolutions.direct(padded, kernel, 2, phases=2))
    if layer == 1:
        # XLA would compute the first layer again for each row that Winograd's form reads.
        return max_pool(convolutions.plain_same(x, kernel))
    return _in_turn(x, kernel)


# Doing both at once stores nothing at the full size, but its gradient is the slower.
convolve_and_pool.defvjp(
    lambda x, kernel, layer: jax.vjp(_in_turn, x, kernel),
    lambda layer, pull_back, outputs: pull_back(outputs),
)
