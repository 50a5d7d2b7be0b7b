"""Fetching a data set's official archives into the data directory."""

from collections.abc import Collection
from pathlib import Path

import pooch

from data_pipelines import archives, atomic, folders
from data_pipelines.data_set import Archive, DataSet, only_root
from data_pipelines.errors import FlawbenchError
from data_pipelines.layouts import needed_layout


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
    own_folder = folders.descend(data_dir, data_set.folder)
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
                    + needed_layout(data_set.folder, name)
                )
        print(f"Downloading {archive.file_name} into {target}", flush=True)
        # Inside the target, since a folder can't be renamed from one disk to another.
        with atomic.workspace(target, "download") as workspace:
            try:
                fetched = _fetch(archive, workspace)
                unpacked = workspace / archives.folder_name(fetched)
                archives.unpack(fetched, unpacked)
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
