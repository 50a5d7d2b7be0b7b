"""The paper's two training stages: reconstruction, then reconstruction with clustered latents."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from anomaly import dec
from anomaly.autoencoder.config import PAPER_CLUSTERS, AutoencoderConfig, ClusteredConfig, Loss
from anomaly.autoencoder.networks import REDUCTION, Autoencoder
from anomaly.layers import initial_variables
from anomaly.ssim import dissimilarity_map
from data_pipelines.transforms.crops import ImagePool, fill_pool, random_crops, random_flips
from flawbench_core.method import Loop, Losses, Stage, TrainingImages
from flawbench_core.nn.compiling import network_jit
from flawbench_core.optimiser import TrainState, Variables, one_cycle


class AutoencoderState(NamedTuple):
    """A trained autoencoder, and DEC's (clusters, latent channels) centres."""

    variables: Variables
    centres: jax.Array


@jax.jit
def train_state(model: AutoencoderState) -> TrainState:
    """A state with a fresh optimiser. The centres are trained as one more of the parameters."""
    params = model.variables["params"] | {"centres": model.centres}
    return TrainState.create(model.variables | {"params": params})


def model_of(state: TrainState) -> AutoencoderState:
    """The inverse of `train_state`."""
    params = dict(state.params)
    centres = params.pop("centres")
    return AutoencoderState(state.variables | {"params": params}, centres)


class StepSettings(NamedTuple):
    """What differs between the stages. It is traced, so both share one compiled step."""

    steps: int
    learning_rate: float
    clustering_weight: float = 0.0
    alpha: float = 1.0


@network_jit(static_argnames=("network", "loss"), donate_argnames="state")
def train_step(
    state: TrainState,
    crops: jax.Array,
    step: int,
    schedule: StepSettings,
    *,
    network: Autoencoder,
    loss: Loss,
) -> tuple[TrainState, Losses]:
    """One Adam step on reconstruction loss + weight x clustering loss.

    The paper gives the encoder both losses, the decoder the first and the centres the second.
    One sum does that, up to a constant factor for each of them, which Adam cancels.

    If `state.extra` holds an earlier model's variables, that model gives the clustering target.
    """

    def forward(variables: Variables) -> tuple[jax.Array, jax.Array, Any]:
        (reconstructions, latents), mutated = network.apply(
            variables, crops, train=True, mutable="batch_stats"
        )
        vectors, centres = latents.reshape(-1, latents.shape[-1]), variables["params"]["centres"]
        return reconstructions, dec.log_assignments(vectors, centres, alpha=schedule.alpha), mutated

    def objective(params: Any) -> tuple[jax.Array, tuple[Any, Losses]]:
        reconstructions, log_assignments, mutated = forward(state.variables | {"params": params})
        error = jax.vmap(dissimilarity_map) if loss == "ssim" else optax.squared_error
        reconstruction = error(reconstructions, crops).mean()
        source = log_assignments if state.extra is None else forward(state.extra)[1]
        clustering = dec.clustering_loss(log_assignments, target_source=source).mean()
        total = reconstruction + schedule.clustering_weight * clustering
        return total, (mutated, {"loss": total, loss: reconstruction, "kl": clustering})

    grads, (mutated, losses) = jax.grad(objective, has_aux=True)(state.params)
    rate = one_cycle(step / schedule.steps, schedule.learning_rate)
    return state.apply_gradients(grads, learning_rate=rate, mutated=mutated), losses


def _with_new_target(state: TrainState) -> TrainState:
    # A copy, because the step donates its state's buffers.
    return state.replace(extra=jax.tree.map(jnp.copy, state.variables))


@functools.partial(jax.jit, static_argnames=("count", "size", "flip"))
def _batch(
    key: jax.Array, step: int, pool: ImagePool, *, count: int, size: int, flip: bool
) -> jax.Array:
    crop_key, flip_key = jax.random.split(jax.random.fold_in(key, step))
    crops = random_crops(crop_key, pool, count=count, size=size)
    return random_flips(flip_key, crops) if flip else crops


@network_jit(static_argnames="network")
def latent_vectors(variables: Variables, crops: jax.Array, network: Autoencoder) -> jax.Array:
    """(n, latent channels): the vectors at every position of every crop's latent map."""
    _, latents = network.bind(variables)(crops, train=False)
    return latents.reshape(-1, network.latent_channels)


def fit(
    config: AutoencoderConfig, images: TrainingImages, key: jax.Array, loop: Loop
) -> AutoencoderState:
    """Trains on good images. Without a clustering stage, the model's centres are all zero."""
    pool_key, init_key, first_key, sample_key, kmeans_key, second_key = jax.random.split(key, 6)
    network = config.network(channels=images.good[0].shape[-1])
    # Stages that are already trained need no images.
    pool = functools.cache(lambda: fill_pool(pool_key, images.good))
    workload = (config.architecture, config.crop_size, config.batch_size)

    def batch(key: jax.Array, _: object, step: int) -> jax.Array:
        flip = config.augmentation == "flips"
        return _batch(key, step, pool(), count=config.batch_size, size=config.crop_size, flip=flip)

    def stepper(
        schedule: StepSettings, target_interval: int = 1
    ) -> Callable[[TrainState, int, jax.Array], tuple[TrainState, Losses]]:
        def step(state: TrainState, step: int, crops: jax.Array) -> tuple[TrainState, Losses]:
            if target_interval > 1 and step % target_interval == 0:
                state = _with_new_target(state)
            return train_step(state, crops, step, schedule, network=network, loss=config.loss)

        return step

    def start_untrained() -> TrainState:
        unused_centres = jnp.zeros((PAPER_CLUSTERS, config.latent_channels))
        shape = (1, REDUCTION, REDUCTION, network.channels)
        return train_state(
            AutoencoderState(initial_variables(init_key, network, shape), unused_centres)
        )

    schedule = StepSettings(config.steps, config.learning_rate)
    settings: tuple[object, ...]
    settings = (*workload, config.latent_channels, config.loss, config.augmentation, schedule)
    reconstruction = Stage(
        "reconstruction",
        settings,
        config.steps,
        start_untrained,
        stepper(schedule),
        workload,
        batch=functools.partial(batch, first_key),
    )
    model = model_of(loop(reconstruction))
    if not isinstance(config, ClusteredConfig):
        return model

    def start_from(centres: jax.Array) -> TrainState:
        state = train_state(AutoencoderState(model.variables, centres))
        return _with_new_target(state) if config.target_interval > 1 else state

    def start_from_kmeans() -> TrainState:
        per_batch = config.batch_size * (config.crop_size // REDUCTION) ** 2
        vectors = [
            np.asarray(latent_vectors(model.variables, batch(sample_key, None, index), network))
            for index in range(math.ceil(config.kmeans_vectors / per_batch))
        ]
        sample = np.concatenate(vectors)[: config.kmeans_vectors]
        return start_from(dec.initial_centres(kmeans_key, sample, clusters=config.clusters))

    weight = config.dec_scale / config.ssim_weight
    schedule = StepSettings(config.dec_steps, config.dec_learning_rate, weight, config.alpha)
    clustering = Stage(
        "clustering",
        (config.clusters, config.kmeans_vectors, config.target_interval, schedule),
        config.dec_steps,
        start_from_kmeans,
        stepper(schedule, config.target_interval),
        workload,
        blank=lambda: start_from(jnp.zeros((config.clusters, config.latent_channels))),
        batch=functools.partial(batch, second_key),
    )
    return model_of(loop(clustering))
