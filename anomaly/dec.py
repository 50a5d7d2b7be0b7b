"""Deep embedded clustering (Xie et al. 2016): equations 4 to 6 of the autoencoder paper."""

import math

import jax
import jax.numpy as jnp
import threadpoolctl
from jax.typing import ArrayLike
from sklearn.cluster import KMeans

from data_pipelines.transforms.checks import (
    checked_array,
    concrete,
    require_range,
    require_whole,
)


def initial_centres(key: jax.Array, vectors: ArrayLike, *, clusters: int) -> jax.Array:
    """The (clusters, channels) centres that k-means finds among (n, channels) float vectors.

    This runs on the host, so it can't be traced.
    """
    points = concrete(checked_array("vectors", vectors, ("n", "channels"), "floats"))
    if points is None:
        raise ValueError("initial_centres runs k-means on the host; call it outside jit and vmap")
    require_whole("clusters", clusters, 1, len(points))
    seed = int(jax.random.bits(key))
    # Threads add up their partial sums in any order, which would make a seed unrepeatable.
    with threadpoolctl.threadpool_limits(1):
        return jnp.asarray(KMeans(clusters, random_state=seed).fit(points).cluster_centers_)


def log_assignments(vectors: ArrayLike, centres: ArrayLike, *, alpha: float = 1.0) -> jax.Array:
    """The log of each vector's soft assignment to the clusters, by Student's t kernel.

    Args:
        vectors: (n, channels) floats.
        centres: (clusters, channels) floats.
        alpha: The kernel's degrees of freedom, above 0.

    Returns:
        (n, clusters) log-probabilities.
    """
    points = checked_array("vectors", vectors, ("n", "channels"), "floats")
    means = checked_array("centres", centres, ("clusters", points.shape[1]), "floats")
    if (known := concrete(alpha)) is not None and not known > 0:
        raise ValueError(f"alpha must be above 0, not {alpha}")
    squared_distances = jnp.sum((points[:, None] - means[None]) ** 2, axis=-1)
    return jax.nn.log_softmax(-(alpha + 1) / 2 * jnp.log1p(squared_distances / alpha))


def _checked_logs(name: str, logs: ArrayLike, axes: tuple[str | int, ...] = ()) -> jax.Array:
    array = checked_array(name, logs, axes or ("n", "clusters"), "floats")
    require_range(name, array, -math.inf, 0, advice="pass the logarithms of the probabilities")
    return jnp.asarray(array)


def log_targets(log_soft_assignments: ArrayLike) -> jax.Array:
    """DEC's target distribution: assignments squared, over their cluster's total, and normalised.

    Both the argument and the result are (n, clusters) log-probabilities.
    """
    logs = _checked_logs("log_soft_assignments", log_soft_assignments)
    return jax.nn.log_softmax(2 * logs - jax.nn.logsumexp(logs, axis=0, keepdims=True))


def clustering_loss(
    log_soft_assignments: ArrayLike, *, target_source: ArrayLike | None = None
) -> jax.Array:
    """KL(target || assignment) for each vector. No gradient flows through the target.

    Args:
        log_soft_assignments: (n, clusters), from `log_assignments`.
        target_source: The assignments whose `log_targets` are the target, such as an earlier
            model's. By default they are the same ones.

    Returns:
        (n,) losses of at least 0.
    """
    logs = source = _checked_logs("log_soft_assignments", log_soft_assignments)
    if target_source is not None:
        source = _checked_logs("target_source", target_source, logs.shape)
    targets = jax.lax.stop_gradient(log_targets(source))
    return jnp.sum(jnp.exp(targets) * (targets - logs), axis=-1)
