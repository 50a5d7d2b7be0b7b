"""Turned views of good images, and whether the good images call for them."""

from collections.abc import Sequence
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np

from anomaly.bank import squared_distances
from anomaly.memory.tiles import Tiling, features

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


def handicap(backbone: Any, images: Sequence[np.ndarray], pitch: int) -> float:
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
