"""Adam with a one-cycle schedule, whose length and peak may be traced values."""

from typing import Any

import optax

ADAM = optax.scale_by_adam()
# The share of the peak learning rate, by the percentage of the stage that is done.
_ONE_CYCLE = optax.warmup_cosine_decay_schedule(0.04, 1.0, warmup_steps=10, decay_steps=100)


def apply_gradients(
    params: Any, gradients: Any, opt_state: optax.OptState, *, progress: float, peak_rate: float
) -> tuple[Any, optax.OptState]:
    """One step, at `progress` from 0 to 1 through the stage."""
    updates, opt_state = ADAM.update(gradients, opt_state)
    return optax.tree.add_scale(params, -peak_rate * _ONE_CYCLE(100 * progress), updates), opt_state
