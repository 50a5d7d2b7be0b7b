"""The CNN feature dictionary (Napoletano et al. 2018): k-means on a ResNet-18's patch features."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import threadpoolctl
from sklearn.decomposition import PCA

from anomaly.backbones import resnet
from anomaly.backbones.imagenet import standardise
from anomaly.baselines.config import BaselineConfig
from anomaly.baselines.training_patches import batches
from anomaly.dec import initial_centres
from data_pipelines.transforms.patches import PatchOutputs, inspect_in_patches
from flawbench_core.config import require_at_most
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import Loop, Losses, Scores, Stage, TrainingImages
from flawbench_core.nn.compiling import network_jit

_STAGES, _CHUNK_SIZE = 4, 250


@dataclasses.dataclass(frozen=True, kw_only=True)
class DictionaryConfig(BaselineConfig):
    """The defaults are the published settings.

    Attributes:
        variance: The fraction of the features' variance that PCA keeps.
        words: How many centres k-means finds.
    """

    working_size: int = 512
    patch_size: int = 16
    stride: int = 4
    variance: float = 0.95
    words: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_most(self, "words", "patches")
        if self.variance >= 1:
            raise FlawbenchError(f"variance is a share below 1, not {self.variance}")


class Dictionary(NamedTuple):
    """Components that PCA drops are zeros, so that the shapes are known before fitting."""

    mean: jax.Array
    components: jax.Array
    """(features, features)"""
    words: jax.Array
    """(words, features)"""


@network_jit()
def features(backbone: Any, patches: jax.Array) -> jax.Array:
    """(n, features): the mean of the last stage's output, for NHWC patches at their own size."""

    def of_one(patch: jax.Array) -> jax.Array:
        return resnet.stages_of(backbone, standardise(patch))[-1].mean(axis=(0, 1))

    with jax.default_matmul_precision("highest"):
        return jax.vmap(of_one)(patches)


@jax.jit
def distances(dictionary: Dictionary, vectors: jax.Array) -> jax.Array:
    """(n,): from each of the (n, features) vectors to its nearest word."""
    reduced = jnp.matmul(
        vectors - dictionary.mean[None], dictionary.components, precision="highest"
    )
    return jnp.linalg.norm(reduced[:, None] - dictionary.words[None], axis=-1).min(axis=1)


def learn(key: jax.Array, vectors: np.ndarray, config: DictionaryConfig) -> Dictionary:
    """PCA and then k-means, on (n, features) vectors."""
    # Threads add up their partial sums in any order, which would make a seed unrepeatable.
    with threadpoolctl.threadpool_limits(1):
        pca = PCA(config.variance, svd_solver="covariance_eigh").fit(vectors.astype(float))
        words = initial_centres(key, pca.transform(vectors), clusters=config.words)
    dropped = ((0, 0), (0, vectors.shape[1] - pca.n_components_))
    return Dictionary(
        jnp.asarray(pca.mean_), jnp.pad(pca.components_.T, dropped), jnp.pad(words, dropped)
    )


def fit(config: DictionaryConfig, images: TrainingImages, key: jax.Array, loop: Loop) -> Any:
    """Learns a dictionary from the features of the good images' patches."""
    batch_key, words_key = jax.random.split(key)
    backbone = jax.device_put(resnet.from_published(images.weights, stages=_STAGES))
    batch = batches(batch_key, images.good, config, count=_CHUNK_SIZE)
    patches = jax.ShapeDtypeStruct((1, config.patch_size, config.patch_size, 3), jnp.float32)
    width = jax.eval_shape(features, backbone, patches).shape[-1]

    def start() -> Dictionary:
        steps = range(math.ceil(config.patches / _CHUNK_SIZE))
        vectors = np.concatenate([features(backbone, batch(None, step)) for step in steps])
        return learn(words_key, vectors[: config.patches], config)

    def blank() -> Dictionary:
        return Dictionary(*map(jnp.zeros, [(width,), (width, width), (config.words, width)]))

    def measure(dictionary: Dictionary, step: int) -> tuple[Dictionary, Losses]:
        return dictionary, {
            "loss": distances(dictionary, features(backbone, batch(None, step))).mean()
        }

    # PCA and k-means run to their end at the start. The one step reports how well they fit.
    settings = (config.patch_size, config.patches, config.rotation, config.variance, config.words)
    stage = Stage("dictionary", settings, 1, start, measure, ("cnn_dict",), blank)
    return {"backbone": backbone, "dictionary": loop(stage)._asdict()}


@network_jit()
def _inspect(state: Any, patches: jax.Array) -> PatchOutputs:
    values = distances(Dictionary(**state["dictionary"]), features(state["backbone"], patches))
    planes = jnp.broadcast_to(values[:, None, None, None], (len(values), 1, *patches.shape[1:3]))
    return PatchOutputs(values, planes, planes[:, :0])


def score(config: DictionaryConfig, state: Any, image: jax.Array) -> Scores:
    """A pixel has the mean distance of the patches that hold it."""
    inspect = functools.partial(_inspect, state)
    outputs = inspect_in_patches(
        inspect, image, size=config.patch_size, stride=config.stride, rim=0, chunk_size=_CHUNK_SIZE
    )
    scores: Scores = Scores.of_patches(outputs.values, outputs.averaged[0])
    return scores
