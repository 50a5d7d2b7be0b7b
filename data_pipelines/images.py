"""The one image reader."""

import concurrent.futures
import contextlib
import dataclasses
import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from data_pipelines.errors import FlawbenchError

_STDERR = 2


def read_pixels(path: Path) -> np.ndarray:
    """A file's upright pixels as HWC uint8, uint16 or float in [0, 1], without alpha.

    Colour is RGB. A picture without colour has one channel, however it was stored.
    """
    try:
        pixels = cv2.imdecode(
            np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
        )
    except cv2.error:
        pixels = None
    if pixels is None:
        raise FlawbenchError(f"{path} can't be read: it is truncated, damaged or not an image")
    is_unit_float = pixels.dtype.kind == "f" and pixels.min() >= 0 and pixels.max() <= 1
    if pixels.dtype not in (np.uint8, np.uint16) and not is_unit_float:
        raise FlawbenchError(
            f"{path} holds {pixels.dtype} values with no known white level; "
            "save it with 8 or 16 bits, or as floats from 0 to 1"
        )
    channels = cv2.split(pixels)[::-1]
    is_grey = all(np.array_equal(channels[0], other) for other in channels[1:])
    return np.stack(channels[:1] if is_grey else channels, axis=-1)


def read_mask(path: Path) -> np.ndarray:
    """A mask as (height, width) booleans: any pixel that is not black is a defect."""
    return np.asarray(read_pixels(path).any(axis=-1))


@dataclasses.dataclass(frozen=True)
class ImageFile:
    """An image that has been read once, and what is needed of it without reading it again.

    Attributes:
        digest: Equal for files with the same pixels.
        peak_16_bit: The highest value in a 16-bit file, else 0.
        is_black: For a mask: it marks nothing.
    """

    path: Path
    height: int
    width: int
    channels: int
    digest: str
    peak_16_bit: int
    is_black: bool = False


class MaskedImage(NamedTuple):
    image: ImageFile
    mask: ImageFile


def _describe(path: Path) -> ImageFile:
    pixels = read_pixels(path)
    height, width, channels = pixels.shape
    digest = hashlib.sha256(f"{pixels.shape}{pixels.dtype}".encode() + pixels.tobytes())
    peak = int(pixels.max()) if pixels.dtype == np.uint16 else 0
    return ImageFile(path, height, width, channels, digest.hexdigest(), peak, not pixels.any())


@contextlib.contextmanager
def _decoders_silenced() -> Iterator[None]:
    """libpng prints its own complaint about a bad file, ahead of ours that names it."""
    original = os.dup(_STDERR)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), _STDERR)
        yield
    finally:
        os.dup2(original, _STDERR)
        os.close(original)


def survey(paths: Sequence[Path]) -> tuple[ImageFile, ...]:
    """Reads every file, so that a bad one is found before any work depends on it."""
    with _decoders_silenced(), concurrent.futures.ThreadPoolExecutor(max_workers=4) as threads:
        return tuple(threads.map(_describe, paths))
