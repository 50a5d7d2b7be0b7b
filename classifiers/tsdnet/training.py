"""Training the patch CNN on a fixed pool of windows, to which mining may add hard good ones."""

import dataclasses
import functools
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from classifiers.random_windows import cut_windows, defective_windows, good_windows, hardest_windows
from classifiers.tsdnet.config import TsdnetConfig
from classifiers.tsdnet.network import PatchCnn, log_odds
from data_pipelines.transforms.crops import POOL_LIMIT_VALUES, ImagePool, pack_pool, take_within
from data_pipelines.transforms.wavelets import BANDS
from flawbench_core.method import Loop, Losses, Stage, TrainingImages, Usage
from flawbench_core.nn.compiling import network_jit
from flawbench_core.optimiser import TrainState, Variables, one_cycle

_MINED_PER_ROUND = 256
# This many good windows set the mean and deviation of the network's input.
_STANDARDISING_WINDOWS = 256


class WindowPool(NamedTuple):
    """The images that a model trains on, and the fixed windows that were drawn in them."""

    images: ImagePool
    defective: jax.Array
    """(n, 4) windows."""
    good: jax.Array


def draw_pool(
    config: TsdnetConfig, images: TrainingImages, generator: np.random.Generator
) -> tuple[WindowPool, list[np.ndarray]]:
    """The pool, and a mask for each of its images. Defective images may fill half of the limit."""
    order = generator.permutation(len(images.defective))[: config.defective_images or None]
    defective = take_within((images.defective[index] for index in order), POOL_LIMIT_VALUES // 2)
    good = take_within(
        (images.good[index] for index in generator.permutation(len(images.good))),
        POOL_LIMIT_VALUES - sum(image.size for image in defective),
    )
    masks = [images.masks[index] for index in order[: len(defective)]]
    orientations = min(config.orientations, config.symmetries)
    form = {
        "size": config.patch_size,
        "orientations": orientations,
        "symmetries": config.symmetries,
    }
    defects = defective_windows(generator, masks, per_image=config.defect_windows, **form)
    masks += [np.broadcast_to(False, image.shape[:2]) for image in good]
    # Counted from all the defective images, so that taking fewer of them leaves the good ones.
    usual = len(images.defective) * config.defect_windows * orientations
    count = max(1, round(config.good_ratio * usual))
    background = good_windows(generator, masks, count=count, **form)
    return WindowPool(pack_pool(defective + good), *jax.device_put((defects, background))), masks


class _Sampling(NamedTuple):
    """What a checkpoint holds beside the network, as `TrainState.extra`."""

    mined: jax.Array
    """(n, 4): the hard good windows so far. Before any mining, one row that is not used."""
    counts: jax.Array
    """The pool's defective windows, its good windows and its images' pixels."""


class TsdnetState(NamedTuple):
    """A trained patch CNN, and how much data it has seen."""

    variables: Variables
    usage: Usage


@network_jit(static_argnames="network", donate_argnames="state")
def train_step(
    state: TrainState, patches: jax.Array, progress: float, peak_rate: float, *, network: PatchCnn
) -> tuple[TrainState, Losses]:
    """One Adam step. The first half of the patches are good, and the second defective."""
    labels = 2 * jnp.arange(len(patches)) // len(patches)

    def objective(params: Any) -> tuple[jax.Array, jax.Array]:
        logits = network.bind(state.variables | {"params": params})(patches)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), logits

    (loss, logits), grads = jax.value_and_grad(objective, has_aux=True)(state.params)
    losses = {"loss": loss, "accuracy": (logits.argmax(axis=-1) == labels).mean()}
    return state.apply_gradients(grads, learning_rate=one_cycle(progress, peak_rate)), losses


