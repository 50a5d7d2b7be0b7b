"""A new threshold for a fitted model: for another rate, or from fresh good images."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from data_pipelines.duplicates import groups_of
from data_pipelines.io.sources import Images, gather
from flawbench_core.errors import FlawbenchError
from inspection import default_fit, outliers
from inspection.api import false_alarm_rate
from inspection.api.fitting import screening
from inspection.calibration import scores_needed

if TYPE_CHECKING:
    from inspection.api.model import Model


def _with_fresh_scores(model: "Model", good: Images, rate: float | None) -> "Model":
    detector, sources = model.detector, gather(good, "good image")
    preprocessing = detector.preprocessing
    images, notes = screening.read_good(
        sources, preprocessing.ignored, seed=0, needed=scores_needed(rate)
    )
    images, refused = screening.admitted(
        images, sources, model.input_spec, preprocessing, detector.config.patch_size
    )
    notes += refused
    groups = groups_of(images, {})
    distinct = list({groups[image.path]: image for image in reversed(images)}.values())[::-1]
    # The model knows its training images, and those that its sample left over are the duller ones.
    # Their low scores would tighten the threshold.
    is_seen = model.seen.repeated_by(distinct)
    fresh = [image for image, seen in zip(distinct, is_seen, strict=True) if not seen]
    if len(distinct) < len(images):
        notes.append(f"Left out as copies or near-copies: {len(images) - len(distinct)}.")
    if any(is_seen):
        notes.append(f"Left out as images that the model was fitted to: {sum(is_seen)}.")
    try:
        false_alarm_rate.require_enough(rate, len(fresh), len(fresh))
    except FlawbenchError as error:
        raise screening.with_notes(error, notes) from None
    if len(fresh) > (most := max(default_fit.MOST_SCORED, scores_needed(rate))):
        notes.append(f"A random sample of {most} of the {len(fresh)} images was scored.")
        fresh = screening.random_sample(fresh, most, seed=0)
    scored = detector.score_good(fresh, "calibrating")
    scores = {Path(sources.name(path)): good for path, good in scored.items()}
    suspects = outliers.suspects(scores, scores.values(), detector.method.outlier_ratio)
    return dataclasses.replace(
        model,
        detector=dataclasses.replace(detector, held_out=scores),
        notes=tuple(notes),
        suspects=tuple(path.as_posix() for path in suspects),
    )


def recalibrate(model: "Model", good: Images | None, rate: float | None) -> "Model":
    """Fresh images replace the earlier ones. Without a rate, one named earlier still holds."""
    if good is None and rate is None:
        raise FlawbenchError("calibrate needs --false_alarm_rate, --good, or both")
    false_alarm_rate.require_rate(rate)
    rate = model.asked_rate if rate is None else float(rate)
    # What the earlier threshold caught no longer holds.
    model = dataclasses.replace(model, notes=())
    if good is not None:
        model = _with_fresh_scores(model, good, rate)
    scores = list(model.detector.held_out.values())
    false_alarm_rate.require_enough(rate, len(scores), len(scores))
    calibration = outliers.calibrate(scores, rate, model.detector.method.outlier_ratio)
    detector = dataclasses.replace(model.detector, calibration=calibration)
    notes = (*model.notes, *false_alarm_rate.suspects_note(model.suspects, detector, rate))
    return dataclasses.replace(model, detector=detector, asked_rate=rate, notes=notes)
