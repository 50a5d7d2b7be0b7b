"""MVTec AD's decision rule: an image is defective when a region of its map is large enough.

The threshold is raised until the largest region in the held-out good images is just too small.
Regions are 8-connected, and lie above the threshold. `share` is their least part of the map.
"""

import bisect
import math

import numpy as np

from inspection.regions import label_regions


def regions(anomaly_map: np.ndarray, threshold: float, *, share: float) -> np.ndarray:
    """The mask of the regions that are large enough."""
    is_above = anomaly_map > threshold
    labels = label_regions(is_above)
    is_large = np.bincount(labels.ravel()) >= math.ceil(share * anomaly_map.size)
    return np.asarray(is_above & is_large[labels])


def clearing_level(anomaly_map: np.ndarray, *, share: float) -> float:
    """The lowest threshold that leaves no region. It is the image's score under this rule."""
    levels = np.unique(anomaly_map)
    first = bisect.bisect(
        levels, False, key=lambda x: not regions(anomaly_map, x, share=share).any()
    )
    return float(levels[first])
