import jax
import numpy as np
import pytest
import pywt
from hypothesis import given, settings
from hypothesis import strategies as st

from data_pipelines.transforms.wavelets import dwt2, require_wavelet
from flawbench_core.errors import FlawbenchError

transform = jax.jit(dwt2, static_argnums=1)


def check(wavelet, shape):
    image = np.random.default_rng(0).random(shape, np.float32)
    low, details = pywt.dwt2(image.astype(float), wavelet, axes=(0, 1))
    np.testing.assert_allclose(transform(image, wavelet), [low, *details], atol=1e-5)


@pytest.mark.parametrize("wavelet", ["haar", "db2", "sym4", "bior2.2"])
@pytest.mark.parametrize("shape", [(16, 12, 1), (13, 7, 3)])
def test_equals_pywavelets(wavelet, shape):
    check(wavelet, shape)


@settings(max_examples=10)
@given(st.sampled_from(["db1", "db5", "coif1", "rbio3.1"]), st.integers(1, 9), st.integers(1, 9))
def test_equals_pywavelets_on_images_shorter_than_the_filter(wavelet, height, width):
    check(wavelet, (height, width, 2))


@pytest.mark.parametrize("name", ["db99", "morl", ""])
def test_unknown_and_continuous_wavelets_are_named(name):
    with pytest.raises(FlawbenchError, match=f"unknown wavelet '{name}'"):
        require_wavelet(name)
