import jax
import numpy as np
import pytest

from anomaly import dec

generator = np.random.default_rng(0)
VECTORS = generator.normal(size=(30, 4)).astype(np.float32)
CENTRES = generator.normal(size=(5, 4)).astype(np.float32)


def loss(vectors, centres, alpha=1.0):
    log_soft_assignments = dec.log_assignments(vectors, centres, alpha=alpha)
    return dec.clustering_loss(log_soft_assignments, target_source=log_soft_assignments)


def equations_4_and_5(alpha):
    kernel = np.array([[1 + np.sum((z - m) ** 2) / alpha for m in CENTRES] for z in VECTORS])
    source = kernel ** (-(alpha + 1) / 2)
    source /= source.sum(axis=1, keepdims=True)
    target = source**2 / source.sum(axis=0)
    return source, target / target.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("alpha", [1.0, 3.0])
def test_loss_follows_the_papers_equations(alpha):
    source, target = equations_4_and_5(alpha)
    expected = (target * np.log(target / source)).sum(axis=1)
    np.testing.assert_allclose(loss(VECTORS, CENTRES, alpha), expected, atol=1e-5)


def test_the_target_may_come_from_other_assignments():
    (source, _), (earlier, target) = equations_4_and_5(1), equations_4_and_5(3)
    found = dec.clustering_loss(np.log(source), target_source=np.log(earlier))
    np.testing.assert_allclose(found, (target * np.log(target / source)).sum(axis=1), atol=1e-5)


def test_gradients_hold_the_target_constant():
    source, target = equations_4_and_5(alpha=1)
    offsets = VECTORS[:, None] - CENTRES
    pulls = 2 * ((target - source) / (1 + (offsets**2).sum(axis=-1)))[..., None] * offsets
    total = jax.grad(lambda z, m: loss(z, m).sum(), argnums=(0, 1))
    by_vector, by_centre = jax.jit(total)(VECTORS, CENTRES)
    np.testing.assert_allclose(by_vector, pulls.sum(axis=1), atol=1e-5)
    np.testing.assert_allclose(by_centre, -pulls.sum(axis=0), atol=1e-5)


def test_gradient_is_finite_on_a_centre():
    total = jax.grad(lambda z: loss(z, CENTRES).sum())
    assert np.isfinite(jax.jit(total)(CENTRES)).all()


def test_initial_centres_find_separate_clusters():
    means = np.array([[-10, 0], [0, 10], [10, 0]], np.float32)
    vectors = means.repeat(200, axis=0) + np.random.default_rng(0).normal(0, 0.3, (600, 2))
    centres = np.asarray(dec.initial_centres(jax.random.key(0), vectors, clusters=3))
    np.testing.assert_allclose(centres[centres[:, 0].argsort()], means, atol=0.1)
