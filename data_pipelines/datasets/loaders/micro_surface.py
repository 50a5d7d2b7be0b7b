"""The NEU micro-surface set: spots (SDI) and steel pits (SPDI). Every image has a defect.

The images lie in folders SDI and SPDI, or anywhere under names like SDI_1.jpg. The official set
has no masks; each image needs one beside it, as a PNG of the same stem or with an ending.
"""

import re
from pathlib import Path

from data_pipelines.datasets import splits
from data_pipelines.datasets.category import Category, DatasetStats, read_masked
from data_pipelines.datasets.data_set import DataSet, NoMasksError
from data_pipelines.io import folders
from flawbench_core.errors import FlawbenchError

_OFFICIAL = {
    name: DatasetStats(0, 0, count, frozenset({(640, 480)}))
    for name, count in (("SDI", 20), ("SPDI", 15))
}


def _files(name: str, folder: Path) -> list[Path]:
    """A category's images and masks in one folder."""
    is_own = folder.resolve().name.upper() == name
    return [
        path
        for path in folders.entries(folder)
        if (is_own or re.match(rf"(?i){name}_\d", path.name)) and folders.is_image(path)
    ]


def find(folder: Path) -> list[tuple[str, Path]]:
    def roots(name: str) -> list[Path]:
        return folders.search(folder, lambda root: bool(_files(name, root)), depth=2)

    return [(name, root) for name in _OFFICIAL for root in roots(name)]


def load(name: str, root: Path) -> Category:
    files = _files(name, root)
    photographs = {path.stem.lower() for path in files if path.suffix.lower() != ".png"}
    images = [
        path
        for path in folders.without_masks(files, root)
        if path.suffix.lower() != ".png" or path.stem.lower() not in photographs
    ]
    if images == files:
        raise NoMasksError(f"{images[0]} has no mask, nor has any other; put a PNG beside each")
    pairs = read_masked(dict(zip(images, folders.find_masks(images, root, root), strict=True)))
    for _, mask in pairs:
        if mask.is_black:
            raise FlawbenchError(
                f"the mask {mask.path} is empty, but every {name} image has a defect"
            )
    return splits.divide(name, root, pairs, official=_OFFICIAL[name])


MICRO_SURFACE = DataSet(
    title="NEU micro-surface",
    folder="micro_surface",
    layout="{name}/, with a PNG mask beside each",
    categories=tuple(_OFFICIAL),
    terms="The NEU micro-surface set (Song and Yan, doi:10.1155/2013/429094) is for academic use.",
    page="its authors (doi:10.1155/2013/429094), with a mask beside each image,",
    archives=(),
    find=find,
    load=load,
    labelled=True,
)
