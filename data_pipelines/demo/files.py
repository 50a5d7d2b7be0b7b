"""Writing the demo set in MVTec's layout, so that it takes the same path as real data."""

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
