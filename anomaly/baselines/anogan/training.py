"""Training the GAN on rotated patches of good images."""

from typing import Any, NamedTuple

import jax
import optax

from anomaly.baselines.anogan.model import AnoganConfig
from anomaly.baselines.training_patches import batches
from anomaly.layers import initial_variables
from flawbench_core.method import Loop, Losses, Stage, TrainingImages
from flawbench_core.nn.compiling import network_jit
from flawbench_core.optimiser import TrainState, Variables

# DCGAN's lower momentum.
_ADAM = optax.scale_by_adam(b1=0.5)
_INITIAL_DEVIATION = 0.02
# Noise on its input and a soft target hold the discriminator back, which would otherwise win.
_NOISE, _REAL_TARGET = 0.05, 0.9


class Gan(NamedTuple):
    """Each network's variables. In training, each collection is a `Gan` of both networks'."""

    generator: Variables
    discriminator: Variables


def _by_collection(gan: Gan) -> Variables:
    return {name: Gan(*(variables[name] for variables in gan)) for name in gan.generator}


def _by_network(collections: Variables) -> Gan:
    return Gan(
        {name: both.generator for name, both in collections.items()},
        {name: both.discriminator for name, both in collections.items()},
    )


@network_jit(static_argnames="config", donate_argnames="state")
def train_step(
    state: TrainState, key: jax.Array, real: jax.Array, step: int, *, config: AnoganConfig
) -> tuple[TrainState, Losses]:
    """Both networks take their step at once, so that they share one forward pass."""
    latent_key, noise_key = jax.random.split(jax.random.fold_in(key, step))
    latents = jax.random.normal(latent_key, (len(real), config.latent_size))
    noise = _NOISE * jax.random.normal(noise_key, real.shape)
    gan = _by_network(state.variables)

    def generate(own: Any) -> tuple[jax.Array, Any]:
        variables, network = gan.generator | {"params": own}, config.generator(real.shape[-1])
        return network.apply(variables, latents, train=True, mutable="batch_stats")

    def discriminate(own: Any, patches: jax.Array) -> tuple[jax.Array, Any]:
        (logits, _), mutated = config.discriminator.apply(
            gan.discriminator | {"params": own},
            patches + noise,
            train=True,
            mutable="batch_stats",
        )
        return logits, mutated

    def objective(params: Gan) -> tuple[jax.Array, Any]:
        fake, of_generator = generate(params.generator)
        of_real, of_discriminator = discriminate(params.discriminator, real)
        of_fake, _ = discriminate(params.discriminator, jax.lax.stop_gradient(fake))
        fooled, _ = discriminate(jax.lax.stop_gradient(params.discriminator), fake)
        losses = {
            "generator": jax.nn.softplus(-fooled).mean(),
            "discriminator": (
                optax.sigmoid_binary_cross_entropy(of_real, _REAL_TARGET) + jax.nn.softplus(of_fake)
            ).mean(),
        }
        total = losses["generator"] + losses["discriminator"]
        return total, (Gan(of_generator, of_discriminator), {"loss": total, **losses})

    grads, (mutated, losses) = jax.grad(objective, has_aux=True)(state.params)
    rate = config.learning_rate
    return state.apply_gradients(grads, learning_rate=rate, mutated=_by_collection(mutated)), losses


@jax.jit
def _first_state(gan: Gan) -> TrainState:
    def rescale(path: tuple[jax.tree_util.DictKey, ...], leaf: jax.Array) -> jax.Array:
        return _INITIAL_DEVIATION * leaf / leaf.std() if path[-1].key == "kernel" else leaf

    return TrainState.create(_by_collection(jax.tree.map_with_path(rescale, gan)), tx=_ADAM)


def fit(config: AnoganConfig, images: TrainingImages, key: jax.Array, loop: Loop) -> Gan:
    """Trains on good images."""
    batch_key, generator_key, discriminator_key, latent_key = jax.random.split(key, 4)
    batch = batches(batch_key, images.good, config, count=config.batch_size)
    size, channels = config.patch_size, images.good[0].shape[-1]

    def start() -> TrainState:
        gan = Gan(
            initial_variables(generator_key, config.generator(channels), (1, config.latent_size)),
            initial_variables(discriminator_key, config.discriminator, (1, size, size, channels)),
        )
        return _first_state(gan)

    def step(state: TrainState, step: int, real: jax.Array) -> tuple[TrainState, Losses]:
        return train_step(state, latent_key, real, step, config=config)

    workload = ("anogan", size, config.width, config.batch_size)
    learning = (config.learning_rate, config.patches, config.rotation)
    settings = (*workload, config.latent_size, *learning)
    stage = Stage("adversarial", settings, config.steps, start, step, workload, batch=batch)
    return _by_network(loop(stage).variables)
