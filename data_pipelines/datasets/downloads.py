"""Fetching a data set's official archives, and unpacking tar and zip files."""

import contextlib
import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pooch
import tqdm

from data_pipelines.datasets.data_set import Archive, DataSet, only_root
from data_pipelines.io import atomic
from flawbench_core.errors import FlawbenchError

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError)
# Photographs hardly compress, so an archive that grows this much holds something else.
_MOST_GROWTH, _ALWAYS_ALLOWED, _NEVER_ALLOWED = 100, 10**9, 200 * 10**9
# Counting each entry as this much more bounds their number too.
_ENTRY_BYTES = 50_000
_LONGEST_HEADER = 2**20
# `zipfile` expands the other kinds in memory, without bound.
_ZIP_COMPRESSIONS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


class _Member(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """`tarfile` reads a long name or an extended header into memory, whatever its size."""
        if self.size < 0 or (self.size > _LONGEST_HEADER and not self.isfile()):
            raise tarfile.ReadError("a header has an impossible size")
        return super()._proc_member(archive)  # type: ignore[misc]


def _require_room(archive: Path, *, packed: int, unpacked: int, entries: int) -> None:
    limit = min(max(_ALWAYS_ALLOWED, _MOST_GROWTH * packed), _NEVER_ALLOWED)
    if unpacked + entries * _ENTRY_BYTES > limit:
        raise FlawbenchError(
            f"{archive} unpacks to more than an archive may: {_MOST_GROWTH} times its size, or "
            f"{_NEVER_ALLOWED // 10**9} GB. If you trust it, unpack it yourself and give the folder"
        )


def _require_inside(archive: Path, name: str, folder: Path) -> None:
    if not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise FlawbenchError(f"{archive} holds {name}, which leaves its folder")


def _unpack_zip(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as members:
        # `zipfile` reads no more of a member than the size that it declares.
        listed = members.infolist()
        size = sum(member.file_size for member in listed)
        _require_room(archive, packed=archive.stat().st_size, unpacked=size, entries=len(listed))
        for member in listed:
            _require_inside(archive, member.filename.lstrip("/"), folder)
            if member.compress_type not in _ZIP_COMPRESSIONS:
                raise RuntimeError("it has a rare compression; unpack it yourself")
        members.extractall(folder)


def _unpack_tar(archive: Path, folder: Path) -> None:
    written: dict[Path, int] = {}
    total = 0
    # Not `extractall`: it has no safe filter before Python 3.11.4, which Debian 12 lacks.
    with archive.open("rb") as raw, tarfile.open(fileobj=raw, tarinfo=_Member) as members:
        shown = tqdm.tqdm(members, f"Unpacking {archive.name}", unit=" files", disable=None)
        for entries, member in enumerate(shown, start=1):
            _require_inside(archive, member.name, folder)
            target, original = ((folder / x).resolve() for x in (member.name, member.linkname))
            # A hard link is unpacked as a copy.
            size = written[original] if member.islnk() else member.size
            total += size + member.offset_data - member.offset
            # Against what has been read so far, so that a long archive is refused early too.
            _require_room(archive, packed=raw.tell(), unpacked=total, entries=entries)
            if member.isdir():
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            if member.islnk():
                with contextlib.suppress(shutil.SameFileError):  # A file that was named twice.
                    shutil.copyfile(original, target)
            elif member.isfile() and (content := members.extractfile(member)):
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
            else:
                raise FlawbenchError(f"{archive} holds {member.name}, which is not a plain file")
            written[target] = size


def folder_name(archive: Path) -> str:
    """What to unpack into: an archive without a top folder then names its own category."""
    return archive.name.partition(".")[0] or "data"


def unpack(archive: Path, folder: Path) -> None:
    """Writes an archive's files below `folder` and nowhere else."""
    try:
        (_unpack_zip if archive.suffix.lower() == ".zip" else _unpack_tar)(archive, folder)
    except _DAMAGE as error:
        raise FlawbenchError(
            f"{archive} is cut short, damaged, or not a tar or zip archive"
        ) from error
    except (RuntimeError, KeyError) as error:  # Encryption, or a broken link.
        raise FlawbenchError(f"{archive} can't be unpacked: {error}") from error


def _fetch(archive: Archive, folder: Path) -> Path:
    try:
        return Path(
            pooch.retrieve(
                archive.url, archive.checksum, archive.file_name, folder, progressbar=True
            )
        )
    except ValueError as error:
        if isinstance(error, OSError):  # Some network errors are both.
            raise
        raise FlawbenchError("its checksum is wrong") from error


def _target(data_set: DataSet, data_dir: Path) -> Path:
    """The folder for new categories: beside those that are there, so that all are found."""
    own_folder = data_set.own_folder(data_dir)
    present = [root for _, root in data_set.locate(data_dir)] if data_dir.is_dir() else []
    if data_dir.is_file() or data_dir in present:
        raise FlawbenchError(
            f"{data_dir} is one category or archive; with --download, give a folder for all data"
        )
    return own_folder if all(own_folder in root.parents for root in present) else data_dir


def download(data_set: DataSet, categories: Collection[str], data_dir: Path) -> None:
    """States the licence, then fetches and unpacks. A category appears whole or not at all."""
    target = _target(data_set, data_dir)
    atomic.require_writable(target, "data")
    print(data_set.terms, flush=True)
    for archive in (x for x in data_set.archives if set(x.categories) & set(categories)):
        present = dict(data_set.find(target)) if target.is_dir() else {}
        new = [name for name in archive.categories if name not in present]
        for name in new:
            if (target / name).exists():
                raise FlawbenchError(
                    f"{target / name} is in the download's way; move it, or rearrange it: "
                    + data_set.needed_layout(name)
                )
        print(f"Downloading {archive.file_name} into {target}", flush=True)
        # Inside the target, since a folder can't be renamed from one disk to another.
        with atomic.workspace(target, "download") as workspace:
            try:
                fetched = _fetch(archive, workspace)
                unpacked = workspace / folder_name(fetched)
                unpack(fetched, unpacked)
            except (FlawbenchError, OSError) as error:
                raise FlawbenchError(
                    f"the download of {archive.file_name} failed: {error}. "
                    f"Fetch it from {data_set.page} and give it as --data_dir"
                ) from error
            found = data_set.find(unpacked)
            if absent := set(archive.categories) - set(dict(found)):
                raise FlawbenchError(f"the downloaded {archive.file_name} lacks {min(absent)}")
            roots = {name: only_root(name, found) for name in new}
            for name, root in roots.items():
                root.rename(target / name)
