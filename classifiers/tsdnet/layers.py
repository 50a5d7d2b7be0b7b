"""A zero-padded 3x3 convolution and 2x2 max-pooling, in the forms that a CPU computes fastest."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from data_pipelines import convolutions

# XLA's convolution is slow on an input with no more channels than this.
_FEW_CHANNELS = 4


@jax.custom_jvp
def _max_pool(x: jax.Array) -> jax.Array:
    return jnp.asarray(nn.max_pool(x, (2, 2), (2, 2)))


@_max_pool.defjvp
def _max_pool_jvp(
    inputs: tuple[jax.Array], changes: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    """`nn.max_pool` is the faster forwards, but its gradient is slow."""

    def of_pairs(x: jax.Array) -> jax.Array:
        batch, height, width, channels = x.shape
        x = x.reshape(batch, height // 2, 2, width // 2, 2, channels)
        x = jnp.maximum(x[:, :, 0], x[:, :, 1])
        return jnp.maximum(x[:, :, :, 0], x[:, :, :, 1])

    pooled, change = jax.jvp(of_pairs, inputs, changes)
    return pooled, change


def _as_matrix_product(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """The four outputs that a pooled pixel compares all come from one 4x4 block of the input."""
    batch, rows, columns, channels = len(x), x.shape[1] // 2, x.shape[2] // 2, x.shape[3]
    pairs = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))).reshape(
        batch, rows + 1, 2, columns + 1, -1
    )
    parts = [
        pairs[:, i // 2 : i // 2 + rows, i % 2, j : j + columns] for i in range(4) for j in (0, 1)
    ]
    # Without the barrier, XLA fuses this copy into a loop that moves one value at a time.
    blocks = jax.lax.optimization_barrier(jnp.concatenate(parts, axis=-1))
    shifted = [
        jnp.pad(kernel, ((i, 1 - i), (j, 1 - j), (0, 0), (0, 0))) for i in (0, 1) for j in (0, 1)
    ]
    taps = jnp.concatenate(shifted, axis=-1).reshape(16 * channels, -1)
    y = (blocks.reshape(-1, 16 * channels) @ taps).reshape(batch, rows, columns, 4, -1)
    return jnp.maximum(
        jnp.maximum(y[..., 0, :], y[..., 1, :]), jnp.maximum(y[..., 2, :], y[..., 3, :])
    )


def convolve_and_pool(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Of an NHWC input with even sides."""
    if x.shape[-1] <= _FEW_CHANNELS:
        return _as_matrix_product(x, kernel)
    return _max_pool(convolutions.same(x, kernel))
