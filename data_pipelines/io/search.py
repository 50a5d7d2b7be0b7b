"""Searching folders and glob patterns for images, with a reason for all that is passed over."""

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np

from data_pipelines.io.images import decoders_silenced, read_pixels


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


NO_PICTURE, LOOP, SPECIAL = "not a picture", "link to a folder above it", "pipe or device"
# The real paths of the folders that a search has come through.
_Above: TypeAlias = tuple[str, ...]


def is_pattern(name: str) -> bool:
    return bool(re.search(r"[*?[]", name))


def is_special(path: Path) -> bool:
    """Of what is no folder. A broken link is not: reading it gives the reason."""
    return not os.path.isfile(path) and os.path.exists(path)


def hidden_reason(path: Path) -> str:
    return f"hidden or system {'folder' if os.path.isdir(path) else 'file'}"


def by_name(path: Path) -> tuple[str, str]:
    return path.name.lower(), path.name


class Search:
    """What has been found so far.

    Attributes:
        files: All that may be photographs, in order.
        folders: Those that were asked for, by name or by a pattern.
        skipped: What is known to be no photograph, or is hidden, and why.
        closed: The folders that could not be listed, and why.
    """

    def __init__(self) -> None:
        self.files: list[Path] = []
        self.folders: list[Path] = []
        self.skipped: dict[Path, str] = {}
        self.closed: dict[Path, str] = {}

    def add_folder(self, folder: Path, above: _Above = ()) -> None:
        self.folders.append(folder)
        self._descend(folder, above)

    def add_matches(self, start: Path, pattern: Sequence[str]) -> None:
        """As `glob` would, which is silent about closed folders and goes round loops of links."""
        matches = dict(self._matches(start, pattern, ()))
        for match in sorted(matches, key=lambda path: (os.path.isdir(path), str(path))):
            if os.path.isdir(match):
                self.add_folder(match, matches[match])
            else:
                self._add_file(match)

    def _add_file(self, path: Path) -> None:
        if is_stray(path):
            self.skipped[path] = hidden_reason(path)
        elif is_no_picture(path):
            self.skipped[path] = NO_PICTURE
        elif is_special(path):
            self.skipped[path] = SPECIAL
        else:
            self.files.append(path)

    def _open(self, folder: Path, above: _Above) -> tuple[list[Path], _Above]:
        """A folder's entries, and what lies above those."""
        real = os.path.join(os.path.realpath(folder), "")
        if any(visited.startswith(real) for visited in above):
            self.skipped[folder] = LOOP
            return [], above
        try:
            return sorted(folder.iterdir(), key=by_name), (*above, real)
        except OSError as error:
            self.closed[folder] = f"folder that can't be opened ({error.strerror})"
            return [], above

    def _shows(self, path: Path) -> bool:
        if not (is_shown := is_visible(path.name)):
            self.skipped[path] = hidden_reason(path)
        return is_shown

    def _descend(self, folder: Path, above: _Above) -> None:
        entries, above = self._open(folder, above)
        for path in filter(self._shows, entries):
            if os.path.isdir(path):
                self._descend(path, above)
            else:
                self._add_file(path)

    def _matches(
        self, path: Path, pattern: Sequence[str], above: _Above
    ) -> Iterator[tuple[Path, _Above]]:
        if not pattern:
            yield path, above
            return
        head, *rest = pattern
        if not is_pattern(head):
            if os.path.lexists(path / head):
                yield from self._matches(path / head, rest, ())
        elif os.path.isdir(path):
            entries, inner = self._open(path, above)
            if head == "**" and entries:
                yield from self._matches(path, rest or ["*"], above)
            below = pattern if head == "**" and rest else rest
            for entry in entries:
                is_match = fnmatch.fnmatch(entry.name, head) and (not below or os.path.isdir(entry))
                if is_match and (head.startswith(".") or self._shows(entry)):
                    yield from self._matches(entry, below, inner)
