"""Unpacking tar and zip archives."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path

import tqdm

from data_pipelines.errors import FlawbenchError

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError)


def _unpack_tar(archive: Path, folder: Path) -> None:
    # Not `extractall`: it has no safe filter before Python 3.11.4, which Debian 12 lacks.
    with tarfile.open(archive) as members:
        for member in tqdm.tqdm(members, f"Unpacking {archive.name}", unit=" files", disable=None):
            target = (folder / member.name).resolve()
            if not target.is_relative_to(folder.resolve()):
                raise FlawbenchError(f"{archive} holds {member.name}, which leaves its folder")
            if member.isdir():
                continue
            is_file = member.isfile() or member.islnk()
            if not is_file or (content := members.extractfile(member)) is None:
                raise FlawbenchError(f"{archive} holds {member.name}, which is not a plain file")
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                shutil.copyfileobj(content, file)


def folder_name(archive: Path) -> str:
    """What to unpack into: an archive without a top folder then names its own category."""
    return archive.name.partition(".")[0] or "data"


def unpack(archive: Path, folder: Path) -> None:
    """Writes an archive's files below `folder` and nowhere else."""
    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as members:
                members.extractall(folder)
        else:
            _unpack_tar(archive, folder)
    except _DAMAGE as error:
        raise FlawbenchError(
            f"{archive} is cut short, damaged, or not a tar or zip archive"
        ) from error
    except (RuntimeError, KeyError) as error:  # Encryption, a rare compression, a broken link.
        raise FlawbenchError(f"{archive} can't be unpacked: {error}") from error
