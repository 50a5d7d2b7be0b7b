"""The metrics that are taken from counts: of patches, pixels and regions."""

import numpy as np

from benchmarks.aggregate.predictions import Predictions, is_flagged
from inspection.metrics import image_metrics
from inspection.metrics.image_metrics import Estimate
from inspection.metrics.pixel_metrics import AUPRO_LIMIT, Overlap, area_under_curve

# About 16 pixels of a 128x128 patch. A patch of a defective image that holds less of the mask
# counts as neither good nor defective.
LEAST_DEFECT_SHARE = 0.001
# Beyond this, neighbouring scores count as equal, which bounds the bootstrap's memory.
_MOST_LEVELS = 2**13


def counted_patches(shares: np.ndarray, *, defective: bool) -> np.ndarray:
    """Which of an image's patches count: all of a good one's, and those that hold a defect."""
    return shares >= (LEAST_DEFECT_SHARE if defective else 0)


def _patches(predictions: Predictions) -> tuple[list[list[np.ndarray]], list[np.ndarray]]:
    """The patches' scores by seed and image, and their shares of the true mask by image."""
    scores = predictions.pooled(lambda run: run.patch_scores)
    return scores, predictions.pooled(lambda run: run.patch_shares)[0]


def patch_accuracy(predictions: Predictions, *, defective: bool) -> Estimate | None:
    """The share of the good, or of the defective, patches that is judged rightly."""
    if predictions.rule == "area":
        return None  # It judges whole images only.
    by_seed, shares = _patches(predictions)
    counted = {
        image: patches
        for image in predictions.images(defective=defective)
        if (patches := counted_patches(shares[image], defective=defective)).any()
    }
    right = [
        [
            (is_flagged(scores[image], thresholds[image])[patches] == defective).sum()
            for image, patches in counted.items()
        ]
        for scores, thresholds in zip(by_seed, predictions.image_thresholds, strict=True)
    ]
    totals = np.array([patches.sum() for patches in counted.values()])
    return image_metrics.patch_accuracy(np.array(right), totals) if counted else None


def _area(counts: list[np.ndarray], groups: np.ndarray, limit: float = 1.0) -> Estimate | None:
    """The mean over folds, from each seed's (images, folds, 2, bins) negatives and positives."""
    if not counts[0].any(axis=(0, 3)).all():
        return None
    return image_metrics.resampled(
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


def patch_auroc(predictions: Predictions) -> Estimate | None:
    """Of the patches that hold a defect, against those of the good images."""
    images, (by_seed, shares) = np.flatnonzero(predictions.chosen).tolist(), _patches(predictions)

    def classes(scores: np.ndarray, image: int) -> list[np.ndarray]:
        defective = bool(predictions.defective[image])
        return _in_class(scores[counted_patches(shares[image], defective=defective)], defective)

    counts = [_tally([classes(own[image], image) for image in images]) for own in by_seed]
    return _area(counts, predictions.defective[images])


def clean_patch_auroc(predictions: Predictions) -> Estimate | None:
    """Also counts the clean patches of defective images as good, for sets with few good images."""
    images, (by_seed, shares) = np.flatnonzero(predictions.chosen).tolist(), _patches(predictions)

    def classes(scores: np.ndarray, image: int) -> list[np.ndarray]:
        return [scores[shares[image] == 0], scores[shares[image] >= LEAST_DEFECT_SHARE]]

    counts = [_tally([classes(own[image], image) for image in images]) for own in by_seed]
    return _area(counts, np.zeros(len(images)))


def resampled_image_auroc(predictions: Predictions) -> Estimate | None:
    """The image AUROC with a bootstrap, which a paired difference needs."""
    defective = predictions.defective[predictions.chosen]
    counts = [
        _tally([_in_class(np.array([x]), d) for x, d in zip(row, defective, strict=True)])
        for row in predictions.scores[:, predictions.chosen]
    ]
    return _area(counts, defective)


def pixel_area(predictions: Predictions, *, by_region: bool) -> Estimate | None:
    """The pixel AUROC, or `by_region` the AUPRO."""
    planes, limit = ([0, 2], AUPRO_LIMIT) if by_region else ([0, 1], 1.0)
    # Each fold's run has bins of its own, so folds can't be pooled.
    folds = predictions.fold_of_image[predictions.chosen]
    in_fold = (folds[:, None] == np.unique(folds))[..., None, None]
    by_seed = np.array(predictions.pooled(lambda run: run.pixel_counts))
    counts = [own[predictions.chosen][:, None, planes] * in_fold for own in by_seed]
    return _area(counts, np.zeros(predictions.chosen.sum()), limit)


def regions(predictions: Predictions, *, by_region: bool) -> Estimate | None:
    """The mean IoU over the images with true regions, or `by_region` the mean overlap."""
    counts = np.array(predictions.pooled(lambda run: run.pixel_counts)[0])
    true_regions = np.rint(counts[:, 2].sum(axis=-1))
    if not len(images := np.flatnonzero(predictions.chosen & (true_regions > 0))):
        return None

    def fractions(overlaps: np.ndarray) -> np.ndarray:
        found = Overlap(*overlaps[images].T)
        if by_region:
            return np.stack([found.covered_regions, true_regions[images]], axis=-1)
        return np.stack([found.iou, np.ones(len(images))], axis=-1)

    by_seed = np.array(predictions.pooled(lambda run: run.overlaps[predictions.rule]))
    amounts = [fractions(overlaps) for overlaps in by_seed]
    return image_metrics.resampled(
        lambda sums: sums[:, 0] / sums[:, 1], amounts, np.zeros(len(images))
    )
