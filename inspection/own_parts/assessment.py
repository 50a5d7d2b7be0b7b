"""A model's accuracy on a user's labelled images, gathered one result at a time."""

import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np

from data_pipelines.category import require_same_size
from data_pipelines.errors import FlawbenchError
from data_pipelines.images import ImageFile, survey
from data_pipelines.sources import Images, Source, Sources, absolute, gather, joined, with_masks
from inspection import metrics, pixel_metrics
from inspection.metrics import Estimate
from inspection.own_parts import screening
from inspection.own_parts.record import Record
from inspection.own_parts.results import Result
from inspection.pixel_metrics import AUPRO_LIMIT, PIXELS_SAMPLED, area_under_curve
from inspection.regions import enlarge, label_regions


def _image_estimates(
    scores: np.ndarray, flagged: np.ndarray, defective: np.ndarray
) -> dict[str, Estimate]:
    is_right = (flagged == defective)[None]
    subsets = {
        "accuracy": np.ones_like(defective),
        "good_accuracy": ~defective,
        "tnr": ~defective,
        "defect_accuracy": defective,
        "tpr": defective,
        "recall": defective,
        "precision": flagged,
    }
    estimates = {name: metrics.accuracy(is_right[:, x]) for name, x in subsets.items() if x.any()}
    if defective.any() and not defective.all():
        estimates["image_auroc"] = metrics.auroc(scores[None], defective)
        estimates["average_precision"] = metrics.average_precision(scores[None], defective)
    return estimates


def _readable(source: Source, record: Record) -> ImageFile | None:
    """A file that can't be read gets its `error` later, like any other."""
    try:
        return survey([source], record.detector.preprocessing.ignored)[0]
    except (FlawbenchError, OSError):
        return None


class Assessment:
    """A context, because maps wait on disk until all of them can be ranked together.

    Attributes:
        sources: The good images, then the defective ones.
        inputs: All that is read, the masks too.
    """

    def __init__(
        self, record: Record, good: Images, defective: Images, masks: Images | None
    ) -> None:
        sound, flawed = gather(good, "good image"), gather(defective, "defective image")
        self.inputs: list[Sources] = [sound, flawed]
        self._masks: dict[int, ImageFile] = {}
        if masks is not None:
            self.inputs.append(gather(masks, "mask", are_masks=True))
            images, marks = zip(*with_masks(flawed, self.inputs[-1]), strict=True)
            flawed = flawed._replace(images=list(images))
            self._masks = dict(enumerate(survey(marks), start=len(sound.images)))
        if both := set(map(absolute, sound.files)) & set(map(absolute, flawed.files)):
            raise FlawbenchError(f"{min(both)} is among both the good and the defective images")
        self.sources, self._good_count = joined(sound, flawed), len(sound.images)
        known = []
        for index, source in enumerate(self.sources.images):
            if not (image := _readable(source, record)):
                continue
            if index in self._masks:
                require_same_size(image, self._masks[index])
            if record.detector.method.supervised or not self.is_defective(index):
                known.append(image)
        self._seen = sum(screening.already_seen(record.seen, known)) if known else 0
        self._record = record
        self._judged: dict[int, tuple[float, bool, tuple[int, ...]]] = {}
        self._samples: list[np.ndarray] = []
        self._agreements: list[tuple[float, float, int]] = []

    def __enter__(self) -> Self:
        self._folder = tempfile.TemporaryDirectory()
        return self

    def __exit__(self, *exception: object) -> None:
        self._folder.cleanup()

    def is_defective(self, index: int) -> bool:
        return index >= self._good_count

    def _ignored(self, shape: tuple[int, ...]) -> np.ndarray:
        ignored = self._record.detector.preprocessing.ignored
        return ignored.mask(shape) if ignored else np.zeros(shape, bool)

    def truth(self, index: int, shape: tuple[int, ...]) -> np.ndarray:
        """An image's true defects, outside the ignored area."""
        if index not in self._masks:
            return np.zeros(shape, bool)
        return self._masks[index].marks() & ~self._ignored(shape)

    def _map_path(self, index: int) -> Path:
        return Path(self._folder.name) / f"{index}.npy"

    def add(self, index: int, result: Result) -> None:
        if result.mask is None or result.anomaly_map is None:
            return
        self._judged[index] = (result.score, result.verdict == "defective", result.mask.shape)
        if not self._masks:
            return
        np.save(self._map_path(index), result.anomaly_map)
        step = 1 + result.anomaly_map.size * len(self.sources.images) // PIXELS_SAMPLED
        self._samples.append(result.anomaly_map.ravel()[::step].copy())
        if (truth := self.truth(index, result.mask.shape)).any():
            found = pixel_metrics.agreement(result.mask, truth)
            count = int(label_regions(truth).max())
            self._agreements.append((found.iou, found.covered_regions, count))

    def _pixel_metrics(self) -> dict[str, float]:
        if not self._agreements:
            return {}
        edges = pixel_metrics.bin_edges(self._samples)
        counts = np.zeros((3, len(edges) + 1))
        for index, (_, _, shape) in self._judged.items():
            anomaly_map, ignored = (
                enlarge(np.load(self._map_path(index)), shape),
                self._ignored(shape),
            )
            # Ignored pixels go to the lowest bin, and are taken out of it again.
            anomaly_map[ignored] = -np.inf
            counts += pixel_metrics.count_pixels(anomaly_map, self.truth(index, shape), edges)
            counts[0, 0] -= ignored.sum()
        ious, covered, regions = np.transpose(self._agreements)
        found = {"iou": float(ious.mean()), "overlap": float(covered.sum() / regions.sum())}
        if counts[0].any():
            found["pixel_auroc"] = float(area_under_curve(counts[0], counts[1]))
            found["aupro"] = float(area_under_curve(counts[0], counts[2], limit=AUPRO_LIMIT))
        return found

    def metrics(self) -> dict[str, Any]:
        """Images with an `error` are counted apart, and take no part in any other figure."""
        scores = np.array([score for score, _, _ in self._judged.values()])
        flagged = np.array([flag for _, flag, _ in self._judged.values()], bool)
        defective = np.array([self.is_defective(index) for index in self._judged], bool)
        estimates = _image_estimates(scores, flagged, defective)
        calibration = self._record.calibration
        return {
            "written_by": "flawbench",
            **{name: estimate.value for name, estimate in estimates.items()},
            **self._pixel_metrics(),
            "tp": int((flagged & defective).sum()),
            "fp": int((flagged & ~defective).sum()),
            "fn": int((~flagged & defective).sum()),
            "tn": int((~flagged & ~defective).sum()),
            "errors": len(self.sources.images) - len(self._judged),
            "seen_in_fitting": self._seen,
            "threshold": calibration.thresholds.image,
            "false_alarm_rate": calibration.false_alarm_rate,
            "intervals": {name: [x.low, x.high] for name, x in estimates.items()},
        }
