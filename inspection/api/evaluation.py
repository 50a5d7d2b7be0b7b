"""A model's accuracy on a user's labelled images, gathered one result at a time."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from data_pipelines.datasets.category import require_same_size
from data_pipelines.io.decoders.decoding import read_file
from data_pipelines.io.images import ImageFile, Picture, scan_each, scan_masks
from data_pipelines.io.sources import (
    Images,
    Source,
    Sources,
    absolute,
    find,
    gather,
    joined,
    path_of,
    with_masks,
)
from flawbench_core.errors import FlawbenchError
from inspection.api.fitting import screening
from inspection.api.results import Inspection, failed, inspect_each
from inspection.metrics import image_metrics
from inspection.metrics.evaluator import Evaluator, PackedMask
from inspection.metrics.image_metrics import Estimate

if TYPE_CHECKING:
    from inspection.api.model import Model

_SPARE_MASK = "mask of no readable image"
_RULE = "calibrated"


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


class Evaluation:
    """Inspects labelled images and measures the results. It is a context, as its `Evaluator` is.

    Creating it reads the masks and their images, so that a wrong mask is refused before any work.

    Attributes:
        sources: The good images, then the defective ones.
        inputs: All that is read, the masks too.
    """

    def __init__(
        self, model: "Model", good: Images, defective: Images, masks: Images | None
    ) -> None:
        good, defective = find(good, "good image"), find(defective, "defective image")
        if both := set(map(absolute, good.files)) & set(map(absolute, defective.files)):
            raise FlawbenchError(f"{min(both)} is among both the good and the defective images")
        self.inputs: list[Sources] = [good, defective]
        self.sources, self._good_count = joined(good, defective), len(good.images)
        self._model, self._ignored = model, model.detector.preprocessing.ignored
        self._masks: dict[Path, PackedMask] = {}
        self._empty_masks: list[Path] = []
        if masks is not None:
            self._add_masks(defective, gather(masks, "mask", are_masks=True))
        self._evaluator = Evaluator(self._ignored, equal_shares=len(self.sources.images))
        self._flagged: set[int] = set()
        self._maybe_seen: list[ImageFile] = []

    def _scan(self, sources: Sequence[Source]) -> list[ImageFile]:
        """Without the pixels. A file that can't be read gets its `error` later, like any other."""
        found = scan_each(sources, self._ignored)
        return [dataclasses.replace(x, held=None) for x in found if isinstance(x, ImageFile)]

    def _add_mask(self, path: Path, source: Source, image: ImageFile | None) -> None:
        # A mask that comes as bytes keeps its pixels, so the file is decoded only here.
        picture = source if isinstance(source, Picture) else Picture(source, read_file(source))
        (mask,) = scan_masks([picture])
        if image:
            require_same_size(image, mask)
        truth = mask.pixels()[..., 0] > 0
        if self._ignored:
            truth &= ~self._ignored.mask(truth.shape)
        if not truth.any():
            self._empty_masks.append(mask.path)
        self._masks[path] = PackedMask.of(truth)

    def _add_masks(self, defective: Sources, masks: Sources) -> None:
        self.inputs.append(masks)
        opened = [source for source in defective.images if path_of(source) not in defective.errors]
        images = {image.path: image for image in self._scan(opened)}
        unreadable = set(defective.files) - images.keys()
        pairs = with_masks(defective, masks, unreadable=unreadable)
        paired = {path_of(image): mask for image, mask in pairs}
        for path, mask in paired.items():
            self._add_mask(path, mask, images.get(path))
        if paired and len(self._empty_masks) == len(paired):
            where = " outside the ignored area" if self._ignored else ""
            raise FlawbenchError(
                f"every mask is empty{where}, such as {self._empty_masks[0]}; mark each defect in "
                "white on black, or give no masks"
            )
        # Any other image that has no mask is itself one.
        kept = [x for x in defective.images if path_of(x) in paired or path_of(x) in unreadable]
        kept = self.sources.images[: self._good_count] + kept
        used = {absolute(path_of(x)) for x in (*kept, *paired.values())}
        others = dict.fromkeys(masks.files, _SPARE_MASK) | masks.skipped | self.sources.skipped
        once = {absolute(path): (path, reason) for path, reason in others.items()}
        skipped = dict(entry for key, entry in once.items() if key not in used)
        self.sources = self.sources._replace(images=kept, skipped=skipped)

    def __enter__(self) -> Self:
        self._evaluator.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._evaluator.__exit__(*exception)

    def is_defective(self, index: int) -> bool:
        return index >= self._good_count

    def _add(self, index: int, inspection: Inspection) -> np.ndarray | None:
        result, pixels = inspection
        could_have_trained = self._model.detector.method.supervised or not self.is_defective(index)
        if pixels is not None and could_have_trained:
            self._maybe_seen += self._scan([Picture(result.path, pixels)])
        if result.mask is None or result.anomaly_map is None:
            return None
        truth, regions = np.zeros(result.mask.shape, bool) if self._masks else None, {}
        if mask := self._masks.get(result.path):
            truth, regions = mask.unpack(), {_RULE: result.mask}
        self._evaluator.add(index, result.score, result.anomaly_map, regions, truth)
        if result.verdict == "defective":
            self._flagged.add(index)
        return truth

    def inspect(self) -> Iterator[tuple[Inspection, np.ndarray | None]]:
        """Measures each image, and gives its true defects too, where there are masks."""
        inspections = inspect_each(self._model, self.sources.images, self.sources.errors)
        for index, (result, pixels) in enumerate(inspections):
            try:
                truth = self._add(index, Inspection(result, pixels))
            except OSError:
                raise  # A full disk is not this image's fault.
            except Exception as error:
                result, truth = failed(self._model, result.path, error), None
            yield Inspection(result, pixels), truth

    def drop(self, index: int) -> None:
        """For an image that became an `error` after it was measured."""
        self._evaluator.drop(index)

    def _seen_in_fitting(self) -> list[str]:
        is_seen = self._model.seen.repeated_by(self._maybe_seen) if self._maybe_seen else []
        return [self.sources.name(x.path) for x in itertools.compress(self._maybe_seen, is_seen)]

    def metrics(self) -> dict[str, Any]:
        """Images with an `error` are counted apart, and take no part in any other figure."""
        judged, seen = self._evaluator.scores, self._seen_in_fitting()
        scores = np.array(list(judged.values()))
        flagged = np.array([index in self._flagged for index in judged], bool)
        defective = np.array([self.is_defective(index) for index in judged], bool)
        estimates = _image_estimates(scores, flagged, defective)
        calibration = self._model.calibration
        return {
            "written_by": "flawbench",
            **{name: estimate.value for name, estimate in estimates.items()},
            **self._evaluator.region_metrics(_RULE),
            **self._evaluator.ranking_metrics(),
            "tp": int((flagged & defective).sum()),
            "fp": int((flagged & ~defective).sum()),
            "fn": int((~flagged & defective).sum()),
            "tn": int((~flagged & ~defective).sum()),
            "errors": len(self.sources.images) - len(judged),
            "skipped": len(self.sources.skipped),
            "skipped_by_reason": dict(collections.Counter(self.sources.skipped.values())),
            "seen_in_fitting": len(seen),
            "seen_in_fitting_names": seen,
            "empty_masks": [path.as_posix() for path in self._empty_masks],
            "threshold": calibration.thresholds.image,
            "false_alarm_rate": calibration.false_alarm_rate,
            "intervals": {name: [x.low, x.high] for name, x in estimates.items()},
        }
