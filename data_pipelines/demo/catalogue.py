"""The demo categories. Each is written once, and then read by a real data set's loader."""

from pathlib import Path

from data_pipelines import atomic
from data_pipelines.category import Category
from data_pipelines.dagm import DAGM
from data_pipelines.data_set import DataSet
from data_pipelines.demo import files, labelled
from data_pipelines.kolektor import KOLEKTOR
from data_pipelines.mvtec import MVTEC

LAYOUTS = dict.fromkeys(files.CATEGORIES, MVTEC) | {"demo_labelled": DAGM, "demo_parts": KOLEKTOR}


def standing_in_for(data_set: DataSet) -> tuple[str, ...]:
    if not data_set.labelled:
        return tuple(files.CATEGORIES)
    return ("demo_parts",) if data_set is KOLEKTOR else ("demo_labelled",)


def load(folder: Path, name: str) -> Category:
    if name in files.CATEGORIES:
        root = atomic.build_folder(folder / "textures", files.write_demo_set) / name
    else:
        write = labelled.write_parts if LAYOUTS[name] is KOLEKTOR else labelled.write_halves
        root = atomic.build_folder(folder / name, write)
    return LAYOUTS[name].load(name, root)
