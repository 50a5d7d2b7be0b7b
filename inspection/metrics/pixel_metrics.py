"""Maps and masks against the true mask, one image at a time, in forms that add up over images.

Pixels are counted in bins of their score, so that the curves of any set of images come from a
sum, and memory does not grow with the images' size.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from inspection.regions import label_regions

AUPRO_LIMIT = 0.3
# The share of all pixels that lies above each edge. The bins narrow towards the top, so that
# each spans under 1.5% of the false-positive rate at which it lies.
_SHARES_ABOVE = np.geomspace(1, 1e-6, 1023)
# Of all maps together, to place the edges.
PIXELS_SAMPLED = 2**22


def bin_edges(maps: Iterable[np.ndarray], *, pixels: int) -> np.ndarray:
    """Ascending edges for `count_pixels`, from a sample of maps that have `pixels` in all."""
    step = 1 + pixels // PIXELS_SAMPLED
    # A view would keep its whole map in memory.
    sample = np.sort(np.concatenate([plane.ravel()[::step].copy() for plane in maps]))
    return np.asarray(sample[np.rint((1 - _SHARES_ABOVE) * (len(sample) - 1)).astype(int)])


def count_pixels(anomaly_map: np.ndarray, truth: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(3, bins): good pixels, defective pixels, and true regions, each spread over its pixels.

    A bin holds its upper edge.
    """
    good = np.sort(anomaly_map[~truth])
    labels = label_regions(truth)[truth]
    bins = np.searchsorted(edges, anomaly_map[truth])
    return np.stack(
        [
            np.diff(np.searchsorted(good, edges, side="right"), prepend=0, append=len(good)),
            np.bincount(bins, minlength=len(edges) + 1),
            np.bincount(bins, 1 / np.bincount(labels)[labels], minlength=len(edges) + 1),
        ]
    )


def area_under_curve(
    negatives: np.ndarray, positives: np.ndarray, *, limit: float = 1.0
) -> np.ndarray:
    """The mean true-positive rate, over false-positive rates from 0 to `limit`.

    Both are (..., bins) of counts, by ascending score. Within a bin the curve is straight.
    """
    widths = negatives / negatives.sum(axis=-1, keepdims=True)
    before = np.cumsum(widths[..., ::-1], axis=-1)[..., ::-1] - widths
    # A positive enters at some rate r within its bin, and adds the area limit - r, if above 0.
    reach = np.clip(limit - before, 0, None)
    within = np.minimum(reach, widths)
    share = np.divide(within, widths, out=np.ones_like(widths), where=widths > 0)
    areas = share * (reach - within / 2)
    return np.asarray((positives * areas).sum(axis=-1) / positives.sum(axis=-1) / limit)


class Overlap(NamedTuple):
    """Detected against true pixels, in one image."""

    intersection: float
    union: float
    covered_regions: float
    """The sum, over the true regions, of the share of each that was found."""

    @property
    def iou(self) -> float:
        return self.intersection / self.union


def overlap(found: np.ndarray, truth: np.ndarray) -> Overlap:
    """Of two (height, width) boolean masks."""
    labels = label_regions(truth)[truth]
    covered = (found[truth] / np.bincount(labels)[labels]).sum()
    return Overlap(float((found & truth).sum()), float((found | truth).sum()), float(covered))


class Areas(NamedTuple):
    """Detected against true regions, in one image."""

    found_areas: int
    """True regions that a detected region touches."""
    false_areas: int
    """Detected regions that touch no true one."""
    missed_areas: int


def match_areas(found: np.ndarray, truth: np.ndarray) -> Areas:
    """Pairs the connected regions of two (height, width) boolean masks by whether they touch."""
    true, detected = label_regions(truth), label_regions(found)
    hit, justified = (len(np.unique(labels[found & truth])) for labels in (true, detected))
    return Areas(hit, int(detected.max()) - justified, int(true.max()) - hit)
