"""Convolutions of NHWC inputs. A CPU gets rearranged forms, and any other device XLA's own.

Kernels are 3x3. At stride 2, `offset` is the pixel of each pair, 0 or 1, on which the coarse grid
sits. There a kernel may also be 4x4, with an offset of 0: its grid sits between the two.

An input's gradient is another of these convolutions, so derivatives are reverse-mode only.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from flawbench_core.nn import cpu_convolutions
from flawbench_core.nn.cpu_convolutions import Padding, convolve

# With fewer pixels, or channels, rearranging costs more than it saves.
_FEWEST_PIXELS, _WINOGRAD_CHANNELS = 1024, 32
# Eigen's convolution spends most of its time on copying, with so few channels.
_NARROW = 8
_SAME = ((1, 1), (1, 1))

Pair = tuple[jax.Array, jax.Array]


def _halving(kernel: jax.Array, offset: int) -> tuple[Padding, Padding]:
    return _SAME if len(kernel) == 4 else ((1 - offset, offset),) * 2


def _strided(
    x: jax.Array, kernel: jax.Array, stride: int, padding: tuple[Padding, Padding]
) -> jax.Array:
    if x.shape[-1] > 1:
        return convolve(x, kernel, stride, padding)
    return cpu_convolutions.direct(jnp.pad(x, ((0, 0), *padding, (0, 0))), kernel, stride)[0]


def _fastest_on_a_cpu(x: jax.Array, kernel: jax.Array) -> Callable[..., jax.Array] | None:
    """Of the forms of a convolution that keeps the size. None for XLA's own."""
    channels, features = kernel.shape[2:]
    if channels == 1 or x.size < _FEWEST_PIXELS * channels:
        return None
    if channels >= 4 * features:
        return cpu_convolutions.narrowing
    if channels * features <= _NARROW**2 and x.shape[2] % 2 == 0:
        return cpu_convolutions.paired
    is_wide = min(channels, features) >= _WINOGRAD_CHANNELS
    is_whole = x.shape[1] % cpu_convolutions.ROWS_AT_ONCE == 0
    return cpu_convolutions.winograd if is_wide and is_whole else None


def plain_same(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """`same`, never rearranged."""
    return _strided(x, kernel, 1, _SAME)


@jax.custom_vjp
def same(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A zero-padded convolution that keeps the size."""
    if not (rearranged := _fastest_on_a_cpu(x, kernel)):
        return plain_same(x, kernel)
    return jax.lax.platform_dependent(x, kernel, cpu=rearranged, default=plain_same)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def down(x: jax.Array, kernel: jax.Array, offset: int) -> jax.Array:
    """A stride-2 convolution of an input with even sides."""
    return _strided(x, kernel, 2, _halving(kernel, offset))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def up(x: jax.Array, kernel: jax.Array, offset: int) -> jax.Array:
    """A stride-2 transposed convolution. It equals `nn.ConvTranspose`, which is slow on a CPU."""
    padding = [(after + 1, before + 1) for before, after in _halving(kernel, offset)]
    plain = functools.partial(convolve, stride=1, padding=padding, dilation=2)
    rearranged = functools.partial(cpu_convolutions.transposed, offset=offset)
    return jax.lax.platform_dependent(x, kernel, cpu=rearranged, default=plain)


def _transposed(kernel: jax.Array) -> jax.Array:
    return kernel[::-1, ::-1].swapaxes(2, 3)


def _kernel_gradient(
    inputs: Pair, outputs: jax.Array, stride: int, padding: tuple[Padding, Padding]
) -> jax.Array:
    kernel = inputs[1]
    # XLA transposes both, and without the barrier recomputes them inside those slow copies.
    x, outputs = jax.lax.optimization_barrier((inputs[0], outputs))
    return jax.linear_transpose(lambda k: convolve(x, k, stride, padding), kernel)(outputs)[0]


def _same_backward(inputs: Pair, outputs: jax.Array) -> Pair:
    return same(outputs, _transposed(inputs[1])), _kernel_gradient(inputs, outputs, 1, _SAME)


def _down_backward(offset: int, inputs: Pair, outputs: jax.Array) -> Pair:
    by_kernel = _kernel_gradient(inputs, outputs, 2, _halving(inputs[1], offset))
    return up(outputs, _transposed(inputs[1]), offset), by_kernel


def _up_backward(offset: int, inputs: Pair, outputs: jax.Array) -> Pair:
    x, kernel = inputs[0], _transposed(inputs[1])
    by_kernel = _kernel_gradient((outputs, kernel), x, 2, _halving(kernel, offset))
    return down(outputs, kernel, offset), _transposed(by_kernel)


same.defvjp(lambda x, kernel: (same(x, kernel), (x, kernel)), _same_backward)
down.defvjp(lambda x, kernel, offset: (down(x, kernel, offset), (x, kernel)), _down_backward)
up.defvjp(lambda x, kernel, offset: (up(x, kernel, offset), (x, kernel)), _up_backward)
