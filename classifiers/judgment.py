"""From the matrix of windows' log-odds to scores that a threshold can judge.

The paper calls a window defective above even odds, and an image defective when it has more than
k such windows. A count of n becomes a score between n - 1 and n, by how sure the surest window
is. So a score is above k exactly when the count is, and equal counts still have an order.
"""

from typing import Literal, get_args

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from data_pipelines.transforms.checks import (
    checked_array,
    require_choice,
)

# Count over the image, count over a connected area, or take each window's log-odds as they are.
Rule = Literal["count", "area", "peak"]


@jax.jit
def _label_areas(is_defective: jax.Array) -> jax.Array:
    """Gives each 8-connected area a number of its own, from 1. Other windows get 0."""

    def spread(labels: jax.Array) -> jax.Array:
        highest = jax.lax.reduce_window(labels, 0, jax.lax.max, (3, 3), (1, 1), "SAME")
        # A label names a window of the same area, whose own label may have come from further.
        return jnp.where(is_defective, highest.ravel()[highest - 1], 0)

    first = is_defective * (1 + jnp.arange(is_defective.size).reshape(is_defective.shape))
    _, labels = jax.lax.while_loop(
        lambda pair: (pair[0] != pair[1]).any(),
        lambda pair: (pair[1], spread(pair[1])),
        (first, spread(first)),
    )
    return jnp.asarray(labels)


def judge(log_odds: ArrayLike, rule: Rule = "count") -> jax.Array:
    """Scores an image's windows by TSDNet's judgment rule. The image's score is their maximum.

    Args:
        log_odds: (rows, columns) floats, not probabilities. A window is defective above 0.
        rule: "count" counts the image's defective windows, and "area" those of each 8-connected
            area. "peak" leaves the log-odds as they are.

    Returns:
        (rows, columns). A defective window scores above k exactly when its count is above k, and
        higher the surer the surest of them is. Any other window keeps its log-odds.
    """
    log_odds = jnp.asarray(checked_array("log_odds", log_odds, ("rows", "columns"), "floats"))
    require_choice("rule", rule, get_args(Rule))
    if rule == "peak":
        return log_odds
    is_defective = log_odds > 0
    labels = _label_areas(is_defective) if rule == "area" else is_defective.astype(jnp.int32)
    counts = jnp.zeros(labels.size + 1).at[labels].add(1)[labels]
    surest = jnp.zeros(labels.size + 1).at[labels].max(log_odds)[labels]
    # In float32, a tiny fraction would vanish when added to the count.
    scores = jnp.maximum(counts - 1 + surest / (1 + surest), jnp.nextafter(counts - 1, counts))
    return jnp.where(is_defective & jnp.isfinite(log_odds), scores, log_odds)
