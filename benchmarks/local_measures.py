"""The metrics that are taken from counts: of patches, pixels and regions."""

import numpy as np

from benchmarks.evaluation import Run
from benchmarks.evidence import Evidence, is_flagged
from inspection import metrics
from inspection.metrics import Estimate
from inspection.pixel_metrics import AUPRO_LIMIT, Agreement, area_under_curve

# About 16 pixels of a 128x128 patch. A patch of a defective image that holds less of the mask
# counts as neither good nor defective.
LEAST_DEFECT_SHARE = 0.001
# Beyond this, neighbouring scores count as equal, which bounds the bootstrap's memory.
_MOST_LEVELS = 2**13


def counted_patches(run: Run, image: int, *, defective: bool) -> np.ndarray:
    """Which of an image's patches count: all of a good one's, and those that hold a defect."""
    return run.patch_shares[image] >= (LEAST_DEFECT_SHARE if defective else 0)


def patch_accuracy(evidence: Evidence, *, defective: bool) -> Estimate | None:
    if evidence.rule == "area":
        return None  # It judges whole images only.
    counted = {
        image: patches
        for image in evidence.images(defective=defective)
        if (patches := counted_patches(evidence.runs[0], image, defective=defective)).any()
    }
    right = [
        [
            (is_flagged(run.patch_scores[image], thresholds[image])[patches] == defective).sum()
            for image, patches in counted.items()
        ]
        for run, thresholds in zip(evidence.runs, evidence.image_thresholds, strict=True)
    ]
    totals = np.array([patches.sum() for patches in counted.values()])
    return metrics.patch_accuracy(np.array(right), totals) if counted else None


def _area(counts: list[np.ndarray], groups: np.ndarray, limit: float = 1.0) -> Estimate | None:
    """The mean over folds, from each seed's (images, folds, 2, bins) negatives and positives."""
    if not counts[0].any(axis=(0, 3)).all():
        return None
    return metrics.resampled(
        lambda sums: area_under_curve(sums[:, :, 0], sums[:, :, 1], limit=limit).mean(axis=1),
        counts,
        groups,
    )


def _in_class(scores: np.ndarray, defective: bool) -> list[np.ndarray]:
    return [scores[:0], scores] if defective else [scores, scores[:0]]


def _tally(scores: list[list[np.ndarray]]) -> np.ndarray:
    """From each image's good and defective scores to (images, 1, 2, levels) counts."""
    levels = np.unique(np.concatenate([own for pair in scores for own in pair]))
    levels = levels[:: -(1 + len(levels) // _MOST_LEVELS)][::-1]

    def count(own: np.ndarray) -> np.ndarray:
        return np.bincount(np.searchsorted(levels, own), minlength=len(levels))

    return np.array([[[count(own) for own in pair]] for pair in scores], float)


def patch_auroc(evidence: Evidence) -> Estimate | None:
    images = np.flatnonzero(evidence.chosen).tolist()

    def classes(run: Run, image: int) -> list[np.ndarray]:
        defective = bool(evidence.defective[image])
        counted = counted_patches(run, image, defective=defective)
        return _in_class(run.patch_scores[image][counted], defective)

    counts = [_tally([classes(run, image) for image in images]) for run in evidence.runs]
    return _area(counts, evidence.defective[images])


def clean_patch_auroc(evidence: Evidence) -> Estimate | None:
    """Also counts the clean patches of defective images as good, for sets with few good images."""
    images = np.flatnonzero(evidence.chosen).tolist()

    def classes(run: Run, image: int) -> list[np.ndarray]:
        scores, shares = run.patch_scores[image], run.patch_shares[image]
        return [scores[shares == 0], scores[shares >= LEAST_DEFECT_SHARE]]

    counts = [_tally([classes(run, image) for image in images]) for run in evidence.runs]
    return _area(counts, np.zeros(len(images)))


def resampled_image_auroc(evidence: Evidence) -> Estimate | None:
    """The image AUROC with a bootstrap, which a paired difference needs."""
    defective = evidence.defective[evidence.chosen]
    counts = [
        _tally([_in_class(np.array([x]), d) for x, d in zip(row, defective, strict=True)])
        for row in evidence.scores[:, evidence.chosen]
    ]
    return _area(counts, defective)


def pixel_area(evidence: Evidence, *, by_region: bool) -> Estimate | None:
    planes, limit = ([0, 2], AUPRO_LIMIT) if by_region else ([0, 1], 1.0)
    # Each fold's run has bins of its own, so folds can't be pooled.
    folds = evidence.trials[0].fold_of_image[evidence.chosen]
    in_fold = (folds[:, None] == np.unique(folds))[..., None, None]
    counts = [run.pixel_counts[evidence.chosen][:, None, planes] * in_fold for run in evidence.runs]
    return _area(counts, np.zeros(evidence.chosen.sum()), limit)


def regions(evidence: Evidence, *, by_region: bool) -> Estimate | None:
    true_regions = np.rint(evidence.runs[0].pixel_counts[:, 2].sum(axis=-1))
    images = np.flatnonzero(evidence.chosen & (true_regions > 0))

    def fractions(run: Run) -> np.ndarray:
        found = Agreement(*run.agreements[evidence.rule][images].T)
        if by_region:
            return np.stack([found.covered_regions, true_regions[images]], axis=-1)
        return np.stack([found.iou, np.ones(len(images))], axis=-1)

    if not len(images):
        return None
    amounts = [fractions(run) for run in evidence.runs]
    return metrics.resampled(lambda sums: sums[:, 0] / sums[:, 1], amounts, np.zeros(len(images)))
