"""NanoTWICE, the paper's nanofiber set: Normal, Anomalous/images and Anomalous/gt."""

from pathlib import Path

from data_pipelines.datasets.category import DEFECT, GOOD, Category, DatasetStats, read_category
from data_pipelines.datasets.data_set import Archive, DataSet
from data_pipelines.io import folders
from flawbench_core.errors import FlawbenchError

_NAME = "nanofiber"
_OFFICIAL = DatasetStats(train=4, good=1, defective=40, sizes=frozenset({(1024, 700), (1024, 696)}))


def _is_set(folder: Path) -> bool:
    return any(folders.descend(folder, "Anomalous", name).is_dir() for name in ("images", "gt"))


def find(folder: Path) -> list[tuple[str, Path]]:
    return [(_NAME, root) for root in folders.search(folder, _is_set, depth=2)]


def load(name: str, root: Path) -> Category:
    """The set has no split. The paper tests on one normal image; we take the last."""
    normal_folder = folders.descend(root, "Normal")
    *train, good = folders.require_images(normal_folder)
    if not train:
        raise FlawbenchError(f"{normal_folder} needs two images: one to train on and one to test")
    image_folder = folders.descend(root, "Anomalous", "images")
    defective = folders.require_images(image_folder)
    masks = folders.find_masks(defective, image_folder, folders.descend(root, "Anomalous", "gt"))
    return read_category(
        name,
        root,
        train=train,
        test={GOOD: [good], DEFECT: defective},
        masks=dict(zip(defective, masks, strict=True)),
        official=_OFFICIAL,
    )


_PAGE = "http://web.mi.imati.cnr.it/ettore/NanoTWICE"

NANOTWICE = DataSet(
    title="NanoTWICE",
    folder="nanotwice",
    layout="Normal/ and Anomalous/images/, with masks in Anomalous/gt/",
    categories=(_NAME,),
    terms=(
        "NanoTWICE (Carrera, Manganini, Boracchi and Lanzarone, IEEE Transactions on Industrial "
        "Informatics 2017) is published for research. We know of no licence text for it."
    ),
    page=_PAGE,
    archives=(Archive(f"{_PAGE}/dfg05er_Data.zip", (_NAME,)),),
    find=find,
    load=load,
)
