"""Deep embedded clustering: equations 4 to 6 of the autoencoder paper.

Latent vectors are (n, channels) and centres are (clusters, channels).
"""

import jax
import jax.numpy as jnp
import numpy as np
import threadpoolctl
from sklearn.cluster import KMeans


def initial_centres(key: jax.Array, vectors: np.ndarray, *, clusters: int) -> jax.Array:
    """The centres that k-means finds."""
    seed = int(jax.random.bits(key))
    # Threads add up their partial sums in any order, which would make a seed unrepeatable.
    with threadpoolctl.threadpool_limits(1):
        return jnp.asarray(KMeans(clusters, random_state=seed).fit(vectors).cluster_centers_)


def log_assignments(vectors: jax.Array, centres: jax.Array, *, alpha: float) -> jax.Array:
    """The log of each vector's Student-t share in each cluster: (n, clusters)."""
    squared_distances = jnp.sum((vectors[:, None] - centres[None]) ** 2, axis=-1)
    return jax.nn.log_softmax(-(alpha + 1) / 2 * jnp.log1p(squared_distances / alpha))


def log_targets(log_soft_assignments: jax.Array) -> jax.Array:
    """Sharpens assignments: squared, divided by their cluster's total, and normalised."""
    return jax.nn.log_softmax(
        2 * log_soft_assignments - jax.nn.logsumexp(log_soft_assignments, axis=0, keepdims=True)
    )


def clustering_loss(log_soft_assignments: jax.Array, *, target_source: jax.Array) -> jax.Array:
    """KL(target || assignment) for each vector: (n,).

    The target is the sharpened `target_source`, held constant: the same assignments, or those
    that an earlier model gives.
    """
    targets = jax.lax.stop_gradient(log_targets(target_source))
    return jnp.sum(jnp.exp(targets) * (targets - log_soft_assignments), axis=-1)
