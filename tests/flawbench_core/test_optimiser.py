import jax
import numpy as np
import optax

from flawbench_core.optimiser import TrainState, one_cycle


def test_steps_equal_optaxs_adam_and_keep_what_is_not_trained():
    params = np.float32([1, -2, 3])
    state = TrainState.create({"params": params, "batch_stats": 0.0, "input": 5.0})
    state, adam = state.replace(extra=7), optax.adam(0.1)
    opt_state, update = adam.init(params), jax.jit(adam.update)
    for step in (1.0, 2.0, 3.0):
        state = jax.jit(TrainState.apply_gradients)(
            state, state.params**3, learning_rate=0.1, mutated={"batch_stats": step}
        )
        updates, opt_state = update(params**3, opt_state)
        params = params + updates
    np.testing.assert_allclose(state.params, params, rtol=1e-6)
    assert (state.variables["batch_stats"], state.variables["input"], state.extra) == (3, 5, 7)


def test_the_rate_rises_for_a_tenth_of_the_stage_and_then_falls_to_zero():
    rates = jax.jit(one_cycle)(np.float32([0, 0.1, 0.55, 1]), 2.0)
    np.testing.assert_allclose(rates, [0.08, 2, 1, 0], atol=1e-6)
