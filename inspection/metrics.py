"""Metrics with 95% intervals over test images.

Inputs are (seeds, images). A value is the mean over seeds, and its interval treats the images,
not the seeds, as the sample.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, stats
from sklearn.metrics import roc_auc_score

_TAIL = 0.025


class Estimate(NamedTuple):
    by_seed: tuple[float, ...]
    n: int
    low: float | None
    high: float | None

    @property
    def value(self) -> float:
        return float(np.mean(self.by_seed))


def accuracy(correct: np.ndarray) -> Estimate:
    """The share of images judged rightly, with the Clopper-Pearson interval."""
    n = correct.shape[1]
    right = correct.sum(axis=1).mean()
    low = stats.beta.ppf(_TAIL, right, n - right + 1) if right > 0 else 0.0
    high = stats.beta.ppf(1 - _TAIL, right + 1, n - right) if right < n else 1.0
    return Estimate(tuple(correct.mean(axis=1).tolist()), n, float(low), float(high))


def auroc(scores: np.ndarray, defective: np.ndarray) -> Estimate:
    """The area under the ROC curve, with a score interval on Hanley and McNeil's variance.

    Unlike a bootstrap's, this interval does not shrink to a point when the area is 1.
    """
    by_seed = tuple(float(roc_auc_score(defective, row)) for row in scores)
    area = float(np.mean(by_seed))
    pairs = defective.sum() * (~defective).sum()

    def excess(candidate: float) -> float:
        shared = (1 - candidate) / (2 - candidate) + candidate / (1 + candidate)
        variance = candidate * (1 - candidate) * (1 + (len(defective) / 2 - 1) * shared) / pairs
        return float((area - candidate) ** 2 - stats.norm.ppf(_TAIL) ** 2 * variance)

    # At an area of 0 or 1 the area itself is a root, so the search starts just inside.
    inside = float(np.clip(area, 1e-9, 1 - 1e-9))
    low = optimize.brentq(excess, 0, inside) if area > 0 else 0.0
    high = optimize.brentq(excess, inside, 1) if area < 1 else 1.0
    return Estimate(by_seed, len(defective), low, high)


def mean(values: np.ndarray) -> Estimate:
    """The mean of a non-negative measure, with Student's t interval. One image has none."""
    by_seed, n = tuple(values.mean(axis=1).tolist()), values.shape[1]
    if n == 1:
        return Estimate(by_seed, n, None, None)
    margin = stats.t.ppf(1 - _TAIL, n - 1) * stats.sem(values.mean(axis=0))
    return Estimate(
        by_seed, n, max(0.0, float(values.mean() - margin)), float(values.mean() + margin)
    )
