import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from classifiers.random_windows import (
    around_defects,
    cut_windows,
    defective_windows,
    good_windows,
    hardest_windows,
)
from data_pipelines.transforms.crops import make_pool
from flawbench_core.errors import FlawbenchError

SIZE = 8
SPECKS = st.lists(
    st.tuples(st.sampled_from([0, 3, 11, 19]), st.integers(0, 39)), min_size=1, max_size=4
)


def marked(specks):
    mask = np.zeros((20, 40), bool)
    mask[tuple(np.transpose(specks))] = True
    return mask


def cut(plane, top, left):
    window = plane[top : top + SIZE, left : left + SIZE]
    assert min(top, left) >= 0
    assert window.shape == (SIZE, SIZE)
    return window


@given(SPECKS, st.integers(1, 6), st.integers(0, 99))
def test_every_window_holds_a_defect_and_every_component_gets_one(specks, count, seed):
    labels, components = ndimage.label(marked(specks), np.ones((3, 3)))
    corners = around_defects(np.random.default_rng(seed), labels > 0, count=count, size=SIZE)
    seen = [set(cut(labels, *corner).ravel()) - {0} for corner in corners]
    assert len(corners) == max(count, components)
    assert all(seen)
    assert set.union(*seen) == set(range(1, components + 1))


@given(SPECKS, st.integers(0, 99))
def test_good_windows_miss_the_masks_and_skip_an_image_without_room(specks, seed):
    masks = [marked(specks), np.ones((9, 9), bool), np.zeros((SIZE, SIZE), bool)]
    generator = np.random.default_rng(seed)
    windows = good_windows(generator, masks, count=20, orientations=3, symmetries=4, size=SIZE)
    assert not any(cut(masks[image], top, left).any() for image, top, left, _ in windows)
    assert np.bincount(windows[:, 0]).tolist() == [10, 0, 10]


def test_no_room_for_a_good_window_is_an_error():
    with pytest.raises(FlawbenchError, match="no 8x8 window"):
        good_windows(np.random.default_rng(0), [np.eye(9, dtype=bool)], count=1, size=SIZE)


@pytest.mark.parametrize("symmetries", [4, 8])
def test_six_to_ten_windows_an_image_and_good_ones_are_turned_as_often(symmetries):
    generator, masks = np.random.default_rng(0), [marked([(3, 3)])] * 200
    form = {"size": SIZE, "orientations": 3, "symmetries": symmetries}
    windows = defective_windows(generator, masks, per_image=8, **form)
    assert set(np.bincount(windows[:, 0]) / 3) == {6, 7, 8, 9, 10}
    assert all(row[0] == 0 and len(set(row)) == 3 for row in windows[:, 3].reshape(-1, 3))
    good = good_windows(generator, masks, count=len(windows), **form)
    frequencies = [np.bincount(x[:, 3]) / len(x) for x in (windows, good)]
    assert len(frequencies[0]) == symmetries
    np.testing.assert_allclose(*frequencies, atol=0.025)


def test_the_orientations_are_the_flips_and_then_the_quarter_turns():
    images = [np.random.default_rng(0).random(shape) for shape in ((9, 30, 3), (12, 11, 3))]
    windows = jnp.array([[1, 4, 2, orientation] for orientation in range(8)])
    patches = cut_windows(make_pool(images), windows, size=SIZE)
    upright = images[1][4:12, 2:10]
    flips = [upright, upright[::-1], upright[:, ::-1], upright[::-1, ::-1]]
    np.testing.assert_allclose(patches[:4], flips, atol=1e-4)
    for turned in (np.rot90(flip) for flip in flips):
        assert any(np.allclose(patch, turned, atol=1e-4) for patch in patches[4:])


def test_mining_ranks_good_windows_by_score_and_never_takes_a_defect():
    masks = [marked([(11, 35)]), np.zeros((20, 40), bool)]
    generator = np.random.default_rng(0)
    windows = hardest_windows(generator, masks, lambda at: at[:, 2], size=SIZE, symmetries=4)
    assert (np.diff(windows[:, 2]) <= 0).all()
    assert set(windows[:, 0]) == {0, 1}
    assert set(windows[:, 3]) == {0, 1, 2, 3}
    assert not any(cut(masks[image], top, left).any() for image, top, left, _ in windows)
