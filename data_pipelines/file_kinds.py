"""What a file is: a photograph, a mask, or something else."""

import os
from pathlib import Path

import cv2
import numpy as np

from data_pipelines.images import decoders_silenced, read_pixels


def _suffixes(words: str) -> frozenset[str]:
    return frozenset(f".{word}" for word in words.split())


_USUAL_SUFFIXES = _suffixes("png jpg jpeg jfif tif tiff bmp webp pgm ppm")
# Whatever is not listed may be a photograph, and must not be passed over.
_OTHER_SUFFIXES = _suffixes(
    "txt md rst rtf log csv tsv json jsonl xml yaml yml toml ini cfg conf htm html pdf "
    "doc docx odt xls xlsx ods ppt pptx xmp aae pp3 db sqlite lock lnk url md5 sha1 sha256 "
    "py pyc ipynb sh bat ps1 exe dll zip tar gz tgz bz2 xz 7z rar mp4 mov avi mkv wav mp3"
)
_NOTES = {"readme", "license", "licence", "notes", "makefile", "md5sums", "sha256sums"}
_STRAY_FILES = {".ds_store", "thumbs.db", "desktop.ini", "icon\r"}
_SYSTEM_FOLDERS = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}
# A mask may give each kind of defect a level of its own.
_MASK_LEVELS = 8
_SIDE_SAMPLED = 1024


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _SYSTEM_FOLDERS


def is_stray(path: Path) -> bool:
    """Whether a system left it there. A shell's `*` names such files too."""
    return path.name.lower() in _STRAY_FILES | _SYSTEM_FOLDERS or path.name.startswith("._")


def is_no_picture(path: Path) -> bool:
    """Whether its name is that of notes, a table, an archive or the like."""
    return path.suffix.lower() in _OTHER_SUFFIXES or path.name.lower() in _NOTES


def decodes(path: Path) -> bool:
    try:
        with decoders_silenced():
            # Opening a pipe would wait for ever.
            return os.path.isfile(path) and read_pixels(path).size > 0
    except Exception:  # Any kind, since the bytes may be anything.
        return False


def is_image(path: Path) -> bool:
    """By a usual suffix, or else by its content."""
    if path.suffix.lower() in _USUAL_SUFFIXES:
        return os.path.isfile(path) or not os.path.exists(path)
    return decodes(path)


def looks_like_mask(path: Path) -> bool:
    """Whether it has a few levels only, or flat marks on black with soft or ringing edges."""
    with decoders_silenced():
        pixels = read_pixels(path)
    down, across = (1 + side // _SIDE_SAMPLED for side in pixels.shape[:2])
    levels = pixels[::down, ::across].max(axis=-1)
    if levels.dtype.kind == "f":
        levels = (levels * 65535).astype(np.uint16)
    if np.count_nonzero(np.bincount(levels.ravel())) <= _MASK_LEVELS:
        return True
    shares = levels / levels.max()
    half_tones = ((shares > 0.15) & (shares < 0.85)).view(np.uint8)
    is_flat = np.count_nonzero(np.diff(levels)) < levels.size / 4
    has_shading = cv2.erode(half_tones, np.ones((9, 9), np.uint8)).any()
    return bool(is_flat and np.median(shares) < 0.02 and not has_shading)
