"""Setting a threshold on held-out good images (split-conformal), and deciding by it."""

import dataclasses
import enum
import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from data_pipelines.category import TrainingFiles
from data_pipelines.images import ImageFile
from data_pipelines.method import Thresholds

_HOLD_OUT_ONE_IN = 5
_LOWEST_DEFAULT_RATE = Fraction(1, 100)
_HIGHEST_DEFAULT_RATE = Fraction(1, 10)
MIN_GOOD_IMAGES = _HOLD_OUT_ONE_IN * (math.ceil(1 / _HIGHEST_DEFAULT_RATE) - 1)


class Calibration(NamedTuple):
    """A new good image scores above the threshold with a chance of at most `false_alarm_rate`."""

    thresholds: Thresholds
    false_alarm_rate: float


class Verdict(enum.IntEnum):
    GOOD = 0
    DEFECTIVE = 1
    ERROR = 2


def hold_out(files: TrainingFiles, seed: int) -> tuple[TrainingFiles, list[ImageFile]]:
    """Splits off a fifth of the parts, whose good images are to calibrate on.

    Copies count once, and a part's photographs stay together, the defective ones too: one on
    each side would make the threshold too tight.
    """

    def part(image: ImageFile) -> str:
        return files.parts.get(image.path, image.digest)

    good: dict[str, ImageFile] = {}
    for image in files.good:
        good.setdefault(image.digest, image)
    parts = list(dict.fromkeys(map(part, good.values())))
    order = np.random.default_rng(seed).permutation(len(parts))
    held = set(itertools.compress(parts, order < len(parts) // _HOLD_OUT_ONE_IN))
    fitted = dataclasses.replace(
        files,
        good=tuple(image for image in good.values() if part(image) not in held),
        defective=tuple(pair for pair in files.defective if part(pair.image) not in held),
    )
    return fitted, [image for image in good.values() if part(image) in held]


def good_level(anomaly_map: jax.Array) -> float:
    """The level that one pixel in a thousand exceeds."""
    return float(np.quantile(np.asarray(anomaly_map), 0.999))


def calibrate(good_scores: Sequence[float], good_levels: Sequence[float]) -> Calibration | None:
    """The threshold for a false-alarm rate of 1%, or the lowest rate that the scores support.

    The pixel threshold is the images' median `good_level`. Returns None when the rate would be
    above 10%: there are too few images.
    """
    # Fractions, because in floats (n + 1)(1 - 1 / (n + 1)) can come out just above n.
    slots = len(good_scores) + 1
    rate = max(_LOWEST_DEFAULT_RATE, Fraction(1, slots))
    if rate > _HIGHEST_DEFAULT_RATE:
        return None
    threshold = sorted(good_scores)[math.ceil(slots * (1 - rate)) - 1]
    return Calibration(Thresholds(threshold, float(np.median(good_levels))), float(rate))


@jax.jit
def decide(scores: jax.Array, threshold: jax.typing.ArrayLike) -> jax.Array:
    """The `Verdict` for each score: defective above the threshold, an error if not finite."""
    verdicts = jnp.where(scores > threshold, Verdict.DEFECTIVE.value, Verdict.GOOD.value)
    return jnp.where(jnp.isfinite(scores), verdicts, Verdict.ERROR.value)
