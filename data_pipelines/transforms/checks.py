"""Checks on the arguments of the exported functions. Each failure is a `ValueError`.

Shapes and dtypes are always checked. Values are checked only where they are concrete, so a
traced function gains no operation and never waits for its device.
"""

import math
from collections.abc import Collection
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

Kind = Literal["floats", "integers", "booleans", "numbers"]

_DTYPES: dict[Kind, tuple[Any, ...]] = {
    "floats": (jnp.floating,),
    "integers": (jnp.integer,),
    "booleans": (jnp.bool,),
    "numbers": (jnp.floating, jnp.integer, jnp.bool),
}
# More is taken for a mistake: channels that come first, or a batch of images without channels.
_MOST_CHANNELS = 4
# Resampling and blending leave values slightly outside their range.
_ROUNDING = 1e-3
_HWC = ("height", "width", "channels")


def concrete(array: Any) -> np.ndarray | None:
    """The values, or None while they are being traced."""
    return None if isinstance(array, jax.core.Tracer) else np.asarray(array)


def _as_array(name: str, value: Any) -> Any:
    array = value if isinstance(value, jax.Array) else np.asarray(value)
    if isinstance(array, np.ndarray) and array.dtype.kind in "OSU":
        raise ValueError(f"{name} must be an array of numbers, not {type(value).__name__}")
    return array


def checked_array(name: str, value: Any, axes: tuple[str | int, ...], kind: Kind) -> Any:
    """The value as a JAX or NumPy array, with these axes, none of them empty.

    An axis is a name, for any length, or a length. A first axis of "..." stands for any others.
    """
    array, is_open = _as_array(name, value), axes[:1] == ("...",)
    last = axes[1:] if is_open else axes
    has_rank = array.ndim >= len(last) if is_open else array.ndim == len(last)
    lengths = zip(last[::-1], array.shape[::-1], strict=False)
    if not (has_rank and array.size and all(isinstance(x, str) or x == n for x, n in lengths)):
        expected = ", ".join(map(str, axes)) + ("," if len(axes) == 1 else "")
        raise ValueError(f"{name} must have the shape ({expected}), not {array.shape}")
    if not any(jnp.issubdtype(array.dtype, dtype) for dtype in _DTYPES[kind]):
        raise ValueError(f"{name} must hold {kind}, not {array.dtype}")
    return array


def require_range(name: str, array: Any, low: float, high: float, *, advice: str = "") -> None:
    """NaN passes, since it marks a fault that should reach the result."""
    if (values := concrete(array)) is None:
        return
    least, most = (float(extreme.reduce(values, axis=None)) for extreme in (np.fmin, np.fmax))
    if least < low - _ROUNDING or most > high + _ROUNDING:
        raise ValueError(
            f"{name} must lie in [{low:g}, {high:g}], not [{least:g}, {most:g}]"
            + (f"; {advice}" if advice else "")
        )


def checked_image(name: str, value: Any, *, batch: bool = False, any_range: bool = False) -> Any:
    """An HWC image, or an NHWC `batch`, of floats in [0, 1], or with `any_range` of any numbers."""
    array, axes = _as_array(name, value), ("n", *_HWC) if batch else _HWC
    if array.ndim != len(axes) or array.shape[-1] > _MOST_CHANNELS:
        if array.ndim > len(axes):
            advice = "use jax.vmap for more axes"
        elif array.ndim == len(axes):
            advice = "channels come last, and a grey image has an axis for its one"
        elif batch and array.ndim == 3 and array.shape[-1] <= _MOST_CHANNELS:
            advice = "make a batch of one image with x[None]"
        else:
            advice = "give grey values a channel axis with x[..., None]"
        raise ValueError(
            f"{name} must have the shape ({', '.join(axes)}) with 1 to {_MOST_CHANNELS} channels, "
            f"not {array.shape}; {advice}"
        )
    checked_array(name, array, axes, "numbers")
    if not any_range:
        if not jnp.issubdtype(array.dtype, jnp.floating):
            raise ValueError(
                f"{name} must hold floats in [0, 1], not {array.dtype}; divide by the white level"
            )
        require_range(name, array, 0, 1, advice="divide by the white level, or clip")
    return array


def checked_batch(
    name: str, value: Any, *, multiple: int, least: int = 1, channels: int | None = None
) -> jax.Array:
    """A network's NHWC input. Its sides are at least `least`, and `multiple` divides them."""
    array = checked_image(name, value, batch=True)
    if any(side % multiple or side < least for side in array.shape[1:3]):
        bound = f" and at least {least}" if least > multiple else ""
        raise ValueError(
            f"{name} must have a height and width that are multiples of {multiple}{bound}, "
            f"not {array.shape[1:3]}"
        )
    if channels not in (None, array.shape[-1]):
        raise ValueError(
            f"{name} must have the network's channels={channels}, not {array.shape[-1]}"
        )
    # The convolutions don't promote half precision to their kernels' dtype.
    return jnp.asarray(array, jnp.result_type(array, jnp.float32))


def require_whole(name: str, value: object, low: int = 1, high: float = math.inf) -> None:
    """For a size or a count, which fixes a shape and so can't be traced."""
    if not isinstance(value, int | np.integer) or not low <= value <= high:
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        advice = "; make it static under jit" if isinstance(value, jax.core.Tracer) else ""
        raise ValueError(f"{name} must be an int {span}, not {value!r}{advice}")


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    """For an option with a few values."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
