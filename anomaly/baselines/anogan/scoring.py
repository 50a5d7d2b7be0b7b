"""Inspection: search the latent space for each patch, and compare it with that sample."""

import functools

import jax
import jax.numpy as jnp
import optax

from anomaly.baselines import maps
from anomaly.baselines.anogan.model import AnoganConfig
from anomaly.baselines.anogan.training import Gan
from anomaly.ssim import dissimilarity_map
from data_pipelines.transforms.patches import PatchOutputs, inspect_in_patches
from flawbench_core.method import Scores
from flawbench_core.nn.compiling import network_jit

# AnoGAN's lambda: the weight of the discriminator's features in the search, against the pixels'.
_FEATURE_WEIGHT = 0.1
# The patches of a square image at the published sizes fill one chunk exactly.
_CHUNK_SIZE = 16


def closest_sample(config: AnoganConfig, gan: Gan, patch: jax.Array) -> jax.Array:
    """The generator's sample that the search finds closest to one HWC patch.

    Every search starts from the same random vector, so a score depends on the patch alone.
    """
    generator = config.generator(patch.shape[-1]).bind(gan.generator)
    discriminator = config.discriminator.bind(gan.discriminator)
    features = discriminator(patch[None], train=False)[1]
    adam = optax.adam(config.search_rate)

    def mismatch(latent: jax.Array) -> jax.Array:
        sample = generator(latent, train=False)
        # In the range of -1 to 1 that the networks work in.
        of_pixels = 2 * jnp.abs(sample[0] - patch).sum()
        of_features = jnp.abs(discriminator(sample, train=False)[1] - features).sum()
        return (1 - _FEATURE_WEIGHT) * of_pixels + _FEATURE_WEIGHT * of_features

    def step(_: int, state: tuple[jax.Array, optax.OptState]) -> tuple[jax.Array, optax.OptState]:
        latent, opt_state = state
        update, opt_state = adam.update(jax.grad(mismatch)(latent), opt_state)
        return optax.apply_updates(latent, update), opt_state

    start = jax.random.normal(jax.random.key(0), (1, config.latent_size))
    latent, _ = jax.lax.fori_loop(0, config.search_steps, step, (start, adam.init(start)))
    return generator(latent, train=False)[0]


@network_jit(static_argnames="config")
def _inspect(config: AnoganConfig, gan: Gan, patches: jax.Array) -> PatchOutputs:
    samples = jax.vmap(functools.partial(closest_sample, config, gan))(patches)
    errors = jnp.mean((patches - samples) ** 2, axis=-1)
    return maps.of_reconstructions(errors, jax.vmap(dissimilarity_map)(patches, samples), samples)


def score(config: AnoganConfig, gan: Gan, image: jax.Array) -> Scores:
    """Scores one image. Its anomaly map is the squared difference from the closest samples."""
    inspect = functools.partial(_inspect, config, gan)
    size, stride = config.patch_size, config.stride
    outputs = inspect_in_patches(
        inspect, image, size=size, stride=stride, rim=0, chunk_size=_CHUNK_SIZE
    )
    return maps.scores_of(outputs, size=size, stride=stride)
