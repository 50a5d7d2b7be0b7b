"""The first paper's inspection, from flawbench's exports, Flax and Optax alone.

    python building_blocks.py [IMAGE [GOOD_IMAGE ...]]

An autoencoder trains for a few seconds on crops of the good images, and what it then fails to
reconstruct in IMAGE is the defect. Without good images it trains on IMAGE, most of which is good.
Without IMAGE, the script makes a striped surface with a stain on it.
"""

import functools
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training import train_state

import anomaly
import data_pipelines

PATCH, STRIDE, RIM = 32, 16, 3
BATCH, STEPS, CLUSTERS, DEC_WEIGHT = 8, 50, 8, 0.05


class TrainState(train_state.TrainState):
    batch_stats: Any

    def reconstruct(self, patches: jax.Array) -> tuple[jax.Array, jax.Array]:
        variables = {"params": self.params["network"], "batch_stats": self.batch_stats}
        return self.apply_fn(variables, patches, train=False)


@jax.jit
def train_step(state: TrainState, crops: jax.Array, dec_weight: float) -> TrainState:
    def loss(params: Any) -> tuple[jax.Array, Any]:
        variables = {"params": params["network"], "batch_stats": state.batch_stats}
        (reconstructions, latents), mutated = state.apply_fn(
            variables, crops, train=True, mutable="batch_stats"
        )
        ssim = jax.vmap(anomaly.dissimilarity_map)(reconstructions, crops).mean()
        vectors = latents.reshape(-1, latents.shape[-1])
        dec = anomaly.clustering_loss(anomaly.log_assignments(vectors, params["centres"])).mean()
        return ssim + dec_weight * dec, mutated

    grads, mutated = jax.grad(loss, has_aux=True)(state.params)
    return state.apply_gradients(grads=grads, **mutated)


def train(good: list[np.ndarray]) -> TrainState:
    """The paper's two stages: SSIM alone, and then with DEC from the centres of k-means."""
    init_key, sample_key, kmeans_key, *keys = jax.random.split(jax.random.key(0), 3 + 2 * STEPS)
    pool = data_pipelines.make_pool(good)
    draw = jax.jit(lambda key: data_pipelines.random_crops(key, pool, count=BATCH, size=PATCH))
    network, sample = anomaly.Autoencoder("simple", channels=good[0].shape[-1]), draw(sample_key)
    variables = anomaly.initial_variables(init_key, network, sample.shape)
    centres = jnp.zeros((CLUSTERS, network.latent_channels))
    state = TrainState.create(
        apply_fn=network.apply,
        params={"network": variables["params"], "centres": centres},
        tx=optax.adam(3e-3),
        batch_stats=variables["batch_stats"],
    )
    for key in keys[:STEPS]:
        state = train_step(state, draw(key), 0.0)

    _, latents = jax.jit(TrainState.reconstruct)(state, sample)
    vectors = latents.reshape(-1, network.latent_channels)
    centres = anomaly.initial_centres(kmeans_key, vectors, clusters=CLUSTERS)
    state = state.replace(params={**state.params, "centres": centres})
    for key in keys[STEPS:]:
        state = train_step(state, draw(key), DEC_WEIGHT)
    return state


@jax.jit
def inspect(state: TrainState, image: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each patch's score, which is its highest Otsu threshold, and the image's anomaly map."""
    height, width, _ = image.shape
    origins = data_pipelines.patch_origins(height, width, size=PATCH, stride=STRIDE).reshape(-1, 2)
    patches = data_pipelines.extract_patches(image, origins, size=PATCH)
    reconstructions, _ = state.reconstruct(patches)
    maps = jax.vmap(anomaly.dissimilarity_map)(patches, reconstructions).clip(0, 1)
    otsu = functools.partial(anomaly.otsu_thresholds, count=4)
    scores = jax.vmap(otsu)(maps[:, RIM:-RIM, RIM:-RIM])[:, -1]
    return scores, data_pipelines.stitch_patches(maps, origins, shape=(height, width), rim=RIM)


def stripes(*, stained: bool) -> np.ndarray:
    rows, columns = np.indices((96, 136))
    image = 0.5 + 0.3 * np.sin(0.6 * columns + 0.2 * rows)
    if stained:
        image[40:52, 100:116] = 0.2
    return image[..., None].astype(np.float32)


def main() -> None:
    images = [data_pipelines.read_image(path) for path in sys.argv[1:]]
    image, *good = images or [stripes(stained=True), stripes(stained=False)]
    scores, anomaly_map = jax.device_get(inspect(train(good or [image]), image))
    # A real system compares the worst score with those of good images that were held out.
    print(f"The worst patch scores {scores.max():.2f}, and the median {np.median(scores):.2f}.")
    rows, columns = np.nonzero(anomaly_map >= min(scores.max(), anomaly_map.max()))
    print(f"Defect: rows {rows.min()} to {rows.max()}, columns {columns.min()} to {columns.max()}.")


if __name__ == "__main__":
    main()
