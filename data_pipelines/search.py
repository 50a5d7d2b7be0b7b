"""Searching folders and glob patterns, with a reason for all that is passed over."""

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

from data_pipelines import file_kinds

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
        if file_kinds.is_stray(path):
            self.skipped[path] = hidden_reason(path)
        elif file_kinds.is_no_picture(path):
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
        if not (is_visible := file_kinds.is_visible(path.name)):
            self.skipped[path] = hidden_reason(path)
        return is_visible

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
