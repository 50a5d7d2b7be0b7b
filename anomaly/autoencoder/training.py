"""The paper's two training stages: reconstruction, then reconstruction with clustered latents."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from anomaly import dec
from anomaly.autoencoder.config import PAPER_CLUSTERS, AutoencoderConfig, ClusteredConfig, Loss
from anomaly.autoencoder.networks import REDUCTION, Autoencoder
from anomaly.layers import Variables, initial_variables
from anomaly.ssim import dissimilarity_map
from data_pipelines.crops import ImagePool, fill_pool, random_crops
from data_pipelines.method import Loop, Losses, Stage

_ADAM = optax.scale_by_adam()
# The share of the peak learning rate, by the percentage of the stage that is done.
_ONE_CYCLE = optax.warmup_cosine_decay_schedule(0.04, 1.0, warmup_steps=10, decay_steps=100)


class TrainState(NamedTuple):
    variables: Variables
    centres: jax.Array
    optimiser: optax.OptState


class Schedule(NamedTuple):
    """What differs between the stages. It is traced, so both share one compiled step."""

    steps: int
    learning_rate: float
    clustering_weight: float = 0.0
    alpha: float = 1.0


@functools.partial(jax.jit, static_argnames=("network", "loss"), donate_argnames="state")
def train_step(
    state: TrainState,
    crops: jax.Array,
    step: int,
    schedule: Schedule,
    *,
    network: Autoencoder,
    loss: Loss,
) -> tuple[TrainState, Losses]:
    """One Adam step on reconstruction loss + weight x clustering loss.

    The paper gives the encoder both losses, the decoder the first and the centres the second.
    One sum does that, up to a constant factor for each part, which Adam cancels.
    """

    def objective(trained: tuple[Any, jax.Array]) -> tuple[jax.Array, tuple[Any, Losses]]:
        params, centres = trained
        (reconstructions, latents), statistics = network.apply(
            state.variables | {"params": params}, crops, train=True, mutable="batch_stats"
        )
        error = jax.vmap(dissimilarity_map) if loss == "ssim" else optax.squared_error
        reconstruction = error(reconstructions, crops).mean()
        vectors = latents.reshape(-1, latents.shape[-1])
        clustering = dec.clustering_loss(vectors, centres, alpha=schedule.alpha).mean()
        total = reconstruction + schedule.clustering_weight * clustering
        return total, (statistics, {"loss": total, loss: reconstruction})

    trained = (state.variables["params"], state.centres)
    gradients, (statistics, losses) = jax.grad(objective, has_aux=True)(trained)
    updates, optimiser = _ADAM.update(gradients, state.optimiser)
    rate = schedule.learning_rate * _ONE_CYCLE(100 * step / schedule.steps)
    params, centres = optax.tree.add_scale(trained, -rate, updates)
    return TrainState({"params": params, **statistics}, centres, optimiser), losses


@jax.jit
def train_state(variables: Variables, centres: jax.Array) -> TrainState:
    """A state with a fresh optimiser."""
    return TrainState(variables, centres, _ADAM.init((variables["params"], centres)))


@functools.partial(jax.jit, static_argnames=("count", "size"))
def _batch(key: jax.Array, step: int, pool: ImagePool, *, count: int, size: int) -> jax.Array:
    return random_crops(jax.random.fold_in(key, step), pool, count=count, size=size)


@functools.partial(jax.jit, static_argnames="network")
def _latent_vectors(variables: Variables, crops: jax.Array, network: Autoencoder) -> jax.Array:
    _, latents = network.bind(variables)(crops, train=False)
    return latents.reshape(-1, network.latent_channels)


def fit(
    config: AutoencoderConfig, images: Sequence[np.ndarray], key: jax.Array, loop: Loop
) -> Variables:
    """Trains on good images, and returns the network's variables."""
    pool_key, init_key, first_key, sample_key, kmeans_key, second_key = jax.random.split(key, 6)
    pool = fill_pool(pool_key, images)
    network = config.network(channels=pool.pixels.shape[-1])
    batch = functools.partial(_batch, pool=pool, count=config.batch_size, size=config.crop_size)

    def stage(
        name: str,
        settings: tuple[object, ...],
        schedule: Schedule,
        key: jax.Array,
        start: Callable[[], TrainState],
    ) -> Stage[TrainState]:
        def step(state: TrainState, step: int) -> tuple[TrainState, Losses]:
            crops = batch(key, step)
            return train_step(state, crops, step, schedule, network=network, loss=config.loss)

        return Stage(name, (*settings, schedule), schedule.steps, start, step)

    def start_untrained() -> TrainState:
        unused_centres = jnp.zeros((PAPER_CLUSTERS, config.latent_channels))
        shape = (1, REDUCTION, REDUCTION, network.channels)
        return train_state(initial_variables(init_key, network, shape), unused_centres)

    settings: tuple[object, ...] = (config.architecture, config.latent_channels, config.loss)
    settings += (config.crop_size, config.batch_size)
    schedule = Schedule(config.steps, config.learning_rate)
    variables = loop(stage("reconstruction", settings, schedule, first_key, start_untrained))[0]
    if not isinstance(config, ClusteredConfig):
        return variables

    def start_from_kmeans() -> TrainState:
        per_batch = config.batch_size * (config.crop_size // REDUCTION) ** 2
        vectors = [
            np.asarray(_latent_vectors(variables, batch(sample_key, index), network))
            for index in range(math.ceil(config.kmeans_vectors / per_batch))
        ]
        sample = np.concatenate(vectors)[: config.kmeans_vectors]
        centres = dec.initial_centres(kmeans_key, sample, clusters=config.clusters)
        return train_state(variables, centres)

    settings = (config.clusters, config.kmeans_vectors)
    weight = config.dec_scale / config.ssim_weight
    schedule = Schedule(config.dec_steps, config.dec_learning_rate, weight, config.alpha)
    return loop(stage("clustering", settings, schedule, second_key, start_from_kmeans)).variables
