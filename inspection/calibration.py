"""Setting a threshold on held-out good images (split-conformal), and deciding by it."""

import enum
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from data_pipelines.images import ImageFile

_HOLD_OUT_ONE_IN = 5
_LOWEST_DEFAULT_RATE = Fraction(1, 100)
_HIGHEST_DEFAULT_RATE = Fraction(1, 10)
_PIXEL_RATE = Fraction(1, 10)
MIN_GOOD_IMAGES = _HOLD_OUT_ONE_IN * (math.ceil(1 / _HIGHEST_DEFAULT_RATE) - 1)


class Calibration(NamedTuple):
    """A new good image scores above `threshold` with a chance of at most `false_alarm_rate`.

    Its anomaly map passes `pixel_threshold` anywhere with a chance of at most 10%. That one only
    shapes the regions of images that the first has found defective.
    """

    threshold: float
    false_alarm_rate: float
    pixel_threshold: float


class Verdict(enum.IntEnum):
    GOOD = 0
    DEFECTIVE = 1
    ERROR = 2


def hold_out(images: Sequence[ImageFile], seed: int) -> tuple[list[ImageFile], list[ImageFile]]:
    """Splits good images into those to fit on and a fifth to calibrate on.

    Copies count once: one on each side would make the threshold too tight.
    """
    distinct: dict[str, ImageFile] = {}
    for image in images:
        distinct.setdefault(image.digest, image)
    order = np.random.default_rng(seed).permutation(len(distinct))
    is_held = list(zip(distinct.values(), order < len(distinct) // _HOLD_OUT_ONE_IN, strict=True))
    return [image for image, held in is_held if not held], [
        image for image, held in is_held if held
    ]


def _conformal(values: Sequence[float], rate: Fraction) -> float:
    # Fractions, because in floats (n + 1)(1 - 1 / (n + 1)) can come out just above n.
    return sorted(values)[math.ceil((len(values) + 1) * (1 - rate)) - 1]


def calibrate(good_scores: Sequence[float], map_peaks: Sequence[float]) -> Calibration | None:
    """Thresholds for a false-alarm rate of 1%, or the lowest rate that the scores support.

    Returns None when that rate is above 10%: there are too few images.
    """
    rate = max(_LOWEST_DEFAULT_RATE, Fraction(1, len(good_scores) + 1))
    if rate > _HIGHEST_DEFAULT_RATE:
        return None
    return Calibration(
        _conformal(good_scores, rate), float(rate), _conformal(map_peaks, _PIXEL_RATE)
    )


@jax.jit
def decide(scores: jax.Array, threshold: float) -> jax.Array:
    """The `Verdict` for each score: defective above the threshold, an error if not finite."""
    verdicts = jnp.where(scores > threshold, Verdict.DEFECTIVE.value, Verdict.GOOD.value)
    return jnp.where(jnp.isfinite(scores), verdicts, Verdict.ERROR.value)
