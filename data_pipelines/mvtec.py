"""MVTec AD, and any folder in its layout: train/good, test/<kind>, ground_truth/<kind>."""

from pathlib import Path

from data_pipelines import folders
from data_pipelines.category import GOOD, Category, Census, read_category
from data_pipelines.data_set import Archive, DataSet
from data_pipelines.errors import FlawbenchError

# Training images, good and defective test images, and the side of the square images.
_OFFICIAL = {
    "bottle": (209, 20, 63, 900),
    "cable": (224, 58, 92, 1024),
    "capsule": (219, 23, 109, 1000),
    "carpet": (280, 28, 89, 1024),
    "grid": (264, 21, 57, 1024),
    "hazelnut": (391, 40, 70, 1024),
    "leather": (245, 32, 92, 1024),
    "metal_nut": (220, 22, 93, 700),
    "pill": (267, 26, 141, 800),
    "screw": (320, 41, 119, 1024),
    "tile": (230, 33, 84, 840),
    "toothbrush": (60, 12, 30, 1024),
    "transistor": (213, 60, 40, 1024),
    "wood": (247, 19, 60, 1024),
    "zipper": (240, 32, 119, 1024),
}


def _is_category(folder: Path) -> bool:
    # One landmark is enough, so that a damaged category is reported and not overlooked.
    landmarks = (("train", GOOD), ("test", GOOD), ("ground_truth",))
    return any(folders.descend(folder, *names).is_dir() for names in landmarks)


def find(folder: Path) -> list[tuple[str, Path]]:
    return [
        ((root.name if root.name not in ("", "..") else root.resolve().name).lower(), root)
        for root in folders.search(folder, _is_category, depth=2)
    ]


def load(name: str, root: Path) -> Category:
    train = folders.require_images(folders.descend(root, "train", GOOD))
    test_folder = folders.descend(root, "test")
    test = {GOOD: folders.require_images(folders.descend(test_folder, GOOD))}
    masks: dict[Path, Path] = {}
    for folder in folders.subfolders(test_folder):
        if (kind := folder.name.lower()) != GOOD:
            test[kind] = folders.require_images(folders.descend(test_folder, kind))
            found = folders.find_masks(
                test[kind], folder, folders.descend(root, "ground_truth", kind)
            )
            masks.update(zip(test[kind], found, strict=True))
    if not masks:
        raise FlawbenchError(f"{test_folder} holds no folder of defective images")
    official = None
    if name in _OFFICIAL:
        training, good, defective, side = _OFFICIAL[name]
        official = Census(training, good, defective, frozenset({(side, side)}))
    return read_category(name, root, train=train, test=test, masks=masks, official=official)


_SHARES = "https://www.mydrive.ch/shares"

MVTEC = DataSet(
    title="MVTec AD",
    folder="mvtec",
    categories=tuple(_OFFICIAL),
    terms=(
        "MVTec AD (Bergmann, Fauser, Sattlegger and Steger, CVPR 2019) is licensed under "
        "CC BY-NC-SA 4.0: non-commercial use only."
    ),
    page="https://www.mvtec.com/research-teaching/datasets/mvtec-ad/downloads",
    archives=(
        Archive(
            f"{_SHARES}/150456/bb0b2e3dc804ccb8b4485e01f8e4493b/download/"
            "420937487-1629959044/grid.tar.xz",
            ("grid",),
        ),
        Archive(
            f"{_SHARES}/150455/eac7fbce84d93a5094e13f391170eca4/download/"
            "420937484-1629959013/carpet.tar.xz",
            ("carpet",),
        ),
        Archive(
            f"{_SHARES}/150996/b52ecdcbf521176e9db9c731f2304b27/download/"
            "420938113-1629960298/mvtec_anomaly_detection.tar.xz",
            tuple(_OFFICIAL),
            "sha256:cf4313b13603bec67abb49ca959488f7eedce2a9f7795ec54446c649ac98cd3d",
        ),
    ),
    find=find,
    load=load,
    credit="Images adapted from MVTec AD (Bergmann et al., CVPR 2019), MVTec Software GmbH. "
    "This figure is under CC BY-NC-SA 4.0.",
)
