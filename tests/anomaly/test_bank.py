import numpy as np
import pytest
from scipy.spatial.distance import cdist

from anomaly import bank as banks

GENERATOR = np.random.default_rng(0)
VIEWS = GENERATOR.normal(size=(3, 600, 8)).astype("f")
ALL = np.ones(600, bool)


@pytest.fixture
def bank():
    filled = banks.empty(1500, 8)
    for group, view in enumerate(VIEWS):
        filled = banks.add(filled, view, ALL, group, count=500)
    return filled


@pytest.mark.parametrize("exclude_group", [banks.NO_GROUP, 0, 2])
def test_the_search_equals_brute_force_without_the_part_left_out(bank, exclude_group):
    kept = np.asarray(bank.vectors)[:1500][np.repeat([0, 1, 2], 500) != exclude_group]
    queries = np.concatenate([VIEWS[0, :50], VIEWS[2, :50], np.zeros((1, 8), "f")])
    expected = cdist(queries, kept, "sqeuclidean").min(axis=1)
    np.testing.assert_allclose(banks.nearest(bank, queries, exclude_group), expected, atol=2e-5)


def test_each_piece_of_a_vector_finds_its_own_nearest(bank):
    kept, queries = np.asarray(bank.vectors)[500:1500], VIEWS[0, :50]
    pieces = (np.s_[:, :4], np.s_[:, 4:], np.s_[:])
    expected = [cdist(queries[x], kept[x], "sqeuclidean").min(axis=1) for x in pieces]
    found = banks.nearest_by_piece(bank, queries, 0, pieces=2)
    np.testing.assert_allclose(found, expected, atol=2e-5)


def test_each_vector_added_is_the_furthest_from_all_before_it(bank):
    stored = np.asarray(bank.vectors)
    for place in (1, 7, 500, 731, 1000, 1499):
        gaps = cdist(VIEWS[place // 500], stored[:place]).min(axis=1)
        np.testing.assert_array_equal(stored[place], VIEWS[place // 500, gaps.argmax()])


def test_only_usable_vectors_are_stored():
    bank = banks.add(banks.empty(1500, 8), VIEWS[0], np.arange(600) < 3, 0, count=500)
    assert bank.filled == 3
    assert (np.asarray(banks.nearest(bank, VIEWS[0])) < 1e-4).sum() == 3


def test_a_query_that_is_not_finite_has_no_finite_distance(bank):
    assert np.isnan(banks.nearest(bank, np.full((1, 8), np.nan, "f"))).all()
