"""What a model finds in one of a user's images."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np

from data_pipelines.errors import FlawbenchError
from data_pipelines.images import decoders_silenced, pixels_of
from data_pipelines.sources import Source, path_of
from inspection import regions
from inspection.detector import finite_score, with_progress
from inspection.own_parts.record import Record
from inspection.process import one_line


class Defect(NamedTuple):
    """A connected region of the mask: its box and its area, in the input's pixels."""

    x: int
    y: int
    width: int
    height: int
    area: int


@dataclasses.dataclass(frozen=True)
class Result:
    """An `error` has a reason, and no score, mask or map.

    Attributes:
        path: The file, or a name for an array.
        mask: Booleans of the input's (height, width). It is empty for a good image.
        anomaly_map: At the model's working size.
        defects: Largest first.
    """

    path: Path
    verdict: Literal["good", "defective", "error"]
    score: float
    threshold: float
    defects: tuple[Defect, ...] = ()
    error: str = ""
    mask: np.ndarray | None = dataclasses.field(default=None, repr=False, compare=False)
    anomaly_map: np.ndarray | None = dataclasses.field(default=None, repr=False, compare=False)


class Inspection(NamedTuple):
    """A result, and the pixels that it is about, where they could be read."""

    result: Result
    pixels: np.ndarray | None


def defects_in(mask: np.ndarray) -> tuple[Defect, ...]:
    boxes = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=8)[2][1:]
    return tuple(sorted((Defect(*box) for box in boxes.tolist()), key=lambda x: -x.area))


def _judge(record: Record, path: Path, pixels: np.ndarray) -> Result:
    detector, thresholds = record.detector, record.calibration.thresholds
    record.admission.require(path, pixels, detector.preprocessing)
    size = (pixels.shape[1], pixels.shape[0])
    detector.preprocessing.require_size_fits(path, *size, patch_size=detector.config.patch_size)
    prediction = detector.predict(pixels)
    score, scores = finite_score(prediction, path), prediction.scores
    anomaly_map = np.array(scores.anomaly_map)
    mask = regions.outline(scores, pixels.shape, thresholds)
    if ignored := detector.preprocessing.ignored:
        mask &= ~ignored.mask(mask.shape)
        anomaly_map[ignored.mask(anomaly_map.shape)] = anomaly_map.min()
    verdict: Literal["good", "defective"] = "defective" if prediction.verdict else "good"
    defects = defects_in(mask) if prediction.verdict else ()
    return Result(path, verdict, score, thresholds.image, defects, "", mask, anomaly_map)


def _inspect(record: Record, source: Source) -> Inspection:
    path, pixels = path_of(source), None
    try:
        with decoders_silenced():
            pixels = pixels_of(source)
        return Inspection(_judge(record, path, pixels), pixels)
    except (FlawbenchError, OSError) as error:
        threshold = record.calibration.thresholds.image
        return Inspection(Result(path, "error", np.nan, threshold, error=one_line(error)), pixels)


def inspect_each(record: Record, sources: Sequence[Source]) -> Iterator[Inspection]:
    """An image that can't be judged gives an `error`, so that it stops no other."""
    return (_inspect(record, source) for source in with_progress(sources, "inspecting"))
