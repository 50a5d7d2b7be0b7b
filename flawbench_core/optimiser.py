"""The state of a network in training, and the learning-rate schedule that most methods follow."""

from collections.abc import Mapping
from typing import Any, Self

import jax
import optax
from flax import struct

Variables = dict[str, Any]
"""A Flax module's collections by name, such as "params" and "batch_stats"."""

_ADAM = optax.scale_by_adam()
_ONE_CYCLE = optax.warmup_cosine_decay_schedule(0.04, 1.0, warmup_steps=10, decay_steps=100)


def one_cycle(progress: float, peak_rate: float) -> jax.Array:
    """The learning rate at `progress`, from 0 to 1: a warm-up until 0.1, then a cosine decay."""
    return peak_rate * _ONE_CYCLE(100 * progress)


class TrainState(struct.PyTreeNode):
    """Like Flax's `TrainState`, but each step is given its learning rate.

    The rate may then be traced, so stages with different schedules share one compiled step.

    Attributes:
        variables: The collection "params" is trained.
        tx: Scales the gradients, without a learning rate.
        extra: Any other arrays that a checkpoint must hold.
    """

    variables: Variables
    opt_state: optax.OptState
    tx: optax.GradientTransformation = struct.field(pytree_node=False)
    extra: Any = None

    @classmethod
    def create(cls, variables: Variables, *, tx: optax.GradientTransformation = _ADAM) -> Self:
        """With a fresh optimiser, which is Adam by default."""
        return cls(variables, tx.init(variables["params"]), tx)

    @property
    def params(self) -> Any:
        return self.variables["params"]

    def apply_gradients(
        self,
        grads: Any,
        *,
        learning_rate: float | jax.Array,
        mutated: Mapping[str, Any] | None = None,
    ) -> Self:
        """One step. `mutated` holds the collections that the forward pass changed."""
        updates, opt_state = self.tx.update(grads, self.opt_state)
        params = optax.tree.add_scale(self.params, -learning_rate, updates)
        variables = {**self.variables, **(mutated or {}), "params": params}
        return self.replace(variables=variables, opt_state=opt_state)
