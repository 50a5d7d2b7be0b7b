"""Convolutions of NHWC inputs, rearranged to need fewer multiplications on a CPU."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

# Winograd's F(4, 3), from Lavin and Gray (2016): how six rows of the input, the kernel's three
# rows and six rows of products are combined.
_INPUT_ROWS = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_KERNEL_ROWS = (
    np.array([(6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 24)]) / 24
)
_OUTPUT_ROWS = np.array(
    [(1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1)], np.float32
)
ROWS_AT_ONCE = len(_OUTPUT_ROWS)
# With more, a 4x4 kernel's 16 products are slower than one convolution.
_FEW_FEATURES = 4
_LAYOUT = ("NHWC", "HWIO", "NHWC")
_IS_FIRST = np.array([True, False])

Padding = tuple[int, int]


def convolve(
    x: jax.Array, kernel: jax.Array, stride: int, padding: Sequence[Padding], dilation: int = 1
) -> jax.Array:
    """XLA's own. `dilation` spreads the input, which makes it a transposed convolution."""
    return jax.lax.conv_general_dilated(
        x, kernel, (stride,) * 2, padding, (dilation,) * 2, dimension_numbers=_LAYOUT
    )


def _shifted(x: jax.Array, down: int, right: int = 0) -> jax.Array:
    return jax.lax.pad(x, 0.0, [(0, 0, 0), (down, -down, 0), (right, -right, 0), (0, 0, 0)])


def _total(terms: Sequence[jax.Array]) -> jax.Array:
    return functools.reduce(jnp.add, terms)


def _mix(weights: Sequence[float], rows: Sequence[jax.Array]) -> jax.Array:
    return _total([weight * row for weight, row in zip(weights, rows, strict=True) if weight])


def winograd(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A zero-padded 3x3 convolution that gets four rows from six 1x3 convolutions, not twelve.

    Combining columns too would save more products, but cost more than that in copies.
    """
    batch, height, width, channels = x.shape
    groups = x.reshape(batch, -1, ROWS_AT_ONCE, width, channels)
    rows = [groups[:, :, i] for i in range(ROWS_AT_ONCE)]
    rows = [_shifted(rows[-1], 1), *rows, _shifted(rows[0], -1)]
    outputs = []
    for i, weights in enumerate(_INPUT_ROWS):
        taps = _mix(_KERNEL_ROWS[i].tolist(), jnp.split(kernel, 3))
        product = convolve(_mix(weights, rows), taps, 1, ((0, 0), (1, 1)))
        outputs.append(product[:, :, None] * _OUTPUT_ROWS[None, None, :, i, None, None])
    return _total(outputs).reshape(batch, height, width, -1)


def direct(
    padded: jax.Array, kernel: jax.Array, stride: int, *, phases: int = 1
) -> list[jax.Array]:
    """For a padded input of few channels, as elementwise arithmetic that XLA fuses onwards.

    With two `phases`, it gives the four results that start at the pixels of the first 2x2 block.
    """
    (side, _, channels, _), (_, height, width, _) = kernel.shape, padded.shape
    spare = side + phases - 2

    def product(top: int, left: int, row: int, column: int, channel: int) -> jax.Array:
        top, left = top + row, left + column
        seen = padded[:, top : top + height - spare : stride, left : left + width - spare : stride]
        return seen[..., channel : channel + 1] * kernel[None, row, None, column, None, channel]

    taps = list(np.ndindex(side, side, channels))
    starts = np.ndindex(phases, phases)
    return [_total([product(*start, *tap) for tap in taps]) for start in starts]


def _tap_product(x: jax.Array, kernel: jax.Array, row: int, column: int) -> jax.Array:
    return (x.reshape(-1, x.shape[-1]) @ kernel[row, column]).reshape(*x.shape[:3], -1)


def _tap_products(x: jax.Array, kernel: jax.Array) -> Callable[[int, int], jax.Array]:
    """`_tap_product` for any row and column, from one product. It suits few output channels."""
    side, _, channels, _ = kernel.shape
    products = x.reshape(-1, channels) @ kernel.transpose(2, 0, 1, 3).reshape(channels, -1)
    by_tap = products.reshape(*x.shape[:3], side * side, -1)
    return lambda row, column: by_tap[..., side * row + column, :]


def narrowing(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A zero-padded 3x3 convolution to fewer channels, which shifts outputs in place of inputs."""
    product = _tap_products(x, kernel)
    return _total([_shifted(product(i, j), 1 - i, 1 - j) for i, j in np.ndindex(3, 3)])


def paired(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """The same for an even width and few channels: two pixels at once, as twice the channels."""
    shifts = [jnp.pad(kernel, ((0, 0), (i, 1 - i), (0, 0), (0, 0))) for i in range(2)]
    pairs = jax.lax.conv_general_dilated(
        x, jnp.concatenate(shifts, axis=-1), (1, 2), ((1, 1), (1, 1)), dimension_numbers=_LAYOUT
    )
    return pairs.reshape(*x.shape[:3], -1)


def transposed(x: jax.Array, kernel: jax.Array, offset: int) -> jax.Array:
    """At stride 2, without multiplying the zeros that XLA's own form puts between the pixels."""
    batch, height, width, _ = x.shape
    if len(kernel) == 4 and kernel.shape[-1] > _FEW_FEATURES:
        return _depth_to_space(x, kernel)
    # For even and odd outputs along an axis: each tap, and how far its product moves.
    on_grid, between = [(1, 0)], [(0, offset), (2, offset - 1)]
    taps = (between, on_grid) if offset else (on_grid, between)
    product: Callable[[int, int], jax.Array] = functools.partial(_tap_product, x, kernel)
    if len(kernel) == 4:
        taps, product = ([(0, 1), (2, 0)], [(1, 0), (3, -1)]), _tap_products(x, kernel)

    def phase(rows: list[tuple[int, int]], columns: list[tuple[int, int]]) -> jax.Array:
        terms = [_shifted(product(i, j), down, right) for i, down in rows for j, right in columns]
        return _total(terms)[:, :, None, :, None]

    # XLA fuses a choice into what follows, where it would copy a concatenation.
    (a, b), (c, d) = ([phase(rows, columns) for columns in taps] for rows in taps)
    is_top, is_left = _IS_FIRST.reshape(1, 1, 2, 1, 1, 1), _IS_FIRST.reshape(1, 1, 1, 1, 2, 1)
    blocks = jnp.where(is_top, jnp.where(is_left, a, b), jnp.where(is_left, c, d))
    return blocks.reshape(batch, 2 * height, 2 * width, -1)


def _depth_to_space(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A 4x4 transposed convolution, as a 2x2 one to four times the channels."""
    *_, channels, features = kernel.shape
    # Along each axis, neighbouring outputs use the even and the odd taps.
    taps = kernel.reshape(2, 2, 2, 2, channels, features)[:, ::-1, :, ::-1]
    taps = taps.transpose(0, 2, 4, 1, 3, 5).reshape(2, 2, channels, 4 * features)
    phases = convolve(x, taps, 1, ((1, 1), (1, 1)))
    batch, height, width, _ = phases.shape
    phases = phases.reshape(batch, height, width, 2, 2, features).transpose(0, 1, 3, 2, 4, 5)
    return phases.reshape(batch, 2 * height, 2 * width, features)[:, 1:-1, 1:-1]
