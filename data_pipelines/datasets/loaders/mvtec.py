"""MVTec AD, and any folder in its layout: train/good, test/<kind>, ground_truth/<kind>."""

from pathlib import Path

from data_pipelines.datasets.category import GOOD, Category, DatasetStats, read_category
from data_pipelines.datasets.data_set import Archive, DataSet
from data_pipelines.io import folders
from flawbench_core.errors import FlawbenchError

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


def _images(root: Path) -> tuple[list[Path], dict[str, list[Path]]]:
    """The training images, and the test images by kind."""
    train = folders.require_images(folders.descend(root, "train", GOOD))
    test_folder = folders.descend(root, "test")
    test = {GOOD: folders.require_images(folders.descend(test_folder, GOOD))}
    for folder in folders.subfolders(test_folder):
        if (kind := folder.name.lower()) != GOOD:
            test[kind] = folders.require_images(folders.descend(test_folder, kind))
    if len(test) == 1:
        raise FlawbenchError(f"{test_folder} holds no folder of defective images")
    return train, test


def _masks(root: Path, test: dict[str, list[Path]]) -> dict[Path, Path]:
    """By image. One mask shows that the set is meant to have them all."""
    masks: dict[Path, Path] = {}
    if folders.list_pictures(folders.descend(root, "ground_truth")):
        for kind in (kind for kind in test if kind != GOOD):
            own, truth = (folders.descend(root, part, kind) for part in ("test", "ground_truth"))
            masks.update(zip(test[kind], folders.find_masks(test[kind], own, truth), strict=True))
    return masks


def load(name: str, root: Path) -> Category:
    try:
        train, test = _images(root)
    except FlawbenchError as error:
        raise FlawbenchError(f"{error}; {MVTEC.needed_layout(name)}") from error
    masks = _masks(root, test)
    official = None
    if name in _OFFICIAL:
        training, good, defective, side = _OFFICIAL[name]
        official = DatasetStats(training, good, defective, frozenset({(side, side)}))
    return read_category(name, root, train=train, test=test, masks=masks, official=official)


_SHARES = "https://www.mydrive.ch/shares"
# Each archive's place under that address, which changes from time to time, and its SHA-256.
_DOWNLOADS = {
    "bottle": (
        "163640/9a565b9a02f45cd135e46b1c36e01ec5/download/420937370-1629958698",
        "726512129cb3b1f47d4f6cd7c7fc9170db7fc209132249c788fec06029cb5dc3",
    ),
    "cable": (
        "163641/97fd0295152453e533cfb3db1d253a35/download/420937413-1629958794",
        "1e3d59b80a6a8da5adf32fb0cf311c7b964cde146d6920aef9ca66380999a9cd",
    ),
    "capsule": (
        "163642/236d4304eaf9526b350b18807789ce86/download/420937454-1629958872",
        "f6a41cb11f1589d552888fe9c43a1adcbcae15b70073e19093322f836d00a2b6",
    ),
    "carpet": (
        "163643/70e8bebbe9f2d2c55043311a4e67eb1d/download/420937484-1629959013",
        "d9dd5064515a20bd75cf24d223c570579141abd72388beef892780b74dbaa85d",
    ),
    "grid": (
        "163644/8c7fc7cba43ef5275c87ca750a6d0004/download/420937487-1629959044",
        "d94a9a651cbfaee22c94d06cf8fa8204a590c872362de0489eb34f1645328de8",
    ),
    "hazelnut": (
        "163645/8346f81c9e093d2ebbb3a73f98372217/download/420937545-1629959162",
        "a7f4e7d65a60a235def7236a46fcb854d62e6c6917c16b1ec9cb4ff089d3b0da",
    ),
    "leather": (
        "163646/7e0627b5718d2902bb85d24cff7a51ce/download/420937607-1629959262",
        "704ffa48b1dc2fc44824aa50442d9febc399dd92a5d6fd8156f8aa0373d15f24",
    ),
    "metal_nut": (
        "163647/6d5a833cdee9035a45d5ce0921ecd24d/download/420937637-1629959294",
        "86e3c8e163ceb19146ad3ddc408e85cc34ae02e0da430e07a73bac6bbb48532a",
    ),
    "pill": (
        "163648/f8c4ca0d325888f2ba128a9ed44708f5/download/420938129-1629960351",
        "ac6ce9ec4ec2a5d67c906d82147bd7431980cf00b78f25d63201a5f17e3a2038",
    ),
    "screw": (
        "163649/cfd394b4e3a49013745fab9e2084988a/download/420938130-1629960389",
        "0a27a365a21e472d19b9fb48cb8e4002b49fabe083bff7f4c16fa57d78154f10",
    ),
    "tile": (
        "163650/55ad2038770deff6fe6771bd784af8cc/download/420938133-1629960456",
        "392228153b96d0db9f179d3f7c2d63e131e907154883b57309fcbf798643173c",
    ),
    "toothbrush": (
        "163651/f03d8421ec64b3e3bfa4a2ba2fbafb4f/download/420938134-1629960477",
        "fe72a34b4b0d074f84e844be7ef8c4f64f7f02f20e25f19c9e3b4a231c8bea77",
    ),
    "transistor": (
        "163652/619a88c3d5f3f57b46b00f44f04ad6e6/download/420938166-1629960554",
        "146b2166c35a1d0cf37ded091366ac01a50338b4ac704632f1239890eaca4449",
    ),
    "wood": (
        "163653/937e0d65bc9c4497d253cb7313868a60/download/420938383-1629960649",
        "3757297ac2a266072eb4f25a97f805f5b37fd583492b20bd709f310736c1ea47",
    ),
    "zipper": (
        "163654/7f6e6aefbf00a9e8a09cc0bbac236eb0/download/420938385-1629960680",
        "7ab46e0e195da145db30052baea3d3a5d14c5f0e710137c968e0423f02cb942d",
    ),
}

MVTEC = DataSet(
    title="MVTec AD",
    folder="mvtec",
    layout="{name}/train/good/, {name}/test/good/ and {name}/test/<kind of defect>/, with any "
    "masks in {name}/ground_truth/<kind of defect>/",
    categories=tuple(_OFFICIAL),
    terms=(
        "MVTec AD (Bergmann, Fauser, Sattlegger and Steger, CVPR 2019) is licensed under "
        "CC BY-NC-SA 4.0: non-commercial use only."
    ),
    page="https://www.mvtec.com/research-teaching/datasets/mvtec-ad/downloads",
    archives=tuple(
        Archive(f"{_SHARES}/{place}/{name}.tar.xz", (name,), f"sha256:{checksum}")
        for name, (place, checksum) in _DOWNLOADS.items()
    ),
    bundle="mvtec_anomaly_detection.tar.xz",
    find=find,
    load=load,
    credit="Images adapted from MVTec AD (Bergmann et al., CVPR 2019), MVTec Software GmbH. "
    "This figure is under CC BY-NC-SA 4.0.",
)
