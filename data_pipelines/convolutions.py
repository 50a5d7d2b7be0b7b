"""Convolutions of NHWC inputs, with gradients in the forms that a CPU computes fastest.

XLA takes a kernel's gradient as a convolution with a window as large as the image, at half the
speed of the matrix products used here.

Kernels are 3x3. At stride 2, `offset` is the pixel of each pair, 0 or 1, on which the coarse grid
sits. There a kernel may also be 4x4, with an offset of 0: its grid sits between the two.
"""

import functools

import jax
import jax.numpy as jnp

Padding = tuple[int, int]


def _convolve(x: jax.Array, kernel: jax.Array, stride: int, padding: Padding) -> jax.Array:
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), (padding, padding), dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _kernel_gradient(x: jax.Array, outputs: jax.Array, stride: int, padding: Padding) -> jax.Array:
    """The gradient of sum(`_convolve`(x, kernel) * outputs), one row of the kernel at a time."""
    (_, height, width, channels), side = x.shape, sum(padding) + stride
    padded = jnp.pad(x, ((0, 0), padding, padding, (0, 0)))

    def tap(column: int) -> jax.Array:
        return jax.lax.slice_in_dim(padded, column, column + width - stride + 1, stride, axis=2)

    # Without the barriers, XLA fuses these copies into loops that move one value at a time.
    taps = jax.lax.optimization_barrier([tap(column) for column in range(side)])
    windows = jax.lax.optimization_barrier(jnp.concatenate(taps, axis=-1))
    rows = (windows[:, row : row + height - stride + 1 : stride] for row in range(side))
    outputs = outputs.reshape(-1, outputs.shape[-1]).T
    products = jnp.stack([outputs @ row.reshape(-1, side * channels) for row in rows])
    return products.transpose(0, 2, 1).reshape(side, side, channels, -1)


def _transposed(kernel: jax.Array) -> jax.Array:
    return kernel[::-1, ::-1].swapaxes(2, 3)


def _padding(kernel: jax.Array, offset: int) -> Padding:
    return (1, 1) if len(kernel) == 4 else (1 - offset, offset)


def _subpixel(x: jax.Array, kernel: jax.Array, offset: int) -> jax.Array:
    side, _, channels, features = kernel.shape
    padding = _padding(kernel, offset)[::-1]
    # Along each axis, neighbouring outputs use the even and the odd taps.
    taps = kernel if side == 4 else jnp.pad(kernel, (padding, padding, (0, 0), (0, 0)))
    taps = taps.reshape(2, 2, 2, 2, channels, features)[:, ::-1, :, ::-1]
    taps = taps.transpose(0, 2, 4, 1, 3, 5).reshape(2, 2, channels, 4 * features)
    phases = _convolve(x, taps, 1, padding)
    batch, height, width, _ = phases.shape
    phases = phases.reshape(batch, height, width, 2, 2, features).transpose(0, 1, 3, 2, 4, 5)
    fine = phases.reshape(batch, 2 * height, 2 * width, features)
    return fine[:, 1:-1, 1:-1] if side == 4 else fine


@jax.custom_vjp
def same(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A zero-padded convolution that keeps the size."""
    return _convolve(x, kernel, 1, (1, 1))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def down(x: jax.Array, kernel: jax.Array, offset: int) -> jax.Array:
    """A stride-2 convolution of an input with even sides."""
    return _convolve(x, kernel, 2, _padding(kernel, offset))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def up(x: jax.Array, kernel: jax.Array, offset: int) -> jax.Array:
    """A stride-2 transposed convolution, as a 2x2 convolution and depth-to-space.

    It equals `nn.ConvTranspose`, whose zero-stuffed input is far slower on a CPU.
    """
    return _subpixel(x, kernel, offset)


Pair = tuple[jax.Array, jax.Array]


def _same_backward(inputs: Pair, outputs: jax.Array) -> Pair:
    x, kernel = inputs
    return same(outputs, _transposed(kernel)), _kernel_gradient(x, outputs, 1, (1, 1))


def _down_backward(offset: int, inputs: Pair, outputs: jax.Array) -> Pair:
    x, kernel = inputs
    by_kernel = _kernel_gradient(x, outputs, 2, _padding(kernel, offset))
    return up(outputs, _transposed(kernel), offset), by_kernel


def _up_backward(offset: int, inputs: Pair, outputs: jax.Array) -> Pair:
    x, kernel = inputs
    by_kernel = _transposed(_kernel_gradient(outputs, x, 2, _padding(kernel, offset)))
    return down(outputs, _transposed(kernel), offset), by_kernel


same.defvjp(lambda x, kernel: (same(x, kernel), (x, kernel)), _same_backward)
down.defvjp(lambda x, kernel, offset: (down(x, kernel, offset), (x, kernel)), _down_backward)
up.defvjp(lambda x, kernel, offset: (up(x, kernel, offset), (x, kernel)), _up_backward)


def mean_3x3(x: jax.Array) -> jax.Array:
    """`nn.avg_pool` over zero-padded 3x3 windows, whose own form is several times slower."""
    padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    rows = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    return (rows[:, :, :-2] + rows[:, :, 1:-1] + rows[:, :, 2:]) / 9
