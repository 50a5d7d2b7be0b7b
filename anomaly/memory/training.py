"""Filling the bank, one view of a good image at each step."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from anomaly import bank as banks
from anomaly.backbones import dinov2
from anomaly.bank import Bank
from anomaly.memory import rotations
from anomaly.memory.config import MemoryConfig
from anomaly.memory.tiles import BLOCKS, Tiling, features, pitch_for
from data_pipelines.stages import Loop, Losses, Stage, TrainingImages

# Even the largest images must show some variety.
_FEWEST_VIEWS = 8
_MOST_VIEWS_OF_ONE = 8


def capacity(config: MemoryConfig, shape: tuple[int, ...]) -> int:
    """How many views of images of this shape are streamed."""
    tiling = Tiling.of(shape, pitch_for(shape))
    views = config.streamed_tokens // (tiling.down.tokens * tiling.across.tokens)
    return int(np.clip(views, _FEWEST_VIEWS, config.bank_size // _FEWEST_VIEWS))


def _rotations_help(backbone: Any, images: TrainingImages, pitch: int, loop: Loop) -> bool:
    firsts = [images.parts.index(part) for part in dict.fromkeys(images.parts)]
    if len(probed := firsts[: rotations.PROBED_IMAGES]) < 2:
        return False

    def step(state: dict[str, jax.Array], _: int) -> tuple[dict[str, jax.Array], Losses]:
        handicap = rotations.handicap(backbone, [images.good[n] for n in probed], pitch)
        return {"handicap": jnp.float32(handicap)}, {}

    def start() -> dict[str, jax.Array]:
        return {"handicap": jnp.float32(0)}

    found = loop(Stage("trying rotations", (), 1, start, step, ("rotations", pitch)))
    return bool(found["handicap"] <= rotations.LARGEST_HANDICAP)


def fit(config: MemoryConfig, images: TrainingImages, key: jax.Array, loop: Loop) -> dict[str, Any]:
    del key
    backbone = jax.device_put(dinov2.from_published(images.weights, blocks=max(BLOCKS)))
    count, shape = len(images.good), images.good[0].shape
    pitch, width = pitch_for(shape), len(BLOCKS) * backbone["summary"].shape[-1]
    views = max(count, min(capacity(config, shape), _MOST_VIEWS_OF_ONE * count))
    if config.rotations == "on":
        views = max(views, 2 * count)
    elif config.rotations == "off" or (
        views > count and not _rotations_help(backbone, images, pitch, loop)
    ):
        views = count

    def step(bank: Bank, view: int) -> tuple[Bank, Losses]:
        image, part = images.good[view % count], images.parts[view % count]
        tiling = Tiling.of(image.shape, pitch)
        image, usable = rotations.turn(image, max(0, view - count + 1), tiling)
        places, placed = config.bank_size // views, jnp.asarray(image)
        quota = min(math.ceil(places / len(tiling.corners)), tiling.tokens_per_tile)
        for corner in tiling.corners:
            if places > 0 and (shown := usable[tiling.window(corner)].ravel()).any():
                vectors = features(backbone, placed, tiling, corner)
                bank = banks.add(bank, vectors, shown, part, count=min(quota, places))
                places -= quota
        return bank, {}

    def start() -> Bank:
        return banks.empty(config.bank_size, width)

    workload = ("memory", Tiling.of(shape, pitch), config.bank_size)
    bank = loop(Stage("storing", (config.bank_size, views), views, start, step, workload))
    return {"backbone": backbone, "bank": bank._asdict(), "pitch": pitch, "turned": views - count}
