"""A model's accuracy on a user's labelled images, gathered one result at a time."""

import collections
import itertools
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from data_pipelines.datasets.category import require_same_size
from data_pipelines.io.images import ImageFile, scan_each, scan_masks
from data_pipelines.io.sources import (
    Images,
    Sources,
    absolute,
    find,
    gather,
    joined,
    path_of,
    with_masks,
)
from flawbench_core.errors import FlawbenchError
from inspection.api import inputs, screening
from inspection.api.results import Inspection, Result, failed, inspect_each
from inspection.metrics import image_metrics, pixel_metrics
from inspection.metrics.image_metrics import Estimate
from inspection.metrics.pixel_metrics import AUPRO_LIMIT, PIXELS_SAMPLED, area_under_curve
from inspection.regions import enlarge, label_regions

if TYPE_CHECKING:
    from inspection.api.model import Model

_SPARE_MASK = "mask of no readable image"


def warnings_on(found: Mapping[str, Any]) -> Iterator[str]:
    """From the metrics: a sentence about each thing that distorts them."""
    if names := found["seen_in_fitting_names"]:
        yield (
            f"The model was fitted to {len(names)} of these images, so the figures flatter it: "
            f"{screening.listed(names)}."
        )
    if names := found["empty_masks"]:
        yield f"These masks mark nothing, so their pixels count as good: {screening.listed(names)}."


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
    estimates = {
        name: image_metrics.accuracy(is_right[:, x]) for name, x in subsets.items() if x.any()
    }
    if defective.any() and not defective.all():
        estimates["image_auroc"] = image_metrics.auroc(scores[None], defective)
        estimates["average_precision"] = image_metrics.average_precision(scores[None], defective)
    return estimates


def _readable(sources: Sources, model: "Model") -> dict[Path, ImageFile]:
    """A file that can't be read gets its `error` later, like any other."""
    opened = [source for source in sources.images if path_of(source) not in sources.errors]
    found = scan_each(opened, model.detector.preprocessing.ignored)
    return {image.path: image for image in found if isinstance(image, ImageFile)}


class _Judged(NamedTuple):
    """`overlap` is the IoU, and the true regions covered and in all, where there are any."""

    score: float
    flagged: bool
    shape: tuple[int, ...]
    sample: np.ndarray | None
    overlap: tuple[float, float, int] | None


