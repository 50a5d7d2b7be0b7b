"""What a model finds in one of a user's images."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import cv2
import numpy as np

from data_pipelines.io.images import decoders_silenced, pixels_of
from data_pipelines.io.sources import Source, path_of
from flawbench_core.errors import FlawbenchError
from inspection import regions
from inspection.detector import finite_score
from inspection.runtime.devices import on_each_device
from inspection.runtime.process import is_out_of_memory, one_line
from inspection.runtime.progress import with_progress

if TYPE_CHECKING:
    from inspection.api.model import Model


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
        anomaly_map: At the model's working size, which may be smaller than the input.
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


class Results(list[Result]):
    """A result for each image.

    Attributes:
        skipped: The other files and folders that were given, each with its reason.
    """

    skipped: dict[Path, str]


class Inspection(NamedTuple):
    """A result, and the pixels that it is about, where they could be read."""

    result: Result
    pixels: np.ndarray | None


def defects_in(mask: np.ndarray) -> tuple[Defect, ...]:
    """The 8-connected regions of a boolean mask, largest first."""
    boxes = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=8)[2][1:]
    return tuple(sorted((Defect(*box) for box in boxes.tolist()), key=lambda x: -x.area))


def _judge(model: "Model", path: Path, pixels: np.ndarray) -> Result:
    detector, thresholds = model.detector, model.calibration.thresholds
    model.input_spec.require(path, pixels, detector.preprocessing)
    size = (pixels.shape[1], pixels.shape[0])
    detector.preprocessing.require_size_fits(path, *size, patch_size=detector.config.patch_size)
    prediction = detector.predict(pixels)
    score, scores = finite_score(prediction, path), prediction.scores
    anomaly_map = np.array(scores.anomaly_map)
    mask = regions.outline(scores, pixels.shape, thresholds, detector.preprocessing.ignored)
    if ignored := detector.preprocessing.ignored:
        anomaly_map[ignored.mask(anomaly_map.shape)] = anomaly_map.min()
    verdict: Literal["good", "defective"] = "defective" if prediction.verdict else "good"
    defects = defects_in(mask) if prediction.verdict else ()
    return Result(path, verdict, score, thresholds.image, defects, "", mask, anomaly_map)


def failed(model: "Model", path: Path, error: Exception) -> Result:
    """The result for an image on which anything went wrong."""
    reason = one_line(error)
    if is_out_of_memory(error) and not isinstance(error, FlawbenchError):
        reason = f"{path} could not be judged: {reason}"
    elif not isinstance(error, FlawbenchError | OSError):
        reason = f"{path} could not be judged: {type(error).__name__}: {reason}"
    threshold = model.calibration.thresholds.image
    return Result(path, "error", np.nan, threshold, error=reason or f"{path} can't be read")


def _read(errors: Mapping[Path, str], source: Source) -> tuple[Path, np.ndarray | Exception]:
    if (path := path_of(source)) in errors:
        return path, FlawbenchError(f"{path}: {errors[path]}")
    try:
        with decoders_silenced():
            return path, pixels_of(source)
    except Exception as error:
        # Its traceback would keep the pixels that were read so far.
        return path, error.with_traceback(None)


def _inspect(model: "Model", state: Any, read: tuple[Path, np.ndarray | Exception]) -> Inspection:
    path, pixels = read
    if isinstance(pixels, Exception):
        return Inspection(failed(model, path, pixels), None)
    model = dataclasses.replace(model, detector=model.detector.with_state(state))
    try:
        return Inspection(_judge(model, path, pixels), pixels)
    except Exception as error:
        return Inspection(failed(model, path, error), pixels)


def inspect_each(
    model: "Model", sources: Sequence[Source], errors: Mapping[Path, str] | None = None
) -> Iterator[Inspection]:
    """An image that can't be judged gives an `error`, so that it stops no other.

    The next image is decoded while the devices work. Those with known `errors` are not opened.
    """
    read, inspect = functools.partial(_read, errors or {}), functools.partial(_inspect, model)
    if len(sources) == 1:
        # A camera's frame has nothing to overlap with, and should not wait for a new thread.
        return (inspect(model.detector.state, read(source)) for source in sources)
    images = map(read, with_progress(sources, "inspecting"))
    return on_each_device(inspect, model.detector.state, images, ahead=1)
