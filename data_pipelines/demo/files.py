"""Writing the demo set in MVTec's layout, so that it takes the same path as real data."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from data_pipelines.category import GOOD
from data_pipelines.demo import textures
from data_pipelines.demo.defects import DEFECTS

CATEGORIES = {"demo_weave": textures.weave, "demo_mesh": textures.mesh}


def write_png(path: Path, pixels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", np.atleast_3d(pixels)[..., ::-1])[1].tobytes())


def photograph(
    generator: np.random.Generator,
    texture: Callable[[np.random.Generator], textures.Surface],
    kind: str,
) -> tuple[np.ndarray, np.ndarray]:
    """The 8-bit pixels of an image of that kind, and of its mask."""
    surface = texture(generator)
    if kind == GOOD:
        image, mask = surface(textures.positions()), np.zeros((textures.SIZE,) * 2, bool)
    else:
        image, mask = DEFECTS[kind](generator, surface)
    return textures.photograph(generator, image), mask.astype(np.uint8) * 255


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
                image, mask = photograph(generator, texture, kind)
                write_png(folder / name / split / kind / f"{index:03}.png", image)
                if kind != GOOD:
                    write_png(folder / name / "ground_truth" / kind / f"{index:03}_mask.png", mask)
