"""A bounded bank of feature vectors, filled as a stream and searched by brute force."""

import functools
from collections.abc import Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

# The bank is searched this many vectors at a time, so that their distances stay in a CPU's cache.
_CHUNK = 1024
# Owns the empty slots. As the group to leave out, it leaves out nothing.
NO_GROUP = -1


class Bank(NamedTuple):
    """A fixed number of slots for vectors, so that adding some changes no shape."""

    vectors: jax.Array
    """(slots, width)"""
    parts: jax.Array
    """(slots,): the group that each vector came from. Saved models hold it under this name."""
    filled: jax.Array
    """How many slots are taken, from the first."""


def empty(slots: int, width: int) -> Bank:
    """A bank with at least this many slots."""
    slots += -slots % _CHUNK
    return Bank(jnp.zeros((slots, width)), jnp.full(slots, NO_GROUP), jnp.zeros((), jnp.int32))


def squared_distances(queries: jax.Array, vectors: jax.Array) -> jax.Array:
    """(n, m): between (n, width) queries and (m, width) vectors."""
    # A GPU's default precision would swamp the small distances between good patches.
    products = jnp.matmul(queries, vectors.T, precision="highest")
    return (queries**2).sum(axis=1)[:, None] + (vectors**2).sum(axis=1) - 2 * products


@functools.partial(jax.jit, static_argnames="pieces")
def nearest_by_piece(
    bank: Bank, queries: jax.Array, exclude_group: jax.typing.ArrayLike, *, pieces: int
) -> jax.Array:
    """(pieces + 1, queries): `nearest` for each equal piece of the vectors, then for the whole."""
    split = jnp.split(queries, pieces, axis=1)

    def search(index: jax.Array, best: jax.Array) -> jax.Array:
        vectors, groups = (
            jax.lax.dynamic_slice_in_dim(x, index * _CHUNK, _CHUNK) for x in bank[:2]
        )
        is_barred = (groups == NO_GROUP) | (groups == exclude_group)
        # Without the queries' own lengths, which don't bear on which vector is nearest.
        gaps = [
            jnp.where(is_barred, jnp.inf, (stored**2).sum(axis=1))
            - 2 * jnp.matmul(query, stored.T, precision="highest")
            for query, stored in zip(split, jnp.split(vectors, pieces, axis=1), strict=True)
        ]
        gaps.append(functools.reduce(jnp.add, gaps))
        return jnp.minimum(best, jnp.stack([gap.min(axis=1) for gap in gaps]))

    start = jnp.full((pieces + 1, len(queries)), jnp.inf)
    best = jax.lax.fori_loop(0, -(-bank.filled // _CHUNK), search, start)
    # XLA's minimum may drop a NaN, but the query's own length brings it back.
    return jnp.maximum(best + jnp.stack([(x**2).sum(axis=1) for x in (*split, queries)]), 0)


@jax.jit
def nearest(
    bank: Bank, queries: jax.Array, exclude_group: jax.typing.ArrayLike = NO_GROUP
) -> jax.Array:
    """Each query's squared distance to the nearest vector outside `exclude_group`."""
    return nearest_by_piece(bank, queries, exclude_group, pieces=1)[-1]


@functools.partial(jax.jit, static_argnames="count", donate_argnames="bank")
def add(bank: Bank, vectors: jax.Array, usable: jax.Array, group: int, *, count: int) -> Bank:
    """Adds up to `count` usable vectors, each the furthest from all that the bank then holds.

    This is greedy k-centre selection, so what is rare is kept and what is common is thinned.
    The bank must have `count` free slots.
    """
    between = squared_distances(vectors, vectors)

    def choose(gaps: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        furthest = gaps.argmax()
        left = jnp.minimum(gaps, between[furthest]).at[furthest].set(-jnp.inf)
        return left, (furthest, gaps[furthest])

    start = jnp.where(usable, nearest(bank, vectors), -jnp.inf)
    _, (chosen, gaps) = jax.lax.scan(choose, start, length=count)
    is_added = gaps > -jnp.inf
    return Bank(
        jax.lax.dynamic_update_slice_in_dim(bank.vectors, vectors[chosen], bank.filled, 0),
        jax.lax.dynamic_update_slice_in_dim(
            bank.parts, jnp.where(is_added, group, NO_GROUP), bank.filled, 0
        ),
        bank.filled + is_added.sum(),
    )


def forget(state: dict[str, Any], groups: Collection[int]) -> dict[str, Any]:
    """A method's state, with those groups' slots in its "bank" marked as empty."""
    owners = state["bank"]["parts"]
    owners = jnp.where(np.isin(owners, list(groups)), NO_GROUP, owners)
    return state | {"bank": state["bank"] | {"parts": owners}}
