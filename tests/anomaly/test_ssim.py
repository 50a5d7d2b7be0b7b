import jax
import numpy as np
import pytest
from skimage.metrics import structural_similarity

from anomaly.ssim import dissimilarity_map


@pytest.mark.parametrize("shape", [(31, 45, 1), (24, 17, 3)])
def test_equals_scikit_image_at_every_pixel(shape):
    generator = np.random.default_rng(0)
    a = generator.random(shape, np.float32)
    b = (a + generator.normal(0, 0.2, shape)).clip(0, 1).astype(np.float32)
    padded = [np.pad(image, ((5, 5), (5, 5), (0, 0)), "reflect") for image in (a, b)]
    _, similarity = structural_similarity(
        *padded,
        data_range=1,
        gaussian_weights=True,
        use_sample_covariance=False,
        channel_axis=-1,
        full=True,
    )
    expected = 1 - similarity[5:-5, 5:-5].mean(axis=-1)
    np.testing.assert_allclose(jax.jit(dissimilarity_map)(a, b), expected, atol=1e-4)


def test_a_defect_shows_where_it_is():
    a = np.full((31, 45, 1), 0.5, np.float32)
    b = a.copy()
    b[2, 40] = 1
    difference = jax.jit(dissimilarity_map)(a, b)
    assert np.unravel_index(difference.argmax(), difference.shape) == (2, 40)


def test_gradient_is_finite_for_flat_images():
    flat = np.zeros((16, 16, 1), np.float32)
    assert np.isfinite(jax.jit(jax.grad(lambda a: dissimilarity_map(a, flat).mean()))(flat)).all()
