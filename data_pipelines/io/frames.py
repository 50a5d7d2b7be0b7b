"""Images that a program hands over in memory: arrays, Pillow images and encoded files."""

import io
import os
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from PIL import Image, ImageOps, ImageSequence

from flawbench_core.errors import FlawbenchError

_ENCODED = (bytes, bytearray, memoryview)
# NumPy would give these modes' palette indices, inks or bits, not their colours.
_INDIRECT_MODES = ("1", "P", "PA", "LA", "CMYK", "YCbCr", "HSV", "LAB")


def _is_one(images: Any) -> bool:
    is_whole = isinstance(images, (str, os.PathLike, *_ENCODED)) or hasattr(images, "read")
    return is_whole or not isinstance(images, Iterable)


def is_stream(images: Any) -> bool:
    """Whether its items come one by one, so that each may overwrite the last, or never end."""
    return not (_is_one(images) or isinstance(images, list | tuple | np.ndarray | jax.Array))


def items_of(images: Any) -> Iterable[Any]:
    """Paths and single images. A stream is not read ahead."""
    if isinstance(images, ImageSequence.Iterator):
        return (page.copy() for page in images)
    if not isinstance(images, np.ndarray | jax.Array):
        return [images] if _is_one(images) else images
    if images.ndim == 3 and images.shape[0] == 3 and images.shape[-1] > 4:
        raise FlawbenchError(
            f"an array of shape {images.shape} could be one colour image or three grey ones; "
            "put its channels last, or pass a list"
        )
    is_one = images.ndim < 3 or (images.ndim == 3 and images.shape[-1] <= 4)
    return [images] if is_one else list(np.asarray(images))


def _upright(image: Image.Image) -> Image.Image:
    # The further frames of a camera's JPEG are previews.
    if (count := getattr(image, "n_frames", 1)) > 1 and image.format != "MPO":
        raise FlawbenchError(
            f"it has {count} frames; pass PIL.ImageSequence.Iterator(image) to judge each"
        )
    image = ImageOps.exif_transpose(image)
    if image.mode in _INDIRECT_MODES:
        return image.convert("RGBA" if image.has_transparency_data else "RGB")
    return image


def content_of(item: Any, *, copy: bool) -> np.ndarray | bytes:
    """One image's pixels, or its file's bytes. With `copy`, its owner may then reuse it."""
    if isinstance(item, Image.Image):
        return np.asarray(_upright(item))
    if isinstance(item, io.TextIOBase):
        raise FlawbenchError("it is open as text; open it with 'rb'")
    if hasattr(item, "read"):
        # A buffer that has just been written to stands at its end.
        item = item.getvalue() if isinstance(item, io.BytesIO) else item.read()
    # OpenCV's `imencode` gives a file's bytes as an array.
    is_buffer = isinstance(item, np.ndarray) and item.dtype == np.uint8
    if (is_buffer or isinstance(item, _ENCODED)) and memoryview(item).ndim == 1:
        return bytes(item)
    return np.asarray(item).copy() if copy else np.asarray(item)
