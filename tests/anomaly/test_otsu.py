import functools
import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anomaly.otsu import multi_otsu, otsu_thresholds

four_thresholds = jax.jit(functools.partial(multi_otsu, count=4))


def within_class_scatter(histogram, thresholds):
    levels = np.arange(len(histogram))
    classes = np.digitize(levels, thresholds, right=True)
    total = 0.0
    for label in np.unique(classes[histogram > 0]):
        values, weights = levels[classes == label], histogram[classes == label]
        total += (weights * (values - np.average(values, weights=weights)) ** 2).sum()
    return total


def brute_force(histogram, count):
    splits = itertools.combinations(np.flatnonzero(histogram)[:-1], count)
    return min(splits, key=lambda split: within_class_scatter(histogram, split))


@given(st.lists(st.integers(0, 3) | st.integers(0, 3000), min_size=12, max_size=12))
def test_reaches_the_brute_force_optimum(counts):
    histogram = np.array(counts)
    histogram[[0, 3, 4, 8, 11]] += 1
    found = np.asarray(four_thresholds(histogram))
    best = within_class_scatter(histogram, brute_force(histogram, 4))
    assert within_class_scatter(histogram, found) == pytest.approx(best, rel=1e-5, abs=1e-3)
    assert (np.diff(found) > 0).all()
    assert (histogram[found] > 0).all()


@pytest.mark.parametrize("count", [1, 2, 4])
def test_equals_brute_force_on_sparse_histograms_of_256_levels(count):
    generator = np.random.default_rng(count)
    histograms = np.zeros((8, 256), int)
    for histogram in histograms:
        histogram[generator.choice(256, 13, replace=False)] = generator.integers(1, 2500, 13)
    found = jax.vmap(functools.partial(multi_otsu, count=count))(histograms)
    np.testing.assert_array_equal(found, [brute_force(h, count) for h in histograms])


def test_no_neighbouring_split_is_better_on_full_long_tailed_patches():
    generator = np.random.default_rng(0)
    for scale in (3, 10, 40):
        patch = generator.gamma(1.5, scale, 128 * 128).clip(0, 255).astype(int)
        histogram = np.bincount(patch, minlength=256)
        found = np.asarray(four_thresholds(histogram))
        moves = itertools.product((-1, 0, 1), repeat=4)
        best = min(within_class_scatter(histogram, np.sort(found + move)) for move in moves)
        assert within_class_scatter(histogram, found) == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ([0], [0, 0, 0, 0]),
        ([137], [137, 137, 137, 137]),
        ([255], [255, 255, 255, 255]),
        ([0, 255], [0, 255, 255, 255]),
        ([3, 9, 20, 200], [3, 9, 20, 200]),
        ([3, 9, 20, 200, 255], [3, 9, 20, 200]),
    ],
)
def test_patches_with_few_levels_have_a_defined_result(levels, expected):
    patch = np.resize(np.array(levels, np.float32), (16, 16))
    assert otsu_thresholds(patch, count=4).tolist() == expected
