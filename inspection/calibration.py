"""Setting a threshold on the scores of unseen good images (split-conformal), and deciding by it."""

import enum
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from flawbench_core.method import Thresholds

_LOWEST_DEFAULT_RATE = Fraction(1, 100)
_HIGHEST_DEFAULT_RATE = Fraction(1, 10)


class GoodScore(NamedTuple):
    """What calibration keeps of one good image."""

    score: float
    high_level: float
    """The level of its map that one pixel in a thousand exceeds."""
    usual_level: float

    @classmethod
    def of(cls, score: float, anomaly_map: jax.typing.ArrayLike) -> "GoodScore":
        return cls(score, *np.quantile(np.asarray(anomaly_map), [0.999, 0.5]).tolist())


class Calibration(NamedTuple):
    """A new good image scores above the threshold with a chance of at most `false_alarm_rate`."""

    thresholds: Thresholds
    false_alarm_rate: float


class Verdict(enum.IntEnum):
    GOOD = 0
    DEFECTIVE = 1
    ERROR = 2


def _exact(rate: float) -> Fraction:
    """In floats, (n + 1)(1 - 1 / (n + 1)) can come out just above n."""
    return Fraction(rate).limit_denominator(10**9) or Fraction(rate)


def scores_needed(rate: float | None = None) -> int:
    """The fewest good scores that support a rate, or else the highest default rate."""
    return math.ceil(1 / (_HIGHEST_DEFAULT_RATE if rate is None else _exact(rate))) - 1


def _rate(count: int, rate: float | None) -> Fraction:
    return max(_LOWEST_DEFAULT_RATE, Fraction(1, count + 1)) if rate is None else _exact(rate)


def threshold_rank(count: int, rate: float | None = None) -> int:
    """Which of so many scores is the threshold, counted from the highest, which is 1."""
    return min(count, math.floor((count + 1) * _rate(count, rate)))


def calibrate(good: Sequence[GoodScore], rate: float | None = None) -> Calibration | None:
    """The threshold for a false-alarm rate. None if there are too few scores for it.

    The default rate is 1%, or the lowest that the scores support, up to 10%. The pixel threshold
    is the images' median `high_level`.
    """
    if len(good) < scores_needed(rate):
        return None
    threshold = sorted(x.score for x in good)[-threshold_rank(len(good), rate)]
    pixel = float(np.median([x.high_level for x in good]))
    return Calibration(Thresholds(threshold, pixel), float(_rate(len(good), rate)))


@jax.jit
def decide(scores: jax.Array, threshold: jax.typing.ArrayLike) -> jax.Array:
    """The `Verdict` for each score: defective above the threshold, an error if not finite."""
    verdicts = jnp.where(scores > threshold, Verdict.DEFECTIVE.value, Verdict.GOOD.value)
    return jnp.where(jnp.isfinite(scores), verdicts, Verdict.ERROR.value)
