"""Training a bottleneck autoencoder to reconstruct rotated patches of good images."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from anomaly.baselines.bottleneck.model import BottleneckConfig, as_seen, errors
from anomaly.baselines.training_patches import batches
from anomaly.layers import initial_variables
from flawbench_core.method import Loop, Losses, Stage, TrainingImages
from flawbench_core.nn.compiling import network_jit
from flawbench_core.optimiser import TrainState, Variables, one_cycle

# Where the one-cycle schedule is at its peak.
_PEAK_PROGRESS = 0.1
_LEAST_DEVIATION = 1 / 255


@network_jit(static_argnames="config", donate_argnames="state")
def train_step(
    state: TrainState, patches: jax.Array, step: int, *, config: BottleneckConfig
) -> tuple[TrainState, Losses]:
    """One Adam step on the mean reconstruction error."""
    patches = as_seen(patches, config.distance)

    def objective(params: Any) -> jax.Array:
        reconstructions = config.network.bind(state.variables | {"params": params})(patches)
        return errors(patches, reconstructions, config.distance).mean()

    loss, grads = jax.value_and_grad(objective)(state.params)
    progress = step / config.steps if config.schedule == "one_cycle" else _PEAK_PROGRESS
    rate = one_cycle(progress, config.learning_rate)
    return state.apply_gradients(grads, learning_rate=rate), {"loss": loss}


@jax.jit
def _first_state(variables: Variables, patches: jax.Array) -> TrainState:
    """He's scale, and standardised inputs. Without them, L2 stalls at a flat reconstruction."""
    params = optax.tree.scale(2**0.5, variables["params"])
    exposure = {"mean": patches.mean(), "scale": jnp.maximum(patches.std(), _LEAST_DEVIATION)}
    return TrainState.create({"params": params, "exposure": exposure})


def fit(config: BottleneckConfig, images: TrainingImages, key: jax.Array, loop: Loop) -> Variables:
    """Trains on good images, and returns the network's variables."""
    batch_key, init_key = jax.random.split(key)
    batch = batches(batch_key, images.good, config, count=config.batch_size)

    def start() -> TrainState:
        patches = as_seen(batch(None, 0), config.distance)
        return _first_state(initial_variables(init_key, config.network, patches.shape), patches)

    def step(state: TrainState, step: int, patches: jax.Array) -> tuple[TrainState, Losses]:
        return train_step(state, patches, step, config=config)

    workload = ("bottleneck", config.distance, config.patch_size, config.batch_size)
    learning = (config.learning_rate, config.schedule, config.patches, config.rotation)
    settings = (*workload, config.latent_size, *learning)
    stage = Stage("reconstruction", settings, config.steps, start, step, workload, batch=batch)
    return loop(stage).variables
