import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from classifiers import judgment

judge = jax.jit(judgment.judge, static_argnums=1)
LEVELS = st.sampled_from([-30.0, -1.0, -1.0, 0.0, 2.0**-30, 0.5, 3.0, 2.0**30])
MATRICES = arrays(np.float32, (6, 9), elements=LEVELS, fill=st.nothing())


@given(MATRICES)
def test_a_score_is_above_k_exactly_when_the_count_is(matrix):
    score = judge(matrix, "count").max()
    assert [score > k for k in range(55)] == [(matrix > 0).sum() > k for k in range(55)]


@given(MATRICES, arrays(bool, (6, 9)))
def test_each_window_gets_the_size_of_its_connected_area(matrix, blanked):
    matrix = np.where(blanked, np.float32(-2), matrix)
    labels, _ = ndimage.label(matrix > 0, np.ones((3, 3)))
    scores = np.asarray(judge(matrix, "area"))
    sizes = np.bincount(labels.ravel())[labels]
    np.testing.assert_array_equal(np.ceil(scores[labels > 0]), sizes[labels > 0])
    np.testing.assert_array_equal(scores[labels == 0], matrix[labels == 0])


def test_a_winding_area_is_one_area():
    snake = np.full((6, 9), -1, np.float32)
    snake[::2], snake[1, -1], snake[3, 0] = 1, 1, 1
    assert set(np.asarray(judge(snake, "area"))[snake > 0]) == {28.5}


@pytest.mark.parametrize("rule", ["count", "area", "peak"])
def test_equal_counts_are_ordered_by_the_surest_window_and_faults_show(rule):
    def score(value):
        return np.max(np.asarray(judge(np.array([[value, -9, -9]], np.float32), rule)))

    assert np.all(np.diff([score(value) for value in (-5, -1, 1, 20, 40)]) > 0)
    assert not np.isfinite([score(np.nan), score(np.inf)]).any()
