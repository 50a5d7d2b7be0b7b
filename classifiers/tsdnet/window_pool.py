"""The images that a model trains on, and the fixed pool of windows drawn in them."""

from typing import NamedTuple

import jax
import numpy as np

from classifiers.random_windows import Turns, defective_windows, good_windows
from classifiers.tsdnet.config import TsdnetConfig
from data_pipelines.transforms.crops import POOL_LIMIT_VALUES, ImagePool, pack_pool, take_within
from flawbench_core.method import TrainingImages


class WindowPool(NamedTuple):
    images: ImagePool
    defective: jax.Array
    """(n, 4) windows."""
    good: jax.Array


def draw_pool(
    config: TsdnetConfig, images: TrainingImages, generator: np.random.Generator
) -> tuple[WindowPool, list[np.ndarray]]:
    """The pool, and a mask for each of its images. Defective images may fill half of the limit."""
    order = generator.permutation(len(images.defective))[: config.defective_images or None]
    defective = take_within((images.defective[index] for index in order), POOL_LIMIT_VALUES // 2)
    good = take_within(
        (images.good[index] for index in generator.permutation(len(images.good))),
        POOL_LIMIT_VALUES - sum(image.size for image in defective),
    )
    masks = [images.masks[index] for index in order[: len(defective)]]
    turns = Turns(min(config.orientations, config.symmetries), config.symmetries)
    size = config.patch_size
    defects = defective_windows(
        generator, masks, per_image=config.defect_windows, turns=turns, size=size
    )
    masks += [np.broadcast_to(False, image.shape[:2]) for image in good]
    # Counted from all the defective images, so that taking fewer of them leaves the good ones.
    usual = len(images.defective) * config.defect_windows * turns.each
    count = max(1, round(config.good_ratio * usual))
    background = good_windows(generator, masks, count=count, turns=turns, size=size)
    return WindowPool(pack_pool(defective + good), *jax.device_put((defects, background))), masks
