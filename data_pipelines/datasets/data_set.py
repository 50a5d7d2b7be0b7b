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


@dataclasses.dataclass(frozen=True)
class DataSet:
    """A public data set.

    Attributes:
        folder: Its folder under the data directory.
        terms: Its credit and licence, shown before any download.
        page: Where a person can fetch it.
        archives: Each category is in one. None where there is no address to download from.
        find: Maps a folder to the name and folder of each category at or below it.
        load: Reads a category, given its name and folder.
        credit: Printed beside excerpts of its images. Empty where no licence allows them.
        labelled: Whether it has defective images to train on.
        bundle: The name of an archive of all its categories, which is read but never fetched.
    """

    title: str
    folder: str
    categories: tuple[str, ...]
    terms: str
    page: str
    archives: tuple[Archive, ...]
    find: Callable[[Path], list[tuple[str, Path]]]
    load: Callable[[str, Path], Category]
    credit: str = ""
    labelled: bool = False
    bundle: str = ""

    def locate(self, data_dir: Path) -> list[tuple[str, Path]]:
        """The categories in this set's own folder or, failing that, in the data directory."""
        own_folder = folders.descend(data_dir, self.folder)
        return (self.find(own_folder) if own_folder.is_dir() else []) or self.find(data_dir)


# By the data set's folder.
_LAYOUTS = {
    "mvtec": "{name}/train/good/, {name}/test/good/ and {name}/test/<kind of defect>/, with any "
    "masks in {name}/ground_truth/<kind of defect>/",
    "nanotwice": "Normal/ and Anomalous/images/, with masks in Anomalous/gt/",
    "dagm": "{name}/Train/ and {name}/Test/, each with masks and Labels.txt in Label/",
    "kolektor": "kos01/, kos02/ and so on, with a mask like Part0_label.bmp beside each",
    "micro_surface": "{name}/, with a PNG mask beside each",
}


def needed_layout(set_folder: str, name: str = "<category>") -> str:
    places = _LAYOUTS.get(set_folder, f"{set_folder}/, as they are published").format(name=name)
    return f"the layout needed is images in {places}"
