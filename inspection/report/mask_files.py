"""The output's folder of masks: a name for each that any disk can hold, and which are ours."""

import contextlib
import itertools
import os
import re
import struct
import unicodedata
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from data_pipelines.io import atomic, search
from data_pipelines.io.safety import is_signed, not_ours
from flawbench_core.errors import FlawbenchError

MASKS = "masks"
_SIGNATURE = "Software\0flawbench"
# A PNG's own signature and its header chunk, which must come first.
_PNG_HEADER_BYTES = 33
# In bytes. The second leaves room for the output folder's path, wherever that is moved.
_LONGEST_NAME, _LONGEST_PATH = 255, 768
_SHORT_NAME = 40


def _folded(path: str) -> str:
    """Equal for paths that some disk takes for the same, or that read the same in the CSV."""
    written = path.encode(errors="backslashreplace").decode().replace("\r", "\n")
    return unicodedata.normalize("NFD", written).casefold()


def encode(mask: np.ndarray) -> bytes:
    """A PNG that says who wrote it, since the list in predictions.csv may be edited or deleted."""
    is_encoded, encoded = cv2.imencode(".png", mask.view(np.uint8) * 255)
    if not is_encoded:
        raise FlawbenchError("its mask is too large for a PNG")
    png, text = encoded.tobytes(), b"tEXt" + _SIGNATURE.encode()
    chunk = struct.pack(">I", len(_SIGNATURE)) + text + struct.pack(">I", zlib.crc32(text))
    return png[:_PNG_HEADER_BYTES] + chunk + png[_PNG_HEADER_BYTES:]


def require_ours(folder: Path, listed: Iterable[str]) -> None:
    """Ours are signed, or are `listed` by the predictions beside them."""
    masks, known = folder / MASKS, {_folded(x) for x in listed if x.startswith(MASKS)}
    if os.path.lexists(masks) and (masks.is_symlink() or not masks.is_dir()):
        raise not_ours(masks)
    for path in masks.rglob("*"):
        if _folded(path.relative_to(folder).as_posix()) in known or os.path.isdir(path):
            continue
        if not search.is_stray(path) and not is_signed(path, _SIGNATURE):
            raise not_ours(path)


class Writer:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: set[str] = set()
        self._folders: set[str] = set()
        (folder / MASKS).mkdir()

    def _is_free(self, path: PurePosixPath) -> bool:
        is_taken = (key := _folded(str(path))) in self._files or key in self._folders
        return not is_taken and self._files.isdisjoint(_folded(str(x)) for x in path.parents)

    def _put(self, path: PurePosixPath, encoded: bytes) -> str:
        atomic.write_draft(self._folder / path, encoded)
        self._files.add(_folded(str(path)))
        self._folders.update(_folded(str(folder)) for folder in path.parents)
        return str(path)

    def write(self, name: str, encoded: bytes) -> str:
        """At the image's relative path plus .png, or else under a short, numbered name."""
        path = PurePosixPath(MASKS, f"{name}.png")
        sizes = [len(os.fsencode(part)) for part in path.parts]
        fits = max(sizes) <= _LONGEST_NAME and sum(sizes) + len(sizes) <= _LONGEST_PATH
        # An image on another drive has no relative path.
        is_inside = not Path(name).anchor and ".." not in path.parts
        if fits and is_inside and self._is_free(path):
            # This disk may refuse a name that the image's own allowed.
            with contextlib.suppress(OSError):
                return self._put(path, encoded)
        start = re.sub(r"[^\w-]", "_", path.stem[:_SHORT_NAME], flags=re.ASCII)
        numbers = itertools.count(len(self._files) + 1)
        paths = (PurePosixPath(MASKS, f"{start}~{number}.png") for number in numbers)
        return self._put(next(filter(self._is_free, paths)), encoded)
