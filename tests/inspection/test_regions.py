import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from data_pipelines.io.masks import IgnoredArea
from flawbench_core.method import Scores, Segments, Thresholds, Windows
from inspection.regions import hysteresis, outline


def scores_of(anomaly_map, segments=None):
    return Scores(anomaly_map.max(), None, anomaly_map.astype(np.float32), segments=segments)


@given(st.integers(0, 1000))
def test_hysteresis_equals_scipys_propagation(seed):
    levels = np.random.default_rng(seed).random((20, 30))
    core, extent = levels > 0.97, levels > 0.65
    expected = ndimage.binary_propagation(core, np.ones((3, 3)), extent)
    np.testing.assert_array_equal(hysteresis(core, extent), expected)


@given(st.integers(0, 1000), st.floats(0.5, 4.5), st.floats(-1, 5), st.floats(0.3, 4))
def test_an_image_has_a_region_exactly_when_it_is_defective(seed, threshold, pixel, scale):
    scores = scores_of(np.random.default_rng(seed).normal(size=(20, 30)))
    shape = (round(20 * scale), round(30 * scale))
    found = outline(scores, shape, Thresholds(threshold, pixel))
    assert found.shape == shape
    assert found.any() == (scores.image > threshold)


def test_a_strong_and_a_faint_defect_of_one_shape_get_one_outline():
    bump = np.clip(1 - np.hypot(*np.indices((21, 21)) - 10) / 9.5, 0, None)
    anomaly_map = np.hstack([20 * bump, np.zeros((21, 60)), 3 * bump, 1.5 * bump])
    found = outline(scores_of(anomaly_map), anomaly_map.shape, Thresholds(image=2, pixel=0))
    np.testing.assert_array_equal(found[:, :21], bump > 0.3)
    np.testing.assert_array_equal(found[:, 81:102], bump > 0.3)
    assert not found[:, 102:].any()


def test_segments_count_only_in_defective_patches_and_around_a_core():
    none = -np.inf
    extent = np.array([[90, 90, none, 90, none, 70, 70]])
    core = np.array([[none, 90, none, none, none, 70, none]])
    scores = scores_of(np.full((1, 7), 90.0), Segments(core, extent, None))
    found = outline(scores, (2, 14), Thresholds(80, 80))
    np.testing.assert_array_equal(found, [[True] * 4 + [False] * 10] * 2)


def test_a_lone_high_place_is_no_defect_where_scores_are_means():
    anomaly_map, support = np.zeros((2, 9, 300), np.float32)
    anomaly_map[4, [20, 150, 280]] = 9, 6, 6
    support[4, 150] = 6
    scores = scores_of(anomaly_map)._replace(support=support)
    found = outline(scores, anomaly_map.shape, Thresholds(5, 1))
    assert np.flatnonzero(found.any(axis=0)).tolist() == [20, 150]


def test_a_faint_defect_gets_the_top_of_its_peak():
    bump = np.clip(1 - np.hypot(*np.indices((41, 41)) - 20) / 9.5, 0, None)
    found = outline(scores_of(bump), bump.shape, Thresholds(image=0.999, pixel=2))
    np.testing.assert_array_equal(found, bump >= 0.7)


@pytest.mark.parametrize("kind", ["map", "segments", "windows"])
@given(st.integers(0, 1000))
def test_a_defective_image_has_a_region_outside_the_ignored_area(kind, seed):
    generator = np.random.default_rng(seed)
    levels = generator.normal(size=(20, 30)).astype(np.float32)
    scores = scores_of(levels, Segments(levels, levels, None) if kind == "segments" else None)
    scores = scores._replace(windows=Windows(None, levels) if kind == "windows" else None)
    ignored = generator.random((22, 33)) < 0.8
    found = outline(scores, (22, 33), Thresholds(levels.max() - 1e-3, 0), IgnoredArea.of(ignored))
    assert found.any()
    assert not found[ignored].any()
