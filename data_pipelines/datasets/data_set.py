"""What there is to know about a data set: its layout, and how to find, load and fetch it."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from data_pipelines.datasets.category import Category
from data_pipelines.io import folders
from flawbench_core.errors import FlawbenchError


class NoMasksError(FlawbenchError):
    """A set is as it was published, but that is without the masks that it needs here."""


def only_root(name: str, found: list[tuple[str, Path]]) -> Path:
    """The folder of a category that `DataSet.find` has found."""
    root, *others = (root for other, root in found if other == name)
    if others:
        raise FlawbenchError(f"both {root} and {others[0]} hold {name}; keep one")
    return root


@dataclasses.dataclass(frozen=True)
class Archive:
    """An official download. `checksum` is as pooch takes it, such as "sha256:…"."""

    url: str
    categories: tuple[str, ...]
    checksum: str | None = None

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2].partition("?")[0]


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataSet:
    """A data set, of one category or several. Only `title`, `find` and `load` are needed.

    Attributes:
        find: Maps a folder to the name and folder of each category at or below it.
        load: Reads a category with `read_category`, given its name and folder.
        layout: Where its images must lie, in words. "{name}" stands for a category.
        folder: Its folder under the data directory, which is searched first.
        categories: Those that it is published with.
        terms: Its credit and licence, shown before any download and under each table.
        page: Where a person can fetch it.
        archives: Each category is in one. Empty where there is no address to download from.
        credit: Printed beside excerpts of its images. Empty where no licence allows them.
        labelled: Whether it has defective images to train on.
        bundle: The name of an archive of all its categories, which is read but never fetched.
    """

    title: str
    find: Callable[[Path], list[tuple[str, Path]]]
    load: Callable[[str, Path], Category]
    layout: str = "the folders that its `find` looks for"
    folder: str = ""
    categories: tuple[str, ...] = ()
    terms: str = ""
    page: str = ""
    archives: tuple[Archive, ...] = ()
    credit: str = ""
    labelled: bool = False
    bundle: str = ""

    def own_folder(self, data_dir: Path) -> Path:
        return folders.descend(data_dir, self.folder) if self.folder else data_dir

    def locate(self, data_dir: Path) -> list[tuple[str, Path]]:
        """The categories in this set's own folder or, failing that, in the data directory."""
        own_folder = self.own_folder(data_dir)
        return (self.find(own_folder) if own_folder.is_dir() else []) or self.find(data_dir)

    def needed_layout(self, name: str = "<category>") -> str:
        """For a user whose folders are in another."""
        return f"the layout needed is images in {self.layout.replace('{name}', name)}"
