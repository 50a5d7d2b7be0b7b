"""Writing the labelled demo sets, in DAGM's and KolektorSDD's layouts.

Their defects are plainer than the other demo sets': a classifier that starts from nothing can't
find those in seconds.
"""

from pathlib import Path

import numpy as np

from data_pipelines.demo import textures
from data_pipelines.demo.defects import blemish
from data_pipelines.demo.files import write_png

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
