"""A false-alarm rate: whether the images support it, and what it means in words."""

import math
from collections.abc import Sequence

from scipy import stats

from flawbench_core.errors import FlawbenchError
from inspection import outliers
from inspection.api.fitting.screening import listed
from inspection.calibration import Calibration, calibrate, scores_needed
from inspection.detector import Detector

_NEAR_OUTLIER = (
    "The highest good scores are close to counting as outliers, so the rate below is raised to be "
    "safe. With --false_alarm_rate, every score counts as good."
)
_CONFIDENCE = 0.9
_LOWEST_RATE = 1e-6


def percent(rate: float) -> str:
    return f"{100 * rate:.3g}%" if rate < 0.01 else f"{100 * rate:.1f}%".replace(".0%", "%")


def require_rate(rate: float | None) -> None:
    if rate is not None and not _LOWEST_RATE <= rate < 1:
        raise FlawbenchError(
            f"the false-alarm rate is a fraction from {_LOWEST_RATE:f} to below 1, such as 0.01 "
            f"for 1%, not {rate:g}"
        )


def require_enough(
    rate: float | None, scored: int, given: int, *, one_in: int = 1, noun: str = "images"
) -> None:
    """`scored` of the `given` good images can calibrate. About one in `one_in` of any more will."""
    if scored >= (needed := scores_needed(rate)):
        return
    wanted = "of 10% or less" if rate is None else f"of {percent(rate)}"
    message = (
        f"too few good {noun}: a false-alarm rate {wanted} needs {one_in * needed} different ones"
        f"{', a fifth of them held out' if one_in > 1 else ''}, and there are {given}"
    )
    if scored:
        lowest = math.ceil(1e4 / (scored + 1)) / 1e4
        message += f". Add more, or accept --false_alarm_rate {lowest:g}"
    raise FlawbenchError(message)


def in_words(calibration: Calibration, scored: int) -> str:
    rate = calibration.false_alarm_rate
    above = max(1, math.floor((scored + 1) * rate + 1e-9))
    # The share of good parts above the k-th highest of n scores follows this beta distribution.
    unlucky = float(stats.beta.ppf(_CONFIDENCE, above, scored + 1 - above))
    return (
        f"The threshold is {calibration.thresholds.image:.4g}, for a false-alarm rate of "
        f"{percent(rate)}: expect about 1 good part in {1 / rate:.{1 if rate > 0.1 else 0}f} to be "
        f"flagged. It rests on {scored} good images, so this model's own rate may differ; "
        f"about nine times in ten it is under {percent(unlucky)}."
    ).replace(".0 to be", " to be")


def suspects_note(names: Sequence[str], detector: Detector, asked_rate: float | None) -> list[str]:
    """Names the good images that look defective, and says what they do to the threshold."""
    if not detector.calibration:
        return []
    if not names:
        plain = calibrate(list(detector.held_out.values()), asked_rate)
        is_raised = plain and detector.calibration.false_alarm_rate > plain.false_alarm_rate
        return [_NEAR_OUTLIER] if is_raised else []
    note = f"These good images look defective: {listed(names)}."
    scores = [good.score for good in detector.held_out.values()]
    fence = outliers.fence(scores, detector.method.outlier_ratio)
    if detector.calibration.thresholds.image > fence:
        note += (
            " At the rate that you named, one of them sets the threshold, so defects may pass. "
            "Remove any that is defective, and run the command again."
        )
    elif asked_rate is None and (count := sum(score > fence for score in scores)):
        note += (
            f" The threshold passes over {count} of them, which the rate below counts as false "
            "alarms in case they are good. Remove any that is defective and run the command again, "
            "for a lower rate."
        )
    else:
        note += " Remove any that is defective, and run the command again."
    return [note]
