"""PatchCore (Roth et al. 2022): nearest neighbours among a WideResNet-50's features."""

import dataclasses
import functools
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from anomaly import bank as banks
from anomaly.backbones import resnet
from anomaly.backbones.imagenet import standardise
from anomaly.bank import NO_GROUP, Bank
from anomaly.blur import gaussian_blur
from data_pipelines.transforms.patches import patch_peaks
from data_pipelines.transforms.resampling import area_taps, linear_taps, resample
from flawbench_core.config import require_at_most, require_positive
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import (
    Loop,
    Losses,
    MemoryBank,
    Method,
    PublishedWeights,
    Scores,
    Stage,
    TrainingImages,
)
from flawbench_core.nn.compiling import network_jit

_STAGES, _PITCH = 3, 8
_CORESET_FRACTION, _SMOOTHING = 0.1, 4.0
_LARGEST_SIZE, _LARGEST_BANK = 1024, 2**18


@dataclasses.dataclass(frozen=True)
class PatchCoreConfig:
    """As is usual for this method, every image is stretched to a square of `working_size`.

    Attributes:
        bank_size: A tenth of the features is stored, but no more than this many.
        images: The most good images that they are taken from.
    """

    working_size: int = 256
    bank_size: int = 8192
    images: int = 256

    patch_size: ClassVar[int] = 32
    stride: ClassVar[int] = 32

    def __post_init__(self) -> None:
        require_positive(self)
        require_at_most(self, "images", "bank_size")
        if self.working_size % self.patch_size or self.working_size > _LARGEST_SIZE:
            raise FlawbenchError(f"working_size must be a multiple of 32, up to {_LARGEST_SIZE}")
        if self.bank_size > _LARGEST_BANK:
            raise FlawbenchError(f"bank_size must not exceed {_LARGEST_BANK}")


def _resize(planes: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    down, across = (
        area_taps(old, new) if new < old else linear_taps(old, new)
        for old, new in zip(planes.shape[:2], shape, strict=True)
    )
    return resample(planes, down, across)


@functools.partial(jax.jit, static_argnames="side")
def _square(image: jax.Array, side: int) -> jax.Array:
    return standardise(_resize(image, (side, side)))


@network_jit()
def features(backbone: Any, square: jax.Array) -> jax.Array:
    """(positions, width): the second and third stages, each averaged over 3x3 positions."""
    with jax.default_matmul_precision("highest"):
        stages = resnet.stages_of(backbone, square)[1:]
    fine, coarse = (nn.avg_pool(planes, (3, 3), padding="SAME") for planes in stages)
    joined = jnp.concatenate([fine, _resize(coarse, fine.shape[:2])], axis=-1)
    return joined.reshape(-1, joined.shape[-1])


def fit(config: PatchCoreConfig, images: TrainingImages, key: jax.Array, loop: Loop) -> Any:
    """Stores a coreset of each good image's features."""
    del key
    backbone = jax.device_put(resnet.from_published(images.weights, stages=_STAGES))
    side, count = config.working_size, len(images.good)
    square = jax.ShapeDtypeStruct((side, side, 3), jnp.float32)
    positions, width = jax.eval_shape(features, backbone, square).shape
    quota = min(round(_CORESET_FRACTION * positions), config.bank_size // count)

    def step(bank: Bank, index: int) -> tuple[Bank, Losses]:
        vectors = features(backbone, _square(images.good[index], side))
        usable = np.ones(positions, bool)
        return banks.add(bank, vectors, usable, images.groups[index], count=quota), {}

    def start() -> Bank:
        return banks.empty(quota * count, width)

    bank = loop(Stage("storing", (side, quota, count), count, start, step, ("patchcore", side)))
    return {"backbone": backbone, "bank": bank._asdict()}


@functools.partial(jax.jit, static_argnames=("config", "shape"))
def _scores(squares: jax.Array, config: PatchCoreConfig, shape: tuple[int, int]) -> Scores:
    side = config.working_size
    distances = jnp.sqrt(squares).reshape(side // _PITCH, -1)
    anomaly_map = _resize(gaussian_blur(_resize(distances, (side, side)), _SMOOTHING), shape)
    patches = patch_peaks(anomaly_map, size=config.patch_size, stride=config.stride)
    return Scores.of_patches(distances, anomaly_map)._replace(patches=patches)


def score(
    config: PatchCoreConfig, state: Any, image: jax.Array, exclude_group: int = NO_GROUP
) -> Scores:
    """An image scores its furthest feature's distance."""
    vectors = features(state["backbone"], _square(image, config.working_size))
    return _scores(
        banks.nearest(Bank(**state["bank"]), vectors, exclude_group), config, image.shape[:2]
    )


PATCHCORE = Method(
    "PatchCore",
    {
        "quick": PatchCoreConfig(bank_size=2048, images=32),
        "standard": PatchCoreConfig(),
        "full": PatchCoreConfig(bank_size=65_536, images=640),
    },
    fit,
    score,
    weights=PublishedWeights(
        "timm/wide_resnet50_2.racm_in1k",
        "03b71d65fb2c73bb0de079a1781009f27a782ec481d2f64ab3bde9b1cdec3000",
        revision="30f73aceaaa1911830a9795b83ab1908dba18719",
    ),
    memory_bank=MemoryBank(lambda config, shape: config.images, score, banks.forget),
    stretches=True,
)