@functools.partial(jax.jit, static_argnames=("count", "size"))
def _batch(
    key: jax.Array, step: int, pool: WindowPool, mined: jax.Array, *, count: int, size: int
) -> jax.Array:
    """A quarter of random good windows, a quarter of hard ones, and half defective."""
    sources = (pool.good, mined, pool.defective, pool.defective)
    keys = jax.random.split(jax.random.fold_in(key, step), len(sources))
    windows = [
        source[jax.random.randint(key, (count // len(sources),), 0, len(source))]
        for key, source in zip(keys, sources, strict=True)
    ]
    return cut_windows(pool.images, jnp.concatenate(windows), size=size)


_cut = jax.jit(cut_windows, static_argnames="size")


@functools.partial(jax.jit, static_argnames="network")
def _initialise(key: jax.Array, patches: jax.Array, network: PatchCnn) -> TrainState:
    return TrainState.create(dict(network.init(key, patches)))


def _generator(key: jax.Array) -> np.random.Generator:
    return np.random.default_rng(int(jax.random.bits(key)))


def fit(config: TsdnetConfig, images: TrainingImages, key: jax.Array, loop: Loop) -> TsdnetState:
    """Each round of mining starts a stage. The stages share one schedule of `config.steps`."""
    pool_key, init_key, batch_key, mining_key = jax.random.split(key, 4)
    network, size, channels = config.network, config.patch_size, images.defective[0].shape[-1]
    # Stages that are already trained need no images.
    drawn = functools.cache(lambda: draw_pool(config, images, _generator(pool_key)))

    def blank(rounds: int) -> TrainState:
        patches = jnp.zeros((_STANDARDISING_WINDOWS, size, size, channels))
        # A checkpoint can't hold an empty array.
        mined = jnp.zeros((max(1, rounds * _MINED_PER_ROUND), 4), jnp.int32)
        sampling = _Sampling(mined, jnp.zeros(3, jnp.int32))
        return _initialise(init_key, patches, network).replace(extra=sampling)

    def start() -> TrainState:
        pool, masks = drawn()
        patches = _cut(pool.images, np.resize(pool.good, (_STANDARDISING_WINDOWS, 4)), size=size)
        counts = jnp.array([len(pool.defective), len(pool.good), sum(mask.size for mask in masks)])
        sampling = _Sampling(pool.good[:1], counts)
        return _initialise(init_key, patches, network).replace(extra=sampling)

    def mine(state: TrainState, number: int) -> TrainState:
        pool, masks = drawn()
        hardest = hardest_windows(
            _generator(jax.random.fold_in(mining_key, number)),
            masks,
            lambda at: log_odds(network, state.variables, _cut(pool.images, at, size=size)),
            size=size,
            symmetries=config.symmetries,
        )
        # Where a sweep finds too few good windows, the pool's make up the number.
        found = np.resize(np.concatenate([hardest, pool.good]), (_MINED_PER_ROUND, 4))
        earlier = state.extra.mined[: (number - 1) * _MINED_PER_ROUND]
        return state.replace(extra=state.extra._replace(mined=jnp.concatenate([earlier, found])))

    def batch(first: int, state: TrainState, step: int) -> jax.Array:
        pool = drawn()[0]
        hard = state.extra.mined if first else pool.good
        return _batch(batch_key, first + step, pool, hard, count=config.batch_size, size=size)

    def step(
        first: int, state: TrainState, step: int, patches: jax.Array
    ) -> tuple[TrainState, Losses]:
        progress, rate = (first + step) / config.steps, config.learning_rate
        # The mined windows grow at each stage, which would compile the step again.
        trained, losses = train_step(
            state.replace(extra=None), patches, progress, rate, network=network
        )
        return trained.replace(extra=state.extra), losses

    # How windows slide and are judged does not bear on training.
    settings = (dataclasses.replace(config, rule="count", window_stride=1),)
    workload = ("tsdnet", network, size, config.batch_size)
    bounds = np.linspace(0, config.steps, config.mining_rounds + 2).astype(int).tolist()
    name, begin = "windows", start
    for number, (first, end) in enumerate(itertools.pairwise(bounds)):
        stepper, batches = functools.partial(step, first), functools.partial(batch, first)
        stand_in = functools.partial(blank, number)
        state = loop(
            Stage(name, settings, end - first, begin, stepper, workload, stand_in, batches)
        )
        name, begin = f"mining {number + 1}", functools.partial(mine, state, number + 1)
    defective, good, source_pixels = state.extra.counts.tolist()
    good += config.mining_rounds * _MINED_PER_ROUND
    pixels = config.window**2 * (len(BANDS) if config.bands == "all" else 1)
    usage = Usage(defective, good, (defective + good) * pixels, source_pixels)
    return TsdnetState(state.variables, usage)
