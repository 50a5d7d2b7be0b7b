"""Filling the bank, one view of a good image at each step, with rotated views where they help."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np

from anomaly import bank as banks
from anomaly.backbones import dinov2
from anomaly.bank import Bank, squared_distances
from anomaly.memory.config import MemoryConfig
from anomaly.memory.tiles import BLOCKS, Tiling, features, pitch_for
from flawbench_core.method import Loop, Losses, Stage, TrainingImages

# Any number of its multiples lie evenly round the circle.
_GOLDEN_ANGLE = 137.508
_PROBED_IMAGES = 6
# A rotated view is resampled and rotates its lighting, which alone make it a worse neighbour.
_LARGEST_PENALTY = 1.3
# Plain background matches at any angle, so only the tokens that match worst are compared.
_HARDEST_FRACTION = 0.25
# Even the largest images must show some variety.
_FEWEST_VIEWS = 8
_MOST_VIEWS_OF_ONE = 8


def rotate(image: np.ndarray, turns: int, tiling: Tiling) -> tuple[np.ndarray, np.ndarray]:
    """The image rotated by `turns` golden angles, and which of its tokens still show it."""
    rows, columns = np.mgrid[: tiling.down.tokens, : tiling.across.tokens]
    if not turns:
        return image, np.ones(rows.shape, bool)
    size = np.array(image.shape[1::-1])
    matrix = cv2.getRotationMatrix2D(tuple((size - 1) / 2), turns * _GOLDEN_ANGLE, 1)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    rotated = cv2.warpAffine(image, matrix, tuple(size), flags=flags, borderMode=cv2.BORDER_REFLECT)
    sources = (np.stack([columns, rows], axis=-1) + 0.5) * tiling.pitch @ matrix[:, :2].T
    sources += matrix[:, 2]
    return np.atleast_3d(rotated).clip(0, 1), ((sources >= 0) & (sources < size)).all(axis=-1)


@jax.jit
def _gaps(queries: jax.Array, vectors: jax.Array, usable: jax.Array) -> jax.Array:
    return jnp.where(usable, squared_distances(queries, vectors), jnp.inf).min(axis=1)


def rotation_penalty(backbone: Any, images: Sequence[np.ndarray], pitch: int) -> float:
    """How many times further a good image lies from other parts when those are rotated.

    It is near 1 where parts lie at any angle, or the surface has no direction. There are at least
    two images, each of another part. Each is judged by its middle tile.
    """
    upright, rotated, usable = [], [], []
    for number, image in enumerate(images, start=1):
        tiling = Tiling.of(image.shape, pitch)
        middle = tiling.corners[len(tiling.corners) // 2]
        view, shown = rotate(image, number, tiling)
        upright.append(features(backbone, jnp.asarray(image), tiling, middle))
        rotated.append(features(backbone, jnp.asarray(view), tiling, middle))
        usable.append(shown[tiling.window(middle)].ravel())

    def hardest(index: int, views: Sequence[jax.Array]) -> float:
        others = (n for n in range(len(images)) if n != index)
        gaps = np.min([_gaps(upright[index], views[n], usable[n]) for n in others], axis=0)
        return float(np.sort(gaps)[-max(1, int(_HARDEST_FRACTION * len(gaps))) :].mean())

    as_they_lie, when_rotated = (
        sum(hardest(index, views) for index in range(len(images))) for views in (upright, rotated)
    )
    return when_rotated / as_they_lie if 0 < as_they_lie < np.inf else np.inf


def capacity(config: MemoryConfig, shape: tuple[int, ...]) -> int:
    """How many views of images of this shape are streamed."""
    tiling = Tiling.of(shape, pitch_for(shape))
    views = config.streamed_tokens // (tiling.down.tokens * tiling.across.tokens)
    return int(np.clip(views, _FEWEST_VIEWS, config.bank_size // _FEWEST_VIEWS))


def _rotations_help(backbone: Any, images: TrainingImages, pitch: int, loop: Loop) -> bool:
    firsts = [images.groups.index(group) for group in dict.fromkeys(images.groups)]
    if len(probed := firsts[:_PROBED_IMAGES]) < 2:
        return False

    def step(state: dict[str, jax.Array], _: int) -> tuple[dict[str, jax.Array], Losses]:
        penalty = rotation_penalty(backbone, [images.good[n] for n in probed], pitch)
        return {"penalty": jnp.float32(penalty)}, {}

    def start() -> dict[str, jax.Array]:
        return {"penalty": jnp.float32(0)}

    found = loop(Stage("trying rotations", (), 1, start, step, ("rotations", pitch)))
    return bool(found["penalty"] <= _LARGEST_PENALTY)


def fit(config: MemoryConfig, images: TrainingImages, key: jax.Array, loop: Loop) -> dict[str, Any]:
    """Stores a coreset of the tokens of each view of the good images."""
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
        image, group = images.good[view % count], images.groups[view % count]
        tiling = Tiling.of(image.shape, pitch)
        image, usable = rotate(image, max(0, view - count + 1), tiling)
        slots, placed = config.bank_size // views, jnp.asarray(image)
        quota = min(math.ceil(slots / len(tiling.corners)), tiling.tokens_per_tile)
        for corner in tiling.corners:
            if slots > 0 and (shown := usable[tiling.window(corner)].ravel()).any():
                vectors = features(backbone, placed, tiling, corner)
                bank = banks.add(bank, vectors, shown, group, count=min(quota, slots))
                slots -= quota
        return bank, {}

    def start() -> Bank:
        return banks.empty(config.bank_size, width)

    workload = ("memory", Tiling.of(shape, pitch), config.bank_size)
    bank = loop(Stage("storing", (config.bank_size, views), views, start, step, workload))
    return {"backbone": backbone, "bank": bank._asdict(), "pitch": pitch, "turned": views - count}
