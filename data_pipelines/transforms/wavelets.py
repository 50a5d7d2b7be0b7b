"""The one-level two-dimensional wavelet transform, on PyWavelets' filter banks."""

import jax
import jax.numpy as jnp
import pywt
from jax.typing import ArrayLike

from data_pipelines.transforms.checks import (
    checked_image,
)
from flawbench_core.errors import FlawbenchError

BANDS = ("low", "horizontal", "vertical", "diagonal")


def require_wavelet(name: str, error: type[Exception] = FlawbenchError) -> None:
    """Raises `error` unless this is the name of a discrete wavelet."""
    if name not in pywt.wavelist(kind="discrete"):
        raise error(
            f"unknown wavelet '{name}'; choose a discrete one of PyWavelets', "
            "such as haar, db2, sym4, coif1 or bior2.2"
        )


def _split(x: jax.Array, wavelet: str, axis: int) -> tuple[jax.Array, jax.Array]:
    """The low and high halves along an axis.

    These are sums of slices, because a GPU would round a convolution's inputs to TF32.
    """
    bank, side = pywt.Wavelet(wavelet), x.shape[axis]
    margin = bank.dec_len - 2
    padding = [(0, 0)] * x.ndim
    padding[axis] = (margin, margin + side % 2)
    padded = jnp.pad(x, padding, mode="symmetric")
    pairs = padded.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :])
    length = (side + bank.dec_len - 1) // 2

    def filtered(taps: list[float]) -> jax.Array:
        terms = [
            tap * pairs[(slice(None),) * axis + (slice(i // 2, i // 2 + length), i % 2)]
            for i, tap in enumerate(reversed(taps))
        ]
        return sum(terms[1:], terms[0])

    return filtered(bank.dec_lo), filtered(bank.dec_hi)


def dwt2(image: ArrayLike, wavelet: str = "haar") -> jax.Array:
    """One level of the discrete wavelet transform of each channel, equal to `pywt.dwt2`'s.

    Args:
        image: (height, width, channels), of any range and dtype. It is mirrored at its edges.
        wavelet: The name of one of PyWavelets' discrete wavelets.

    Returns:
        (4, rows, columns, channels) floats: the low, horizontal, vertical and diagonal bands.
        A filter of n taps gives (side + n - 1) // 2 coefficients, so Haar's halves an even side.
    """
    pixels = checked_image("image", image, any_range=True)
    require_wavelet(wavelet, ValueError)
    (low, vertical), (horizontal, diagonal) = (
        _split(half, wavelet, axis=1) for half in _split(pixels, wavelet, axis=0)
    )
    return jnp.stack([low, horizontal, vertical, diagonal])
