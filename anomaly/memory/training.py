"""Filling the bank, one view of a good image at each step, with turned views where they help."""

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
PROBED_IMAGES = 6
# A turned view is resampled and turns its lighting, which alone make it a worse neighbour.
LARGEST_HANDICAP = 1.3
# Plain background matches at any angle, so only the tokens that match worst are compared.
_HARDEST_SHARE = 0.25


def turn(image: np.ndarray, turns: int, tiling: Tiling) -> tuple[np.ndarray, np.ndarray]:
    """The image turned about its centre, and (rows, columns): which tokens still show it."""
    rows, columns = np.mgrid[: tiling.down.tokens, : tiling.across.tokens]
    if not turns:
        return image, np.ones(rows.shape, bool)
    size = np.array(image.shape[1::-1])
    matrix = cv2.getRotationMatrix2D(tuple((size - 1) / 2), turns * _GOLDEN_ANGLE, 1)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    turned = cv2.warpAffine(image, matrix, tuple(size), flags=flags, borderMode=cv2.BORDER_REFLECT)
    sources = (np.stack([columns, rows], axis=-1) + 0.5) * tiling.pitch @ matrix[:, :2].T
    sources += matrix[:, 2]
    return np.atleast_3d(turned).clip(0, 1), ((sources >= 0) & (sources < size)).all(axis=-1)


@jax.jit
def _gaps(queries: jax.Array, vectors: jax.Array, usable: jax.Array) -> jax.Array:
    return jnp.where(usable, squared_distances(queries, vectors), jnp.inf).min(axis=1)


def measure_handicap(backbone: Any, images: Sequence[np.ndarray], pitch: int) -> float:
    """How many times further a good image lies from other parts when those are turned.

    It is near 1 where parts lie at any angle, or the surface has no direction. There are at least
    two images, each of another part. Each is judged by its middle tile.
    """
    upright, turned, usable = [], [], []
    for number, image in enumerate(images, start=1):
        tiling = Tiling.of(image.shape, pitch)
        middle = tiling.corners[len(tiling.corners) // 2]
        view, shown = turn(image, number, tiling)
        upright.append(features(backbone, jnp.asarray(image), tiling, middle))
        turned.append(features(backbone, jnp.asarray(view), tiling, middle))
        usable.append(shown[tiling.window(middle)].ravel())

    def hardest(index: int, views: Sequence[jax.Array]) -> float:
        others = (n for n in range(len(images)) if n != index)
        gaps = np.min([_gaps(upright[index], views[n], usable[n]) for n in others], axis=0)
        return float(np.sort(gaps)[-max(1, int(_HARDEST_SHARE * len(gaps))) :].mean())

    as_they_lie, when_turned = (
        sum(hardest(index, views) for index in range(len(images))) for views in (upright, turned)
    )
    return when_turned / as_they_lie if 0 < as_they_lie < np.inf else np.inf


# Even the largest images must show some variety.
_FEWEST_VIEWS = 8
_MOST_VIEWS_OF_ONE = 8


def capacity(config: MemoryConfig, shape: tuple[int, ...]) -> int:
    """How many views of images of this shape are streamed."""
    tiling = Tiling.of(shape, pitch_for(shape))
    views = config.streamed_tokens // (tiling.down.tokens * tiling.across.tokens)
    return int(np.clip(views, _FEWEST_VIEWS, config.bank_size // _FEWEST_VIEWS))


def _rotations_help(backbone: Any, images: TrainingImages, pitch: int, loop: Loop) -> bool:
    firsts = [images.groups.index(group) for group in dict.fromkeys(images.groups)]
    if len(probed := firsts[:PROBED_IMAGES]) < 2:
        return False

    def step(state: dict[str, jax.Array], _: int) -> tuple[dict[str, jax.Array], Losses]:
        handicap = measure_handicap(backbone, [images.good[n] for n in probed], pitch)
        return {"handicap": jnp.float32(handicap)}, {}

    def start() -> dict[str, jax.Array]:
        return {"handicap": jnp.float32(0)}

    found = loop(Stage("trying rotations", (), 1, start, step, ("rotations", pitch)))
    return bool(found["handicap"] <= LARGEST_HANDICAP)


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
        image, group = images.good[view % count], images.groups[view % count]
        tiling = Tiling.of(image.shape, pitch)
        image, usable = turn(image, max(0, view - count + 1), tiling)
        places, placed = config.bank_size // views, jnp.asarray(image)
        quota = min(math.ceil(places / len(tiling.corners)), tiling.tokens_per_tile)
        for corner in tiling.corners:
            if places > 0 and (shown := usable[tiling.window(corner)].ravel()).any():
                vectors = features(backbone, placed, tiling, corner)
                bank = banks.add(bank, vectors, shown, group, count=min(quota, places))
                places -= quota
        return bank, {}

    def start() -> Bank:
        return banks.empty(config.bank_size, width)

    workload = ("memory", Tiling.of(shape, pitch), config.bank_size)
    bank = loop(Stage("storing", (config.bank_size, views), views, start, step, workload))
    return {"backbone": backbone, "bank": bank._asdict(), "pitch": pitch, "turned": views - count}
