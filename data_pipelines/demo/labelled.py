"""Writing the labelled demo sets, in DAGM's and KolektorSDD's layouts."""

import itertools
from pathlib import Path

import numpy as np

from data_pipelines.category import GOOD
from data_pipelines.demo import textures
from data_pipelines.demo.defects import DEFECTS
from data_pipelines.demo.files import photograph, write_png


def write_halves(
    folder: Path,
    *,
    seed: int = 0,
    train: tuple[int, int] = (75, 40),
    test: tuple[int, int] = (24, 24),
) -> None:
    """The mesh, with so many good and defective images in Train and in Test."""
    for number, (half, (good, defective)) in enumerate({"Train": train, "Test": test}.items()):
        kinds = [GOOD] * good + list(itertools.islice(itertools.cycle(DEFECTS), defective))
        lines, labels = ["1"], folder / half / "Label"
        labels.mkdir(parents=True)
        for index, kind in enumerate(kinds, start=1):
            generator = np.random.default_rng((seed, 2, number, index))
            image, mask = photograph(generator, textures.mesh, kind)
            write_png(folder / half / f"{index:04}.PNG", image)
            mask_name = "0" if kind == GOOD else f"{index:04}_label.PNG"
            if kind != GOOD:
                write_png(labels / mask_name, mask)
            lines.append(f"{index:04}\t{int(kind != GOOD)}\t{index:04}.PNG\t0\t{mask_name}")
        (labels / "Labels.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")


def write_parts(folder: Path, *, seed: int = 0, parts: int = 24) -> None:
    """The weave, as parts with four good photographs and two defective ones."""
    defects = itertools.cycle(DEFECTS)
    for part in range(1, parts + 1):
        for index, kind in enumerate([GOOD] * 4 + [next(defects), next(defects)]):
            generator = np.random.default_rng((seed, 3, part, index))
            image, mask = photograph(generator, textures.weave, kind)
            write_png(folder / f"kos{part:02}" / f"Part{index}.png", image)
            write_png(folder / f"kos{part:02}" / f"Part{index}_label.png", mask)
