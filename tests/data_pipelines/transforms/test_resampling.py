import cv2
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from data_pipelines.transforms.resampling import area_taps, linear_taps, resample

LENGTHS = st.integers(1, 300)


def matrix(taps, old):
    return (np.eye(old)[taps.positions] * taps.weights[..., None]).sum(axis=0)


@given(LENGTHS, LENGTHS)
def test_taps_are_those_of_opencv(old, new):
    for taps, kind in ((area_taps, cv2.INTER_AREA), (linear_taps, cv2.INTER_LINEAR)):
        expected = cv2.resize(np.eye(old), (old, new), interpolation=kind)
        np.testing.assert_allclose(matrix(taps(old, new), old), expected, atol=1e-3)


def test_an_image_shrinks_as_in_opencv():
    image = np.random.default_rng(0).random((37, 50, 3), np.float32)
    shrunk = resample(jnp.asarray(image), area_taps(37, 16), area_taps(50, 21))
    expected = cv2.resize(image, (21, 16), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(shrunk, expected, atol=1e-6)
