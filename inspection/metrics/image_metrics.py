"""Metrics with 95% intervals over test images.

Inputs are (seeds, images). A value is the mean over seeds, and its interval treats the images,
not the seeds, as the sample.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats
from sklearn.metrics import roc_auc_score

_TAIL = 0.025
_RESAMPLES = 500
_ROUNDING = 1e-20


class Estimate(NamedTuple):
    """A metric at each seed, the size of its sample, and its interval if it has one."""

    by_seed: tuple[float, ...]
    n: int
    low: float | None
    high: float | None
    right: float | None = None
    """The mean count behind a rate, where that is not its value times `n`."""
    resamples: np.ndarray | None = None
    """(seeds, resamples): a bootstrap's values. The same images give the same resamples."""

    @property
    def value(self) -> float:
        return float(np.mean(self.by_seed))


def clopper_pearson(right: float, n: float) -> tuple[float, float]:
    """The exact binomial interval for `right` of `n`. Either may be a mean over seeds."""
    low = stats.beta.ppf(_TAIL, right, n - right + 1) if right > 0 else 0.0
    high = stats.beta.ppf(1 - _TAIL, right + 1, n - right) if right < n else 1.0
    return float(low), float(high)


def rate(right: np.ndarray, trials: np.ndarray) -> Estimate | None:
    """From each seed's counts, where the number of trials differs too. None if a seed has none."""
    if not trials.all():
        return None
    by_seed, n = tuple((right / trials).tolist()), float(trials.mean())
    interval = clopper_pearson(float(np.mean(by_seed)) * n, n)
    return Estimate(by_seed, round(n), *interval, right=float(right.mean()))


def accuracy(correct: np.ndarray) -> Estimate:
    """The share of images judged rightly, with the Clopper-Pearson interval."""
    n = correct.shape[1]
    interval = clopper_pearson(correct.sum(axis=1).mean(), n)
    return Estimate(tuple(correct.mean(axis=1).tolist()), n, *interval)


def patch_accuracy(right: np.ndarray, patches: np.ndarray) -> Estimate:
    """The share of patches judged rightly, from each image's counts. One image has no interval.

    An image's patches overlap and tend to agree. So the interval is Clopper and Pearson's for as
    many independent patches as would give the variance seen between images (Korn and Graubard).
    """
    total, images = int(patches.sum()), len(patches)
    by_seed = tuple((right.sum(axis=1) / total).tolist())
    if images == 1:
        return Estimate(by_seed, total, None, None)
    share = float(np.mean(by_seed))
    variance = images * np.var(right.mean(axis=0) - share * patches, ddof=1) / total**2
    independent = np.clip(share * (1 - share) / variance, images, total) if variance else images
    return Estimate(by_seed, total, *clopper_pearson(share * independent, independent))


def _bootstrap(statistic: Callable[[np.ndarray], np.ndarray], groups: np.ndarray) -> Estimate:
    """`statistic` maps (samples, images) counts of each image to (seeds, samples) values."""
    generator, weights = np.random.default_rng(0), np.ones((1 + _RESAMPLES, len(groups)))
    for group in np.unique(groups):
        size = int((groups == group).sum())
        weights[1:, groups == group] = generator.multinomial(size, [1 / size] * size, _RESAMPLES)
    with np.errstate(invalid="ignore"):
        values = statistic(weights)
    by_seed = tuple(values[:, 0].tolist())
    if np.unique_counts(groups).counts.min() == 1:
        return Estimate(by_seed, len(groups), None, None)
    low, high = np.nanquantile(values[:, 1:].mean(axis=0), [_TAIL, 1 - _TAIL])
    return Estimate(by_seed, len(groups), float(low), float(high), resamples=values[:, 1:])


def resampled(
    statistic: Callable[[np.ndarray], np.ndarray], amounts: Sequence[np.ndarray], groups: np.ndarray
) -> Estimate:
    """A statistic of sums over images, with a percentile bootstrap that keeps the groups' sizes.

    Args:
        statistic: Maps (samples, ...) sums to (samples,) values.
        amounts: For each seed, what each image adds to the sums: (images, ...).
        groups: (images,) labels. If one has a single image, there is no interval.
    """
    return _bootstrap(
        lambda weights: np.array([statistic(np.tensordot(weights, x, axes=1)) for x in amounts]),
        groups,
    )


def paired_difference(first: Estimate, second: Estimate) -> Estimate:
    """First minus second, for two bootstrap estimates of a fraction on the same images and seeds.

    Two trainings differ by chance too. So this interval adds the variance between the seeds to
    that between the images, with Welch and Satterthwaite's degrees of freedom. Where nothing
    varies, there is none.
    """
    by_seed = np.subtract(first.by_seed, second.by_seed)
    estimate = Estimate(tuple(by_seed.tolist()), first.n, None, None)
    if first.resamples is None or second.resamples is None:
        return estimate
    resamples, seeds = first.resamples - second.resamples, len(by_seed)
    of_images, of_seeds, shared = np.nanvar(resamples.mean(axis=0)), 0.0, 0.0
    if seeds > 1:
        of_seeds = by_seed.var(ddof=1) / seeds
        # Noise of one image at one seed shows in both variances, and must count once.
        shared = np.nanvar(resamples - resamples.mean(axis=0), axis=1).mean() / (seeds - 1)
    if (total := of_images + max(0, of_seeds - shared)) < _ROUNDING:
        return estimate
    by_images, by_seeds = first.n - 1, max(1, seeds - 1)
    freedom = total**2 / (of_images**2 / by_images + of_seeds**2 / by_seeds)
    # Taking out the shared noise can leave the formula near 0, below either source's own.
    freedom = max(freedom, min(by_images, by_seeds))
    margin = float(stats.t.ppf(1 - _TAIL, freedom) * np.sqrt(total))
    low, high = max(-1.0, estimate.value - margin), min(1.0, estimate.value + margin)
    return estimate._replace(low=low, high=high)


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


def average_precision(scores: np.ndarray, defective: np.ndarray) -> Estimate:
    """The mean, over the defective images, of the precision at each one's score."""

    def of_weights(weights: np.ndarray) -> np.ndarray:
        by_seed = []
        for row in scores:
            order = np.argsort(-row, kind="stable")
            # Images that tie are flagged together.
            last = np.searchsorted(-row[order], -row[order], side="right") - 1
            flagged, found = weights[:, order], (weights * defective)[:, order]
            precisions = found.cumsum(axis=1) / np.maximum(flagged.cumsum(axis=1), 1)
            by_seed.append((found * precisions[:, last]).sum(axis=1) / found.sum(axis=1))
        return np.array(by_seed)

    return _bootstrap(of_weights, defective)


def mean(values: np.ndarray, *, most: float = np.inf) -> Estimate:
    """The mean of a quantity from 0 to `most`, with Student's t interval. One image has none."""
    by_seed, n = tuple(values.mean(axis=1).tolist()), values.shape[1]
    if n == 1:
        return Estimate(by_seed, n, None, None)
    margin = stats.t.ppf(1 - _TAIL, n - 1) * stats.sem(values.mean(axis=0))
    low, high = float(values.mean() - margin), float(values.mean() + margin)
    return Estimate(by_seed, n, max(0.0, low), min(high, most))
