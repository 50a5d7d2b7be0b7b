"""KolektorSDD: a folder kosNN for each part, with PartN.jpg and PartN_label.bmp."""

import re
from pathlib import Path

from data_pipelines.datasets import splits
from data_pipelines.datasets.category import Category, DatasetStats, read_masked
from data_pipelines.datasets.data_set import Archive, DataSet
from data_pipelines.io import folders
from data_pipelines.io.images import MaskedImage
from flawbench_core.errors import FlawbenchError

_NAME = "kolektor"
_OFFICIAL = DatasetStats(0, 347, 52, frozenset((500, height) for height in range(1235, 1286)))
# The first two pairs hold the same photographs. The third is reported to show one part.
_SAME_PART = {"kos26": "kos01", "kos34": "kos27", "kos39": "kos38"}
# The TSDNet paper tests on 91 good and 16 defective images.
_PAPER_SHARES = (91 / 347, 16 / 52)


def _part_folders(root: Path) -> list[Path]:
    return [path for path in folders.subfolders(root) if re.fullmatch(r"(?i)kos\d+", path.name)]


def find(folder: Path) -> list[tuple[str, Path]]:
    roots = folders.search(folder, lambda root: bool(_part_folders(root)), depth=2)
    return [(_NAME, root) for root in roots]


def _read_part(folder: Path) -> list[MaskedImage]:
    """Without copies within the folder: some archives repeat an image of kos21."""
    images = folders.require_images(folder)
    masks = dict(zip(images, folders.find_masks(images, folder, folder), strict=True))
    distinct: dict[tuple[str, bool], MaskedImage] = {}
    for pair in read_masked(masks):
        distinct.setdefault((pair.image.digest, pair.mask.is_black), pair)
    return list(distinct.values())


def load(name: str, root: Path) -> Category:
    pairs: list[MaskedImage] = []
    groups: dict[str, list[Path]] = {}
    for folder in _part_folders(root):
        found, group = _read_part(folder), folder.name.lower()
        groups.setdefault(_SAME_PART.get(group, group), []).extend(image.path for image, _ in found)
        pairs += found
    if all(mask.is_black for _, mask in pairs):
        raise FlawbenchError(f"{root} holds no defective images: all of its masks are empty")
    return splits.divide(
        name,
        root,
        pairs,
        groups=groups.values(),
        official=_OFFICIAL if name == _NAME else None,
        paper_shares=_PAPER_SHARES,
    )


KOLEKTOR = DataSet(
    title="KolektorSDD",
    folder="kolektor",
    layout="kos01/, kos02/ and so on, with a mask like Part0_label.bmp beside each",
    categories=(_NAME,),
    terms=(
        "KolektorSDD (Tabernik, Šela, Skvarč and Skočaj, Journal of Intelligent Manufacturing "
        "2020) is licensed under CC BY-NC-SA 4.0: non-commercial use only."
    ),
    page="https://data.vicos.si/datasets/KSDD/KolektorSDD.zip",
    archives=(
        Archive(
            "https://data.vicos.si/datasets/KSDD/KolektorSDD.zip",
            (_NAME,),
            "sha256:65dc621693418585de9c4467d1340ea7958a6181816f0dc2883a1e8b61f9d4dc",
        ),
    ),
    find=find,
    load=load,
    credit="Images adapted from KolektorSDD (Tabernik et al., 2020). "
    "This figure is under CC BY-NC-SA 4.0.",
    labelled=True,
)
