"""Training on synthetic defects: the autoencoder gives the clean crop, and the head the mask."""

import functools
from typing import Any

import jax
import optax

from anomaly.layers import initial_variables
from anomaly.repair.model import RepairConfig, Repairer
from anomaly.repair.synthetic_defects import draw_defects, vary_camera
from anomaly.ssim import dissimilarity_map
from data_pipelines.transforms.crops import ImagePool, fill_pool, random_crops, random_flips
from flawbench_core.method import Loop, Losses, Stage, TrainingImages
from flawbench_core.nn.compiling import network_jit
from flawbench_core.optimiser import TrainState, Variables, one_cycle

# Defects cover few pixels. Unweighted, copying the input would cost the autoencoder little.
_DEFECT_WEIGHT = 4


def _keys(key: jax.Array, step: int) -> jax.Array:
    """For a step's crops, flips, camera and defects."""
    return jax.random.split(jax.random.fold_in(key, step), 4)


@network_jit(static_argnames="network", donate_argnames="state")
def train_step(
    state: TrainState,
    key: jax.Array,
    crops: jax.Array,
    step: int,
    progress: float,
    peak_rate: float,
    *,
    network: Repairer,
) -> tuple[TrainState, Losses]:
    """Draws defects on the crops, and takes one Adam step on the SSIM and mask losses."""
    defective, masks = draw_defects(_keys(key, step)[-1], crops)

    def objective(params: Any) -> tuple[jax.Array, tuple[Any, Losses]]:
        repaired, mutated = network.apply(
            state.variables | {"params": params}, defective, train=True, mutable="batch_stats"
        )
        errors = jax.vmap(dissimilarity_map)(repaired.images, crops)
        ssim = (errors * (1 + _DEFECT_WEIGHT * masks)).mean()
        mask = optax.sigmoid_binary_cross_entropy(repaired.logits, masks).mean()
        return ssim + mask, (mutated, {"loss": ssim + mask, "ssim": ssim, "mask": mask})

    grads, (mutated, losses) = jax.grad(objective, has_aux=True)(state.params)
    rate = one_cycle(progress, peak_rate)
    return state.apply_gradients(grads, learning_rate=rate, mutated=mutated), losses


@functools.partial(jax.jit, static_argnames=("count", "size"))
def _batch(key: jax.Array, step: int, pool: ImagePool, *, count: int, size: int) -> jax.Array:
    crop_key, flip_key, camera_key, _ = _keys(key, step)
    crops = random_flips(flip_key, random_crops(crop_key, pool, count=count, size=size))
    return vary_camera(camera_key, crops)


def fit(config: RepairConfig, images: TrainingImages, key: jax.Array, loop: Loop) -> Variables:
    """Trains on good images, and returns the network's variables."""
    pool_key, init_key, batch_key = jax.random.split(key, 3)
    network = config.network(channels=images.good[0].shape[-1])
    # A stage that is already trained needs no images.
    pool = functools.cache(lambda: fill_pool(pool_key, images.good))

    def start() -> TrainState:
        shape = (1, config.crop_size, config.crop_size, network.channels)
        return jax.jit(TrainState.create)(initial_variables(init_key, network, shape))

    def batch(_: TrainState, step: int) -> jax.Array:
        return _batch(batch_key, step, pool(), count=config.batch_size, size=config.crop_size)

    def step(state: TrainState, step: int, crops: jax.Array) -> tuple[TrainState, Losses]:
        progress, rate = step / config.steps, config.learning_rate
        return train_step(state, batch_key, crops, step, progress, rate, network=network)

    workload = ("repair", config.crop_size, config.batch_size)
    settings = (*workload, config.latent_channels, config.learning_rate)
    stage = Stage("repair", settings, config.steps, start, step, workload, batch=batch)
    return loop(stage).variables
