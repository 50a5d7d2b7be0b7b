import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import average_precision_score

from inspection.metrics import image_metrics

scores = st.lists(st.integers(0, 9), min_size=1, max_size=20)


@given(st.lists(st.booleans(), min_size=1, max_size=60))
def test_accuracy_has_the_exact_binomial_interval(correct):
    estimate = image_metrics.accuracy(np.array([correct]))
    interval = stats.binomtest(sum(correct), len(correct)).proportion_ci()
    assert (estimate.value, estimate.n) == (np.mean(correct), len(correct))
    assert (estimate.low, estimate.high) == pytest.approx(tuple(interval), abs=1e-6)


def test_more_seeds_are_not_more_images():
    correct = np.array([[True, True, False, True]])
    assert (
        image_metrics.accuracy(correct.repeat(3, axis=0))[1:] == image_metrics.accuracy(correct)[1:]
    )


@given(scores, scores)
def test_auroc_is_the_share_of_pairs_in_order(good, defective):
    labels = np.array([False] * len(good) + [True] * len(defective))
    estimate = image_metrics.auroc(np.array([good + defective]), labels)
    pairs = [(d > g) + 0.5 * (d == g) for d in defective for g in good]
    assert estimate.value == pytest.approx(np.mean(pairs))
    assert 0 <= estimate.low <= estimate.value <= estimate.high <= 1
    assert estimate.low < estimate.high


@pytest.mark.parametrize("area", [0.7, 0.95])
def test_auroc_interval_covers_the_true_area_about_95_times_in_100(area):
    generator, labels = np.random.default_rng(0), np.arange(78) >= 21
    shift = np.sqrt(2) * stats.norm.ppf(area)
    draws = [
        image_metrics.auroc(generator.normal(size=(1, 78)) + shift * labels, labels)
        for _ in range(300)
    ]
    assert 0.92 <= np.mean([draw.low <= area <= draw.high for draw in draws]) < 0.995


def test_mean_has_students_interval():
    values = np.random.default_rng(0).random((2, 9))
    estimate = image_metrics.mean(values)
    expected = stats.ttest_1samp(values.mean(axis=0), 0).confidence_interval()
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected))
    assert image_metrics.mean(values[:, :1]).low is None


def test_patches_that_always_agree_count_as_one_each_image():
    correct = np.array([[True] * 14 + [False] * 6])
    ours, by_image = (
        image_metrics.patch_accuracy(9 * correct, np.full(20, 9)),
        image_metrics.accuracy(correct),
    )
    assert (ours.value, ours.n) == (0.7, 180)
    assert (ours.low, ours.high) == pytest.approx((by_image.low, by_image.high))


def test_the_patch_interval_covers_the_true_rate_when_images_differ():
    generator = np.random.default_rng(0)
    covered = []
    for _ in range(200):
        patches = generator.integers(1, 30, 25)
        right = generator.binomial(patches, generator.beta(1.6, 0.4, 25))
        estimate = image_metrics.patch_accuracy(right[None], patches)
        covered.append(estimate.low <= 0.8 <= estimate.high)
    assert 0.9 <= np.mean(covered) < 1


def test_the_bootstrap_agrees_with_scipys():
    values = np.random.default_rng(0).random(60)
    amounts = np.stack([values, np.ones(60)], axis=-1)
    ours = image_metrics.resampled(lambda sums: sums[:, 0] / sums[:, 1], [amounts], np.zeros(60))
    interval = stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    assert ours.value == pytest.approx(values.mean())
    assert (ours.low, ours.high) == pytest.approx(tuple(interval), abs=0.01)


def test_a_group_of_one_image_gives_no_interval():
    ours = image_metrics.resampled(lambda sums: sums, [np.arange(3.0)], np.array([0, 1, 1]))
    assert (ours.value, ours.low, ours.high) == (3, None, None)


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=1, max_size=30))
def test_average_precision_equals_scikit_learns_even_with_ties(images):
    scores, defective = map(np.array, zip(*images, (2, True), (3, False), strict=True))
    estimate = image_metrics.average_precision(np.array([scores, -scores], float), defective)
    expected = [average_precision_score(defective, row) for row in (scores, -scores)]
    assert estimate.by_seed == pytest.approx(expected)


def test_a_rate_whose_trials_differ_by_seed():
    estimate = image_metrics.rate(np.array([4, 4]), np.array([4, 16]))
    assert (estimate.by_seed, estimate.right, estimate.n) == ((1, 0.25), 4, 10)
    assert estimate.low < 0.625 < estimate.high
    assert image_metrics.rate(np.array([0, 1]), np.array([0, 1])) is None


def resampled_mean(values):
    count = values.shape[1]
    return image_metrics.resampled(lambda sums: sums / count, list(values), np.zeros(count))


def test_a_paired_difference_is_the_paired_t_interval_over_images_or_over_seeds():
    generator = np.random.default_rng(0)
    difficulty = generator.normal(0, 10, (1, 200))
    for shape, tolerance in (((1, 200), 0.1), ((3, 1), 1e-6)):
        gains = generator.normal(0.1, 0.1, shape)
        first, second = difficulty + gains, difficulty + 0 * gains
        found = image_metrics.paired_difference(resampled_mean(first), resampled_mean(second))
        low, high = stats.ttest_1samp(gains.ravel(), 0).confidence_interval()
        assert found.value == pytest.approx(gains.mean())
        assert found.high - found.low == pytest.approx(high - low, rel=tolerance)


def test_a_paired_interval_has_no_fewer_degrees_of_freedom_than_its_seeds():
    """The seeds' noise cancels in each image, so little is left once it is counted once."""
    generator = np.random.default_rng(0)
    for _ in range(20):
        noise, of_images = generator.normal(0, 0.1, (3, 30)), generator.normal(0, 0.01, 30)
        gains = noise - noise.mean(axis=0) + of_images
        found = image_metrics.paired_difference(resampled_mean(gains), resampled_mean(0 * gains))
        error = np.hypot(stats.sem(gains.mean(axis=1)), stats.sem(of_images))
        assert found.high - found.value <= 1.05 * stats.t.ppf(0.975, 2) * error


@pytest.mark.parametrize("luck", [0, 0.02, 0.1])
def test_paired_intervals_hold_a_true_gain_of_nothing_about_19_times_in_20(luck):
    generator, mistakes = np.random.default_rng(0), 0
    for _ in range(300):
        first, second = generator.normal(0, 0.1, (2, 3, 30)) + generator.normal(0, luck, (2, 3, 1))
        found = image_metrics.paired_difference(resampled_mean(first), resampled_mean(second))
        mistakes += not found.low <= 0 <= found.high
    assert 5 <= mistakes <= 27
