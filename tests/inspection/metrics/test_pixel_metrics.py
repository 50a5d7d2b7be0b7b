"""Against brute force: a threshold at every distinct score, and regions from scikit-image."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import label
from sklearn.metrics import jaccard_score, roc_auc_score

from inspection.metrics import pixel_metrics
from inspection.metrics.pixel_metrics import AUPRO_LIMIT, area_under_curve, overlap


def true_regions(truth):
    labels = label(truth, connectivity=2)
    return [labels == number for number in range(1, labels.max() + 1)]


def brute_force_aupro(maps, truths):
    good = np.concatenate([plane[~truth] for plane, truth in zip(maps, truths, strict=True)])
    regions = [m[region] for m, t in zip(maps, truths, strict=True) for region in true_regions(t)]
    thresholds = np.unique(np.concatenate([good, *regions, [np.inf]]))[::-1, None]
    rates = (good >= thresholds).mean(axis=1)
    overlaps = np.mean([(region >= thresholds).mean(axis=1) for region in regions], axis=0)
    end = np.argmax(rates > 0.3)
    last = np.interp(0.3, rates[end - 1 : end + 1], overlaps[end - 1 : end + 1])
    return np.trapezoid([*overlaps[:end], last], [*rates[:end], 0.3]) / 0.3


def ours(maps, truths):
    edges = pixel_metrics.bin_edges(maps, pixels=sum(plane.size for plane in maps))
    pairs = zip(maps, truths, strict=True)
    good, defective, regions = sum(pixel_metrics.count_pixels(m, t, edges) for m, t in pairs)
    return area_under_curve(good, defective), area_under_curve(good, regions, limit=AUPRO_LIMIT)


def scene(seed, strength):
    """Images of two sizes with blobs of many sizes, and a good image."""
    generator = np.random.default_rng(seed)
    noise = [generator.normal(size=shape) for shape in ((30, 40), (25, 25))]
    truths = [(x := ndimage.gaussian_filter(n, 1)) > np.quantile(x, 0.93) for n in noise]
    truths.append(np.zeros((20, 20), bool))
    maps = [generator.normal(strength * truth).astype(np.float32) for truth in truths]
    return maps, truths


@given(st.integers(0, 1000), st.floats(-1, 5), st.booleans())
def test_pixel_auroc_and_aupro_equal_brute_force(seed, strength, with_ties):
    maps, truths = scene(seed, strength)
    maps = [np.round(plane) for plane in maps] if with_ties else maps
    flat = (np.concatenate([x.ravel() for x in xs]) for xs in (truths, maps))
    expected = (roc_auc_score(*flat), brute_force_aupro(maps, truths))
    assert ours(maps, truths) == pytest.approx(expected, abs=6e-4)


def test_a_perfect_a_flat_and_an_inverted_map():
    _, truths = scene(0, 0)
    found = [
        ours([sign * truth.astype(np.float32) for truth in truths], truths) for sign in (1, 0, -1)
    ]
    np.testing.assert_allclose(found, [(1, 1), (0.5, 0.15), (0, 0)], atol=1e-9)


@given(st.integers(0, 1000))
def test_agreement_equals_a_count_region_by_region(seed):
    (plane, *_), (truth, *_) = scene(seed, 1)
    found = plane > 1
    covered = sum(found[region].mean() for region in true_regions(truth))
    union = found.sum() + truth.sum() - found[truth].sum()
    assert overlap(found, truth) == pytest.approx((found[truth].sum(), union, covered))
    assert overlap(found, truth).iou == pytest.approx(jaccard_score(truth.ravel(), found.ravel()))


def test_areas_are_matched_by_touch():
    found = np.array([[1, 1, 1, 0, 1, 0, 1, 0, 0, 0, 1, 0, 1]], bool)
    truth = np.array([[1, 0, 1, 0, 0, 0, 0, 0, 1, 0, 1, 1, 1]], bool)
    assert pixel_metrics.match_areas(found, truth) == (3, 2, 1)
