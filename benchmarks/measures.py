"""Every metric that a table can show, from saved runs. Nothing here trains or scores."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from benchmarks.evaluation import Run
from data_pipelines.method import Config
from inspection import metrics
from inspection.calibration import Verdict, decide
from inspection.metrics import Estimate
from inspection.pixel_metrics import AUPRO_LIMIT, area_under_curve

# About 16 pixels of a 128x128 patch. A patch of a defective image that holds less of the mask
# counts as neither good nor defective.
LEAST_DEFECT_SHARE = 0.001


@dataclasses.dataclass(frozen=True)
class Evidence:
    """One run for each seed, and the test images to measure them on.

    Attributes:
        rule: The key of the runs' threshold, for the metrics that need one.
        defective: (images,)
        chosen: (images,)
    """

    runs: Sequence[Run]
    config: Config
    rule: str
    defective: np.ndarray
    chosen: np.ndarray

    def images(self, *, defective: bool) -> np.ndarray:
        return np.flatnonzero(self.chosen & (self.defective == defective))

    def is_flagged(self, run: Run, scores: np.ndarray) -> np.ndarray:
        return np.asarray(decide(scores, run.thresholds[self.rule][0])) == Verdict.DEFECTIVE


def counted_patches(run: Run, image: int, *, defective: bool) -> np.ndarray:
    """Which of an image's patches count: all of a good one's, and those that hold a defect."""
    return run.patch_shares[image] >= (LEAST_DEFECT_SHARE if defective else 0)


def _accuracy(evidence: Evidence, *, defective: bool) -> Estimate | None:
    images = evidence.images(defective=defective)
    flagged = np.array([evidence.is_flagged(run, np.array(run.scores)) for run in evidence.runs])
    return metrics.accuracy(flagged[:, images] == defective) if len(images) else None


def _image_auroc(evidence: Evidence) -> Estimate | None:
    defective = evidence.defective[evidence.chosen]
    scores = np.array([run.scores for run in evidence.runs])[:, evidence.chosen]
    return metrics.auroc(scores, defective) if len(set(defective)) == 2 else None


def _error(evidence: Evidence, *, errors: Callable[[Run], list[float]]) -> Estimate | None:
    values = np.array([errors(run) for run in evidence.runs])[:, evidence.images(defective=False)]
    return metrics.mean(values) if values.size and np.isfinite(values).all() else None


def _patch_accuracy(evidence: Evidence, *, defective: bool) -> Estimate | None:
    counted = {
        image: patches
        for image in evidence.images(defective=defective)
        if (patches := counted_patches(evidence.runs[0], image, defective=defective)).any()
    }
    right = [
        [
            (evidence.is_flagged(run, run.patch_scores[image])[patches] == defective).sum()
            for image, patches in counted.items()
        ]
        for run in evidence.runs
    ]
    totals = np.array([patches.sum() for patches in counted.values()])
    return metrics.patch_accuracy(np.array(right), totals) if counted else None


def _area(counts: list[np.ndarray], groups: np.ndarray, limit: float = 1.0) -> Estimate | None:
    """From each seed's (images, 2, bins) counts of negatives and positives."""
    if not counts[0].any(axis=(0, 2)).all():
        return None
    return metrics.resampled(
        lambda sums: area_under_curve(sums[:, 0], sums[:, 1], limit=limit), counts, groups
    )


def _patch_auroc(evidence: Evidence) -> Estimate | None:
    images = np.flatnonzero(evidence.chosen).tolist()

    def count(run: Run) -> np.ndarray:
        levels = np.unique(np.concatenate(run.patch_scores))
        counts = np.zeros((len(images), 2, len(levels)))
        for position, image in enumerate(images):
            defective = bool(evidence.defective[image])
            scores = run.patch_scores[image][counted_patches(run, image, defective=defective)]
            np.add.at(counts[position, int(defective)], np.searchsorted(levels, scores), 1)
        return counts

    return _area([count(run) for run in evidence.runs], evidence.defective[images])


def _pixel_area(evidence: Evidence, *, by_region: bool) -> Estimate | None:
    planes, limit = ([0, 2], AUPRO_LIMIT) if by_region else ([0, 1], 1.0)
    counts = [run.pixel_counts[evidence.chosen][:, planes] for run in evidence.runs]
    return _area(counts, np.zeros(evidence.chosen.sum()), limit)


def _regions(evidence: Evidence, *, by_region: bool) -> Estimate | None:
    true_regions = np.rint(evidence.runs[0].pixel_counts[:, 2].sum(axis=-1))
    images = np.flatnonzero(evidence.chosen & (true_regions > 0))

    def fractions(run: Run) -> np.ndarray:
        intersection, union, covered = run.agreements[evidence.rule][images].T
        if by_region:
            return np.stack([covered, true_regions[images]], axis=-1)
        return np.stack([intersection / union, np.ones(len(images))], axis=-1)

    if not len(images):
        return None
    amounts = [fractions(run) for run in evidence.runs]
    return metrics.resampled(lambda sums: sums[:, 0] / sums[:, 1], amounts, np.zeros(len(images)))


def _threshold(evidence: Evidence) -> Estimate:
    by_seed = tuple(run.thresholds[evidence.rule][0] for run in evidence.runs)
    return Estimate(by_seed, len(evidence.runs[0].held_out), None, None)


def _ssim_weight(evidence: Evidence) -> Estimate:
    return Estimate((vars(evidence.config)["ssim_weight"],), int(evidence.chosen.sum()), None, None)


@dataclasses.dataclass(frozen=True)
class Measure:
    """A metric.

    Attributes:
        estimate: Gives None where the chosen images can't give the metric.
        style: A `setting` does not depend on the test images.
        level: What the table's file of scores must hold for the metric to be recomputed.
    """

    estimate: Callable[[Evidence], Estimate | None]
    style: Literal["rate", "fraction", "amount", "setting"]
    level: Literal["image", "patch", "pixel"] = "image"


_with = functools.partial

MEASURES = {
    "good_accuracy": Measure(_with(_accuracy, defective=False), "rate"),
    "defect_accuracy": Measure(_with(_accuracy, defective=True), "rate"),
    "image_auroc": Measure(_image_auroc, "fraction"),
    "reconstruction_error": Measure(_with(_error, errors=lambda run: run.ssim_errors), "fraction"),
    "squared_error": Measure(_with(_error, errors=lambda run: run.squared_errors), "amount"),
    "patch_good_accuracy": Measure(_with(_patch_accuracy, defective=False), "rate", "patch"),
    "patch_defect_accuracy": Measure(_with(_patch_accuracy, defective=True), "rate", "patch"),
    "patch_auroc": Measure(_patch_auroc, "fraction", "patch"),
    "iou": Measure(_with(_regions, by_region=False), "fraction", "pixel"),
    "overlap": Measure(_with(_regions, by_region=True), "fraction", "pixel"),
    "pixel_auroc": Measure(_with(_pixel_area, by_region=False), "fraction", "pixel"),
    "aupro": Measure(_with(_pixel_area, by_region=True), "fraction", "pixel"),
    "threshold": Measure(_threshold, "setting"),
    "ssim_weight": Measure(_ssim_weight, "setting"),
}
