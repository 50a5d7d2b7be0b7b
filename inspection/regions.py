"""From a method's maps to the defective regions of an image, at the image's own size."""

import cv2
import numpy as np
import numpy.typing as npt

from data_pipelines.io.masks import IgnoredArea
from flawbench_core.method import Scores, Thresholds

# A map blurs a strong defect further than a faint one. So a region's edge lies at this share of
# the way from the pixel threshold to the highest value within a window of working pixels.
_EDGE_HEIGHT, _PEAK_WINDOW = 0.3, 63
# Where that leaves no region, the edge lies at this share of the way from the median to the peak.
_FAINT_EDGE_HEIGHT = 0.7


def enlarge(plane: npt.ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """A map at the working resolution, interpolated to an image's (height, width)."""
    return cv2.resize(np.asarray(plane, np.float32), shape[1::-1], interpolation=cv2.INTER_LINEAR)


def label_regions(mask: np.ndarray) -> np.ndarray:
    """Numbers the 8-connected regions from 1. The background is 0."""
    return cv2.connectedComponents(mask.astype(np.uint8), connectivity=8)[1]


def hysteresis(core: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """The regions of `extent` that hold a pixel of `core`."""
    labels = label_regions(extent)
    is_kept = np.bincount(labels[core & extent], minlength=labels.max() + 1) > 0
    return np.asarray(is_kept[labels])


def _around_peak(anomaly_map: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """The region around the highest of the places that count. It is never empty."""
    levels = enlarge(anomaly_map, counted.shape)
    usual, peak = np.median(levels[counted]), levels[counted].max()
    edge = min(peak, usual + _FAINT_EDGE_HEIGHT * (peak - usual))
    return hysteresis(levels == peak, counted & (levels >= edge))


def _above_threshold(scores: Scores, shape: tuple[int, ...], thresholds: Thresholds) -> np.ndarray:
    if scores.windows:
        return enlarge(np.asarray(scores.windows.coverage) > thresholds.image, shape) >= 0.5
    if scores.segments:
        core, extent = (np.asarray(plane) > thresholds.image for plane in scores.segments[:2])
        return enlarge(hysteresis(core, extent), shape) >= 0.5
    anomaly_map = np.asarray(scores.anomaly_map)
    if anomaly_map.max() <= thresholds.pixel:
        return np.zeros(shape[:2], bool)
    # Some methods smooth their map, which may then stay below the score that decided the verdict.
    level = min(thresholds.image, float(np.nextafter(anomaly_map.max(), np.float32(-np.inf))))
    floor = min(level, thresholds.pixel)
    peaks = cv2.dilate(anomaly_map, np.ones((_PEAK_WINDOW, _PEAK_WINDOW), np.uint8))
    margin = anomaly_map - floor - _EDGE_HEIGHT * np.maximum(peaks - floor, 0)
    is_core = (anomaly_map > level) & (margin > 0)
    if scores.support is not None:
        # Good surfaces have single places above a threshold that was set on means.
        is_core &= (np.asarray(scores.support) > level) | (anomaly_map == anomaly_map.max())
    # Interpolation lowers a peak, which must still leave a region where it decides the verdict.
    core = enlarge(is_core, shape) >= 0.5
    return hysteresis(core, core | (enlarge(margin, shape) > 0))


def outline(
    scores: Scores,
    shape: tuple[int, ...],
    thresholds: Thresholds,
    ignored: IgnoredArea | None = None,
) -> np.ndarray:
    """The defects as a (height, width) mask. It is empty exactly when the image passes as good."""
    if not scores.image > thresholds.image:
        return np.zeros(shape[:2], bool)
    counted = ~ignored.mask(shape) if ignored else np.ones(shape[:2], bool)
    mask = _above_threshold(scores, shape, thresholds) & counted
    return mask if mask.any() else _around_peak(np.asarray(scores.anomaly_map), counted)
