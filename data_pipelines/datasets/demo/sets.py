"""The demo categories. Each is written once in a real data set's layout, and read by its loader.

Their defects are plainer than the other demo sets': a classifier that starts from nothing can't
find those in seconds.
"""

from pathlib import Path

import cv2
import numpy as np

from data_pipelines.datasets.category import GOOD, Category
from data_pipelines.datasets.data_set import DataSet
from data_pipelines.datasets.demo import textures
from data_pipelines.datasets.demo.defects import DEFECTS, blemish
from data_pipelines.datasets.loaders.dagm import DAGM
from data_pipelines.datasets.loaders.kolektor import KOLEKTOR
from data_pipelines.datasets.loaders.mvtec import MVTEC
from data_pipelines.io import atomic

CATEGORIES = {"demo_weave": textures.weave, "demo_mesh": textures.mesh}


def write_png(path: Path, pixels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", np.atleast_3d(pixels)[..., ::-1])[1].tobytes())


def write_demo_set(
    folder: Path, *, seed: int = 0, train: int = 75, good: int = 16, per_defect: int = 6
) -> None:
    """Writes both categories below `folder`. The same seed gives the same images."""
    groups = [("train", GOOD, train), ("test", GOOD, good)]
    groups += [("test", kind, per_defect) for kind in DEFECTS]
    for category, (name, texture) in enumerate(CATEGORIES.items()):
        for group, (split, kind, count) in enumerate(groups):
            for index in range(count):
                generator = np.random.default_rng((seed, category, group, index))
                surface = texture(generator)
                if kind == GOOD:
                    image = surface(textures.positions())
                else:
                    image, mask = DEFECTS[kind](generator, surface)
                    mask_path = folder / name / "ground_truth" / kind / f"{index:03}_mask.png"
                    write_png(mask_path, mask.astype(np.uint8) * 255)
                path = folder / name / split / kind / f"{index:03}.png"
                write_png(path, textures.photograph(generator, image))


_COPPER = np.array([1.3, 0.85, 0.6])


def _photograph(
    seed: tuple[int, ...], *, defective: bool, tint: np.ndarray | float = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The 8-bit pixels of an image and of its mask."""
    generator = np.random.default_rng(seed)
    image = textures.brushed(generator)
    image, mask = blemish(generator, image) if defective else (image, np.zeros(image.shape[:2]))
    return textures.photograph(generator, image * tint), mask.astype(np.uint8) * 255


def write_halves(
    folder: Path, *, train: tuple[int, int] = (75, 40), test: tuple[int, int] = (24, 24)
) -> None:
    """In grey, with so many good and defective images in Train and in Test."""
    for number, (half, (good, defective)) in enumerate({"Train": train, "Test": test}.items()):
        lines, labels = ["1"], folder / half / "Label"
        labels.mkdir(parents=True)
        for index, is_defective in enumerate([False] * good + [True] * defective, start=1):
            image, mask = _photograph((0, number, index), defective=is_defective)
            write_png(folder / half / f"{index:04}.PNG", image)
            mask_name = f"{index:04}_label.PNG" if is_defective else "0"
            if is_defective:
                write_png(labels / mask_name, mask)
            lines.append(f"{index:04}\t{int(is_defective)}\t{index:04}.PNG\t0\t{mask_name}")
        (labels / "Labels.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")


def write_parts(folder: Path, *, parts: int = 24) -> None:
    """In colour, as parts with four good photographs and two defective ones."""
    for part in range(1, parts + 1):
        for index in range(6):
            image, mask = _photograph((1, part, index), defective=index >= 4, tint=_COPPER)
            write_png(folder / f"kos{part:02}" / f"Part{index}.png", image)
            write_png(folder / f"kos{part:02}" / f"Part{index}_label.png", mask)


LAYOUTS = dict.fromkeys(CATEGORIES, MVTEC) | {"demo_labelled": DAGM, "demo_parts": KOLEKTOR}


def standing_in_for(data_set: DataSet) -> tuple[str, ...]:
    if not data_set.labelled:
        return tuple(CATEGORIES)
    return ("demo_parts",) if data_set is KOLEKTOR else ("demo_labelled",)


def load(folder: Path, name: str) -> Category:
    if name in CATEGORIES:
        root = atomic.build_folder(folder / "textures", write_demo_set) / name
    else:
        write = write_parts if LAYOUTS[name] is KOLEKTOR else write_halves
        root = atomic.build_folder(folder / name, write)
    return LAYOUTS[name].load(name, root)