class Evaluator:
    """A context, because maps wait on disk until all of them can be ranked together.

    Attributes:
        sources: The good images, then the defective ones.
        inputs: All that is read, the masks too.
    """

    def __init__(
        self, model: "Model", good: Images, defective: Images, masks: Images | None
    ) -> None:
        good_sources, defective_sources = (
            find(good, "good image"),
            find(defective, "defective image"),
        )
        self.inputs: list[Sources] = [good_sources, defective_sources]
        if both := set(map(absolute, good_sources.files)) & set(
            map(absolute, defective_sources.files)
        ):
            raise FlawbenchError(f"{min(both)} is among both the good and the defective images")
        self.sources, self._good_count = (
            joined(good_sources, defective_sources),
            len(good_sources.images),
        )
        images = _readable(self.sources, model)
        self._masks: dict[Path, ImageFile] = {}
        if masks is not None:
            self._add_masks(defective_sources, gather(masks, "mask", are_masks=True), images)
        learned = self.sources if model.detector.method.supervised else good_sources
        known = [images[path] for path in map(path_of, learned.images) if path in images]
        is_seen = model.seen.repeated_by(known) if known else []
        self._seen = [self.sources.name(x.path) for x in itertools.compress(known, is_seen)]
        self._empty = inputs.empty_masks(
            list(self._masks.values()), model.detector.preprocessing.ignored
        )
        self._model = model
        self._judged: dict[int, _Judged] = {}

    def _add_masks(
        self, defective_sources: Sources, masks: Sources, images: dict[Path, ImageFile]
    ) -> None:
        self.inputs.append(masks)
        unreadable = set(defective_sources.files) - images.keys()
        paired = {
            path_of(x): mask
            for x, mask in with_masks(defective_sources, masks, unreadable=unreadable)
        }
        self._masks = dict(zip(paired, scan_masks(list(paired.values())), strict=True))
        for path, mask in self._masks.items():
            if path in images:
                require_same_size(images[path], mask)
        # Any other image that has no mask is itself one.
        kept = [
            x for x in defective_sources.images if path_of(x) in paired or path_of(x) in unreadable
        ]
        kept = self.sources.images[: self._good_count] + kept
        used = {absolute(path_of(x)) for x in (*kept, *paired.values())}
        others = dict.fromkeys(masks.files, _SPARE_MASK) | masks.skipped | self.sources.skipped
        once = {absolute(path): (path, reason) for path, reason in others.items()}
        skipped = dict(entry for key, entry in once.items() if key not in used)
        self.sources = self.sources._replace(images=kept, skipped=skipped)

    def __enter__(self) -> Self:
        # On Windows a virus scanner may still hold a file open.
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        return self

    def __exit__(self, *exception: object) -> None:
        self._folder.cleanup()

    def is_defective(self, index: int) -> bool:
        return index >= self._good_count

    def _ignored(self, shape: tuple[int, ...]) -> np.ndarray:
        ignored = self._model.detector.preprocessing.ignored
        return ignored.mask(shape) if ignored else np.zeros(shape, bool)

    def _truth(self, index: int, shape: tuple[int, ...]) -> np.ndarray:
        """An image's true defects, outside the ignored area."""
        if (mask := self._masks.get(path_of(self.sources.images[index]))) is None:
            return np.zeros(shape, bool)
        return mask.marks() & ~self._ignored(shape)

    def _map_path(self, index: int) -> Path:
        return Path(self._folder.name) / f"{index}.npy"

    def _add(self, index: int, result: Result) -> np.ndarray | None:
        if result.mask is None or result.anomaly_map is None:
            return None
        truth, sample, overlap = self._truth(index, result.mask.shape), None, None
        if self._masks:
            step = 1 + result.anomaly_map.size * len(self.sources.images) // PIXELS_SAMPLED
            sample = result.anomaly_map.ravel()[::step].copy()
        if truth.any():
            found = pixel_metrics.overlap(result.mask, truth)
            overlap = (found.iou, found.covered_regions, int(label_regions(truth).max()))
        flagged = result.verdict == "defective"
        self._judged[index] = _Judged(result.score, flagged, truth.shape, sample, overlap)
        return truth

    def inspect(self) -> Iterator[tuple[Inspection, np.ndarray | None]]:
        """Measures each image, and gives its true defects too."""
        inspections = inspect_each(self._model, self.sources.images, self.sources.errors)
        for index, (result, pixels) in enumerate(inspections):
            try:
                truth = self._add(index, result)
            except Exception as error:
                result, truth = failed(self._model, result.path, error), None
            if self._masks and result.anomaly_map is not None:
                np.save(self._map_path(index), result.anomaly_map)
            yield Inspection(result, pixels), truth

    def drop(self, index: int) -> None:
        """For an image that became an `error` after it was measured."""
        self._judged.pop(index, None)

    def _pixel_metrics(self) -> dict[str, float]:
        judged = self._judged.values()
        if not (overlaps := [x.overlap for x in judged if x.overlap]):
            return {}
        edges = pixel_metrics.bin_edges([x.sample for x in judged if x.sample is not None])
        counts = np.zeros((3, len(edges) + 1))
        for index, (_, _, shape, _, _) in self._judged.items():
            anomaly_map, ignored = (
                enlarge(np.load(self._map_path(index)), shape),
                self._ignored(shape),
            )
            # Ignored pixels go to the lowest bin, and are taken out of it again.
            anomaly_map[ignored] = -np.inf
            counts += pixel_metrics.count_pixels(anomaly_map, self._truth(index, shape), edges)
            counts[0, 0] -= ignored.sum()
        ious, covered, regions = np.transpose(overlaps)
        found = {"iou": float(ious.mean()), "overlap": float(covered.sum() / regions.sum())}
        if counts[0].any():
            found["pixel_auroc"] = float(area_under_curve(counts[0], counts[1]))
            found["aupro"] = float(area_under_curve(counts[0], counts[2], limit=AUPRO_LIMIT))
        return found

    def metrics(self) -> dict[str, Any]:
        """Images with an `error` are counted apart, and take no part in any other figure."""
        scores = np.array([x.score for x in self._judged.values()])
        flagged = np.array([x.flagged for x in self._judged.values()], bool)
        defective = np.array([self.is_defective(index) for index in self._judged], bool)
        estimates = _image_estimates(scores, flagged, defective)
        calibration = self._model.calibration
        return {
            "written_by": "flawbench",
            **{name: estimate.value for name, estimate in estimates.items()},
            **self._pixel_metrics(),
            "tp": int((flagged & defective).sum()),
            "fp": int((flagged & ~defective).sum()),
            "fn": int((~flagged & defective).sum()),
            "tn": int((~flagged & ~defective).sum()),
            "errors": len(self.sources.images) - len(self._judged),
            "skipped": len(self.sources.skipped),
            "skipped_by_reason": dict(collections.Counter(self.sources.skipped.values())),
            "seen_in_fitting": len(self._seen),
            "seen_in_fitting_names": self._seen,
            "empty_masks": [path.as_posix() for path in self._empty],
            "threshold": calibration.thresholds.image,
            "false_alarm_rate": calibration.false_alarm_rate,
            "intervals": {name: [x.low, x.high] for name, x in estimates.items()},
        }
