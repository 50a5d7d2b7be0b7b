"""The default threshold, which no outlier among the good images' scores may set."""

import functools
import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy import stats

from inspection import calibration
from inspection.calibration import Calibration, GoodScore, threshold_rank

# The chance of an outlier among normally distributed scores. Real ones have a longer tail.
_SIGNIFICANCE = 0.003
_MOST_OUTLIERS = 0.25
_FEWEST_USUAL = 3


@functools.cache
def _critical_values(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each possible number of usual scores, and how many of their deviations make an outlier."""
    usual = np.arange(max(_FEWEST_USUAL, count - math.ceil(_MOST_OUTLIERS * count)), count)
    return usual, stats.t.isf(_SIGNIFICANCE / count, usual - 1) * np.sqrt(1 + 1 / usual)


def fence(scores: Collection[float], least_ratio: float = 0.0) -> float:
    """Scores above this are outliers, by the generalised extreme Studentised deviate test.

    Each of the highest quarter is compared with the mean and deviation of the scores below it, so
    several outliers can't hide each other. One must also be `least_ratio` times that mean.
    """
    if len(scores) <= _FEWEST_USUAL:
        return math.inf
    ordered, (usual, deviations) = np.sort(list(scores)), _critical_values(len(scores))
    # From the lowest, so that equal scores have no spread at all.
    offsets = ordered.astype(float) - ordered[0]
    means = np.cumsum(offsets)[usual - 1] / usual
    variances = (np.cumsum(offsets**2)[usual - 1] - usual * means**2) / (usual - 1)
    fences = ordered[0] + means + deviations * np.sqrt(variances.clip(0))
    if least_ratio:
        fences = np.maximum(fences, least_ratio * (ordered[0] + means))
    return float(next(iter(fences[ordered[usual] > fences]), fences[-1]))


def suspects(
    scores: Mapping[Path, GoodScore], calibrating: Collection[GoodScore], least_ratio: float = 0.0
) -> list[Path]:
    """The images above the calibrating scores' fence, worst first."""
    limit = fence([good.score for good in calibrating], least_ratio)
    return sorted((x for x in scores if scores[x].score > limit), key=lambda x: -scores[x].score)


def _threshold(scores: np.ndarray, least_ratio: float) -> float:
    usual = np.sort(scores[scores <= fence(scores, least_ratio)])
    return float(usual[-threshold_rank(len(scores))])


def calibrate(
    good: Sequence[GoodScore], rate: float | None = None, least_ratio: float = 0.0
) -> Calibration | None:
    """A named rate takes all the scores. Without one, those under the fence set the threshold.

    The rate must then still hold if all the images are good. It counts the scores above the
    threshold, and one more for a new image. A fence that hangs on single images flags more than
    that, so each image is also judged by the others' threshold, and the larger count is stated.
    """
    plain = calibration.calibrate(good, rate)
    if plain is None or rate is not None:
        return plain
    scores = np.array([x.score for x in good])
    threshold = _threshold(scores, least_ratio)
    flagged = sum(x > _threshold(np.delete(scores, n), least_ratio) for n, x in enumerate(scores))
    count = max(int((scores > threshold).sum()) + 1, int(flagged))
    rate = max(plain.false_alarm_rate, count / (len(scores) + 1))
    return Calibration(plain.thresholds._replace(image=threshold), rate)
