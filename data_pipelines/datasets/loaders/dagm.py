"""DAGM 2007: ClassN/Train and ClassN/Test, each with its images and Label/Labels.txt."""

import dataclasses
import re
from pathlib import Path

from data_pipelines.datasets.category import DEFECT, GOOD, Category, DatasetStats, read_category
from data_pipelines.datasets.data_set import Archive, DataSet
from data_pipelines.io import folders
from flawbench_core.errors import FlawbenchError

_MD5 = {
    "Class1": "9ed7f0480aea9bd0a83b429a17e3e750",
    "Class2": "024f1f6c6d11d72ee12f19dcc98aa3d8",
    "Class3": "57a337e93e38c71e01d15770e252f46d",
    "Class4": "d6852ae3667db59e6a4d586d98633540",
    "Class5": "463a932d87a5c0e02ee10cdb3265c318",
    "Class6": "40ba70f232fe1cb891a46c1b77dc4940",
    "Class7": "67571381c8aa5f82d5180e6e8838f735",
    "Class8": "d02a892a8b6180893c8ea018848606cb",
    "Class9": "083d8da49d46614202a332f9e9dd1bca",
    "Class10": "2743ebc79cb91551b51599a67f0e7528",
}
_OFFICIAL = {
    name: DatasetStats(0, 1000 * multiple, 150 * multiple, frozenset({(512, 512)}))
    for name, multiple in zip(_MD5, [1] * 6 + [2] * 4, strict=True)
}
# An id, 1 if defective, the image, a zero, and the mask or a zero.
_ROW = re.compile(r"\d+\t([01])\t([^\t]+)\t[^\t]*\t([^\t]+)")


def _is_class(folder: Path) -> bool:
    return folder.resolve().name.capitalize() in _MD5 and any(
        folders.descend(folder, half, "Label").is_dir() for half in ("Train", "Test")
    )


def find(folder: Path) -> list[tuple[str, Path]]:
    roots = folders.search(folder, _is_class, depth=2)
    return [(root.resolve().name.capitalize(), root) for root in roots]


def _by_name(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise FlawbenchError(f"the folder {folder} is missing")
    return {path.name.lower(): path for path in folders.entries(folder)}


def _read_half(folder: Path) -> dict[Path, Path | None]:
    """Each image, with its mask if the list calls it defective. A mask may be all but empty."""
    label_folder = folders.descend(folder, "Label")
    images, labels = _by_name(folder), _by_name(label_folder)
    if not (listing := labels.get("labels.txt")):
        raise FlawbenchError(f"{label_folder / 'Labels.txt'} is missing")
    listed: dict[Path, Path | None] = {}
    lines = listing.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    for number, line in enumerate(map(str.strip, lines), start=1):
        if line in ("", "1"):
            continue
        if not (row := _ROW.fullmatch(line)):
            raise FlawbenchError(
                f"line {number} of {listing} is not UTF-8 text with five tab-separated fields: "
                "id, 0 or 1, image, 0, mask"
            )
        is_defective, name, mask_name = row.groups()
        if not (image := images.get(name.lower())) or image in listed:
            fault = "twice" if image else f"but {folder} lacks it"
            raise FlawbenchError(f"{listing} lists {name}, {fault}")
        listed[image] = labels.get(mask_name.lower()) if is_defective == "1" else None
        if is_defective == "1" and not listed[image]:
            raise FlawbenchError(f"{image} is defective, but has no mask in {label_folder}")
    for image in filter(folders.is_image, images.values()):
        if image not in listed:
            raise FlawbenchError(f"{image} is not listed in {listing}")
    if not listed:
        raise FlawbenchError(f"the folder {folder} holds no images")
    return {image: listed[image] for image in images.values() if image in listed}


def load(name: str, root: Path) -> Category:
    train, test = (_read_half(folders.descend(root, half)) for half in ("Train", "Test"))
    category = read_category(
        name,
        root,
        train=list(train),
        test={
            GOOD: [image for image, mask in test.items() if not mask],
            DEFECT: [image for image, mask in test.items() if mask],
        },
        masks={image: mask for image, mask in (train | test).items() if mask},
        official=_OFFICIAL.get(name),
    )
    return dataclasses.replace(category, split_note="The split is the set's own Train and Test.")


_RECORD = "https://zenodo.org/records/12750201"

DAGM = DataSet(
    title="DAGM 2007",
    folder="dagm",
    layout="{name}/Train/ and {name}/Test/, each with masks and Labels.txt in Label/",
    categories=tuple(_MD5),
    terms=(
        "DAGM 2007 (Wieler, Hahn and Hamprecht, doi:10.5281/zenodo.8086136) is licensed under "
        "CC BY 4.0. Its textures are synthetic."
    ),
    page=_RECORD,
    archives=tuple(
        Archive(f"{_RECORD}/files/{name}.zip?download=1", (name,), f"md5:{checksum}")
        for name, checksum in _MD5.items()
    ),
    find=find,
    load=load,
    credit="Images adapted from DAGM 2007 (Wieler, Hahn and Hamprecht), under CC BY 4.0.",
    labelled=True,
)
