"""Which categories a data directory holds, in folders or in archives."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

from data_pipelines.datasets import downloads
from data_pipelines.datasets.category import Category
from data_pipelines.datasets.data_set import DataSet, only_root
from data_pipelines.datasets.loaders.dagm import DAGM
from data_pipelines.datasets.loaders.kolektor import KOLEKTOR
from data_pipelines.datasets.loaders.micro_surface import MICRO_SURFACE
from data_pipelines.datasets.loaders.mvtec import MVTEC
from data_pipelines.datasets.loaders.nanotwice import NANOTWICE
from data_pipelines.io import atomic, folders
from flawbench_core.errors import FlawbenchError

DATA_SETS = (MVTEC, NANOTWICE, DAGM, KOLEKTOR, MICRO_SURFACE)
OFFICIAL_CATEGORIES = {name: data_set for data_set in DATA_SETS for name in data_set.categories}
_OWN = dataclasses.replace(MVTEC, title="Your own images", categories=(), archives=())


@dataclasses.dataclass(frozen=True)
class Source:
    """A category that is at hand. Nothing is unpacked or read until `load` is called."""

    data_set: DataSet
    load: Callable[[], Category]


def _unpacked(archive: Path, cache_dir: Path) -> Path:
    """Unpacks once, into the cache: the archive's own folder may be read-only."""
    status = archive.stat()
    identity = repr((archive.resolve(), status.st_size, status.st_mtime_ns))
    folder = cache_dir / "unpacked" / hashlib.sha256(identity.encode()).hexdigest()[:16]
    name = downloads.folder_name(archive)
    return atomic.build_folder(folder, lambda draft: downloads.unpack(archive, draft / name)) / name


def _is_from(data_set: DataSet, name: str) -> bool:
    """A user's own folder may only share a published set's layout."""
    return name in data_set.categories or data_set not in (*DATA_SETS, _OWN)


def _load(data_set: DataSet, name: str, found: list[tuple[str, Path]]) -> Category:
    """Two copies are an error only here, so that they stop no table of other data."""
    category = data_set.load(name, only_root(name, found))
    return (
        dataclasses.replace(category, terms=data_set.terms)
        if _is_from(data_set, name)
        else category
    )


def _in_folder(data_set: DataSet, folder: Path) -> dict[str, Source]:
    found = data_set.locate(folder)
    return {
        name: Source(data_set, functools.partial(_load, data_set, name, found)) for name, _ in found
    }


def _in_archives(data_set: DataSet, folder: Path, cache_dir: Path) -> dict[str, Source]:
    """The categories in those of a folder's archives that have an official name."""

    def load(name: str, archive: Path) -> Category:
        found = data_set.find(_unpacked(archive, cache_dir))
        if name not in dict(found):
            raise FlawbenchError(f"{archive} does not hold {name}; {data_set.needed_layout(name)}")
        return _load(data_set, name, found)

    contents = {data_set.bundle.lower(): data_set.categories}
    contents |= {archive.file_name.lower(): archive.categories for archive in data_set.archives}
    contents |= {f"{name.lower()}.tar.xz": (name,) for name in data_set.categories}
    files = {path.name.lower(): path for path in folders.entries(folder)}
    return {
        name: Source(data_set, functools.partial(load, name, files[file_name]))
        for file_name, names in contents.items()
        if file_name in files
        for name in names
    }


def _beside(data_dir: Path) -> dict[str, Source]:
    """A user's own folders in MVTec's layout, which lie beside the data sets' folders."""
    found = [(name, root) for name, root in MVTEC.find(data_dir) if root.parent == data_dir]
    return {name: Source(_OWN, functools.partial(_load, _OWN, name, found)) for name, _ in found}


def discover(data_dir: Path, cache_dir: Path, outside: Sequence[DataSet] = ()) -> dict[str, Source]:
    """The categories in a data directory, in one data set's folder, or in an archive.

    An unpacked category is preferred to an archive of it, and one of an `outside` data set to a
    folder of the same name that happens to fit one of our layouts.
    """
    if data_dir.is_file():
        data_dir = _unpacked(data_dir, cache_dir)
    sources: dict[str, Source] = {}
    for data_set in (*DATA_SETS, *outside) if data_dir.is_dir() else ():
        sources |= _in_archives(data_set, data_dir, cache_dir)
        own_folder = data_set.own_folder(data_dir)
        if own_folder.is_dir():
            sources |= _in_archives(data_set, own_folder, cache_dir)
        sources |= _in_folder(data_set, data_dir)
    own = _beside(data_dir) if data_dir.is_dir() else {}
    return sources | {name: source for name, source in own.items() if name not in sources}
