"""The one image reader."""

import concurrent.futures
import dataclasses
import functools
import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from data_pipelines import MOST_PIXELS
from data_pipelines.io.appearance import Appearance, appearance_of
from data_pipelines.io.decoders.decoding import decode, decoders_silenced, read_file, within_memory
from data_pipelines.io.decoders.formats import too_large
from data_pipelines.io.masks import IgnoredArea, marks_of, require_not_inverted
from flawbench_core.errors import FlawbenchError

# Each thread holds several copies of a picture, which may have 50 million pixels.
_DECODING_THREADS = 2

_Found = TypeVar("_Found")


def as_pixels(array: np.ndarray, name: object) -> np.ndarray:
    """A grey, RGB or RGBA array in the form that `read_pixels` gives."""
    if not array.size or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise FlawbenchError(
            f"{name} has the shape {array.shape}; an image is (height, width), "
            "or (height, width, channels) with 1, 3 or 4 channels"
        )
    if array.shape[0] * array.shape[1] > MOST_PIXELS:
        raise too_large(name)
    pixels = np.atleast_3d(array)[..., :3].astype(array.dtype.newbyteorder("="), copy=False)
    if pixels.dtype.kind == "f" and pixels.min() >= 0 and pixels.max() <= 1:
        pixels = pixels.astype(np.float32, copy=False)
    elif pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise FlawbenchError(f"{name} holds values that are not finite numbers")
    elif pixels.dtype not in (np.uint8, np.uint16):
        raise FlawbenchError(
            f"{name} holds {pixels.dtype} values with no known white level; "
            "save it with 8 or 16 bits, unsigned, or as floats from 0 to 1"
        )
    first, *others = np.moveaxis(pixels, -1, 0)
    is_grey = all(np.array_equal(first, other) for other in others)
    return np.ascontiguousarray(pixels[..., :1] if is_grey else pixels)


def read_pixels(path: Path) -> np.ndarray:
    """A file's upright pixels as HWC uint8, uint16 or float in [0, 1], without alpha.

    Colour is RGB. A picture without colour has one channel, however it was stored.
    """
    return pixels_of(Picture(path, read_file(path)))


def read_image(path: str | os.PathLike[str]) -> np.ndarray:
    """Reads a file as an upright (height, width, channels) float32 image in [0, 1].

    Colour is RGB, without alpha. An image without colour has one channel, however it was stored.
    8-bit values are divided by 255 and 16-bit values by 65,535.

    Raises:
        FlawbenchError: If the file is missing, damaged or no image.
    """
    pixels = read_pixels(Path(path))
    white = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1
    return np.asarray(np.divide(pixels, white, dtype=np.float32))


@dataclasses.dataclass(frozen=True)
class ImageFile:
    """An image that has been read once, and what is needed of it without reading it again.

    Attributes:
        digest: Equal for files with the same pixels.
        is_black: For a mask: it marks nothing.
        held: The pixels of an image that came as an array or as bytes. Its path is only a name.
    """

    path: Path
    height: int
    width: int
    channels: int
    digest: str
    is_black: bool
    appearance: Appearance = dataclasses.field(compare=False, repr=False)
    held: np.ndarray | None = dataclasses.field(default=None, compare=False, repr=False)

    def pixels(self) -> np.ndarray:
        return read_pixels(self.path) if self.held is None else self.held

    def marks(self) -> np.ndarray:
        """For a mask, (height, width) booleans."""
        return marks_of(read_file(self.path) if self.held is None else self.held, self.path)


class MaskedImage(NamedTuple):
    image: ImageFile
    mask: ImageFile


class Picture(NamedTuple):
    """An image that is not a file, with a name for it: an array, or the bytes of a file."""

    path: Path
    pixels: np.ndarray | bytes


def pixels_of(source: Path | Picture) -> np.ndarray:
    if not isinstance(source, Picture):
        return read_pixels(source)
    path, content = source
    with within_memory(path):
        array = decode(content, path).colours if isinstance(content, bytes) else content
        return as_pixels(array, path)


def _describe(source: Path | Picture, pixels: np.ndarray, ignored: IgnoredArea | None) -> ImageFile:
    height, width, channels = pixels.shape
    digest = hashlib.sha256(f"{pixels.shape}{pixels.dtype}".encode())
    digest.update(pixels.data)
    path, held = (source.path, pixels) if isinstance(source, Picture) else (source, None)
    facts = (digest.hexdigest(), not pixels.any())
    return ImageFile(path, height, width, channels, *facts, appearance_of(pixels, ignored), held)


def _image(source: Path | Picture, ignored: IgnoredArea | None) -> ImageFile:
    return _describe(source, pixels_of(source), ignored)


def _image_or_error(
    source: Path | Picture, ignored: IgnoredArea | None
) -> ImageFile | FlawbenchError:
    try:
        return _image(source, ignored)
    except FlawbenchError as error:
        # A new one, because the traceback would keep the file's bytes alive.
        return FlawbenchError(*error.args)


def _mask(source: Path | Picture, *, of_defects: bool) -> ImageFile:
    path, content = source if isinstance(source, Picture) else (source, read_file(source))
    marks = marks_of(content, path)
    if of_defects:
        require_not_inverted(marks, path)
    return _describe(source, np.ascontiguousarray(marks[..., None] * np.uint8(255)), None)


def _on_threads(
    read: Callable[[Path | Picture], _Found], sources: Sequence[Path | Picture]
) -> tuple[_Found, ...]:
    with decoders_silenced(), concurrent.futures.ThreadPoolExecutor(_DECODING_THREADS) as threads:
        return tuple(threads.map(read, sources))


def scan_images(
    sources: Sequence[Path | Picture], ignored: IgnoredArea | None = None
) -> tuple[ImageFile, ...]:
    """Reads every file, so that a bad one is found before any work depends on it."""
    return _on_threads(functools.partial(_image, ignored=ignored), sources)


def scan_each(
    sources: Sequence[Path | Picture], ignored: IgnoredArea | None = None
) -> tuple[ImageFile | FlawbenchError, ...]:
    """As `scan_images`, but a bad file gives its error, and stops no other."""
    return _on_threads(functools.partial(_image_or_error, ignored=ignored), sources)


def scan_masks(
    sources: Sequence[Path | Picture], *, of_defects: bool = True
) -> tuple[ImageFile, ...]:
    """As `scan_images`, by what each mask marks. A mask of defects must not look inverted."""
    return _on_threads(functools.partial(_mask, of_defects=of_defects), sources)
