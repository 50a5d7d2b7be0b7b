"""From a file, or its bytes, to one upright picture: TIFF by tifffile, and the rest by OpenCV."""

import contextlib
import errno
import io
import os
import re
import stat
import struct
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from data_pipelines.io.decoders import formats
from data_pipelines.io.decoders.formats import Decoded, upright, with_white
from flawbench_core.errors import FlawbenchError

_STDERR = 2
# OpenCV decodes no longer file.
_MOST_BYTES = 2**31 - 1
_ORIENTATION = 0x0112
_PNM_NUMBER = rb"(?:\s|#[^\r\n]*+)++(\d{1,9})"
_PNM_HEADER = re.compile(rb"P([2356])" + 3 * _PNM_NUMBER + rb"\s")


class _Silence:
    """The first thread in closes stderr, and the last one out restores it."""

    def __init__(self) -> None:
        self._lock, self._users, self._original = threading.Lock(), 0, _STDERR

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                with open(os.devnull, "wb") as nowhere:
                    self._original = os.dup(_STDERR)
                    os.dup2(nowhere.fileno(), _STDERR)
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                os.dup2(self._original, _STDERR)
                os.close(self._original)


_SILENCE = _Silence()


def decoders_silenced() -> contextlib.AbstractContextManager[None]:
    """libpng prints its own complaint about a bad file, ahead of ours that names it."""
    return _SILENCE


@contextlib.contextmanager
def within_memory(name: object) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise FlawbenchError(f"{name} is too large for this machine's memory") from None


def read_file(path: Path) -> bytes:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise formats.unreadable(path, "it is a folder")
        # Opening a pipe would wait for a writer.
        if not stat.S_ISREG(status.st_mode):
            raise formats.unreadable(path, "it is a pipe or a device, not a file")
        if status.st_size > _MOST_BYTES:
            raise formats.too_large(path)
        with within_memory(path):
            return path.read_bytes()
    except PermissionError:
        raise formats.unreadable(path, "there is no permission to read it") from None
    except OSError as error:
        cause = error.strerror or str(error)
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            cause = "it is a broken link" if os.path.islink(path) else "it does not exist"
        raise formats.unreadable(path, cause) from None


@contextlib.contextmanager
def _described(data: bytes, name: Path, kind: str) -> Iterator[Any]:
    """Pillow's view of a file, for what OpenCV doesn't tell: frames, a palette, transparency."""
    # Few images need it, so it loads late.
    from PIL import Image

    Image.init()
    try:
        # `Image.open` would apply a lower size limit than ours.
        with Image.OPEN[kind][0](io.BytesIO(data), "") as image:
            yield image
    except Image.DecompressionBombError:
        raise formats.too_large(name) from None
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, RuntimeError) as error:
        raise formats.damaged(name) from error


def _png_chunks(data: bytes, name: Path) -> Iterator[bytes]:
    at, chunk = 8, b""
    while chunk != b"IEND" and at + 8 <= len(data):
        length, chunk = struct.unpack_from(">I4s", data, at)
        # OpenCV would fill as much memory as a damaged length asks for, up to 4 GB.
        if at + length > len(data):
            raise formats.damaged(name)
        at += length + 12
        yield chunk


def _may_be_animated(data: bytes, name: Path, kind: str) -> bool:
    if kind == "PNG":
        return b"acTL" in set(_png_chunks(data, name))
    return kind in ("GIF", "AVIF") or (kind == "WEBP" and data[30:34] in (b"ANIM", b"ICCP"))


def _with_maxval(colours: np.ndarray, data: bytes, name: Path) -> np.ndarray:
    """A PGM or PPM file states its white, and may be followed by more."""
    if not (header := _PNM_HEADER.match(data)):
        return colours
    is_binary, size = header[1] in b"56", header.end() + colours.nbytes
    if is_binary and data.startswith(data[:2], size):
        raise formats.several(name, max(2, len(data) // size), "frames")
    # OpenCV scales only 8-bit text.
    is_scaled = not is_binary and colours.dtype == np.uint8
    return colours if is_scaled else with_white(colours, int(header[4]))


def _by_opencv(data: bytes, name: Path, kind: str) -> np.ndarray:
    may_be_animated = _may_be_animated(data, name, kind)
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    if kind == "AVIF":
        # It may be turned by a box of its own, which OpenCV overlooks.
        flags |= cv2.IMREAD_IGNORE_ORIENTATION
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error as error:
        if "CV_IO_MAX_IMAGE" in str(error):
            raise formats.too_large(name) from None
        if error.code == cv2.Error.StsNoMem:
            raise MemoryError from None
        pixels = None
    if pixels is None:
        raise formats.undecodable(data, name)
    colours = np.atleast_3d(pixels)[..., ::-1]
    if may_be_animated:
        with _described(data, name, kind) as image:
            if image.n_frames > 1:
                raise formats.several(name, image.n_frames, "frames")
            if kind == "AVIF":
                colours = upright(colours, image.getexif().get(_ORIENTATION, 1))
    return _with_maxval(colours, data, name) if kind == "PNM" else colours


def _layers(colours: np.ndarray, data: bytes, name: Path, kind: str) -> Decoded:
    alpha = indices = None
    if kind in ("PNG", "GIF", "BMP", "WEBP", "AVIF", "JPEG2000"):
        with _described(data, name, kind) as image:
            if image.has_transparency_data or image.mode == "P":
                turn = image.getexif().get(_ORIENTATION, 1)
                if image.mode == "P":
                    indices = upright(np.asarray(image), turn)
                if image.has_transparency_data:
                    alpha = upright(np.asarray(image.convert("RGBA"))[..., 3], turn)
    is_lossy = kind in ("JPEG", "AVIF") or (kind == "WEBP" and b"VP8L" not in data)
    return Decoded(colours, alpha, indices, is_lossy)


def decode(data: bytes, name: Path, *, layers: bool = False) -> Decoded:
    """Without `layers`, only the colours are sure to be given."""
    if len(data) > _MOST_BYTES:
        raise formats.too_large(name)
    kind = formats.format_of(data, name)
    with decoders_silenced():
        if kind == "TIFF":
            # Most programs never read a TIFF, and needn't wait for its libraries to load.
            from data_pipelines.io.decoders.tiff import decode_tiff

            return decode_tiff(data, name)
        colours = _by_opencv(data, name, kind)
        return _layers(colours, data, name, kind) if layers else Decoded(colours)
