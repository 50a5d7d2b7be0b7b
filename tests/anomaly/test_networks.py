import flax.linen as nn
import jax
import numpy as np
import pytest

from anomaly.autoencoder.networks import Autoencoder
from anomaly.layers import initial_variables

KEY = jax.random.key(0)


@pytest.mark.parametrize("architecture", ["simple", "inception"])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_patch_gives_the_papers_latent_shape(architecture, channels):
    network, patches = Autoencoder(architecture, channels, 10), np.zeros((2, 128, 128, channels))
    (output, latents), _ = jax.eval_shape(
        lambda: network.init_with_output(KEY, patches, train=False)
    )
    assert (output.shape, latents.shape) == (patches.shape, (2, 16, 16, 10))


def test_a_latent_vector_reads_and_writes_around_the_middle_of_its_own_pixels():
    network, shape = Autoencoder("simple", 1, 10), (1, 96, 96, 1)
    # Small positive weights keep every ReLU open and the sigmoid unsaturated.
    variables = jax.tree.map(lambda leaf: abs(leaf) / 10, initial_variables(KEY, network, shape))
    model = network.bind(variables)

    def encoded(images):
        return model.encoder(images, train=False)[0, 5, 5].sum()

    def decoded(latents):
        return model.decoder(latents, train=False)

    read = jax.jit(jax.grad(encoded))(np.ones(shape, np.float32))
    latents, nudge = np.ones((1, 12, 12, 10), np.float32), np.zeros((1, 12, 12, 10), np.float32)
    nudge[0, 5, 5] = 1
    # Convolutions are linear, so the transpose of the backward pass is the forward derivative.
    output, backward = jax.vjp(jax.jit(decoded), latents)
    (written,) = jax.jit(lambda: jax.vjp(backward, output)[1]((nudge,)))()
    for reach in (read, written):
        _, rows, columns, _ = np.nonzero(reach)
        assert (rows.min() + rows.max()) / 2 == (columns.min() + columns.max()) / 2 == 5 * 8 + 4


def test_initial_variables_are_distributed_like_flaxs_own():
    class Small(nn.Module):
        @nn.compact
        def __call__(self, x, *, train):
            return nn.BatchNorm(not train)(nn.Conv(64, (3, 3))(x))

    shape = (1, 4, 4, 32)
    ours, flaxs = (
        initial_variables(KEY, Small(), shape),
        Small().init(KEY, np.ones(shape), train=False),
    )
    assert jax.tree.structure(ours) == jax.tree.structure(flaxs)
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(flaxs), strict=True):
        np.testing.assert_allclose((a.mean(), a.std()), (b.mean(), b.std()), atol=2e-3)
