"""`jax.jit` for the functions that hold a network's convolutions."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# XLA's CPU backend gives convolutions to YNNPACK, which runs ours on one core and takes four times
# as long for a kernel's gradient. Leaving it only these operations hands them back to Eigen.
_FOR_YNNPACK = "LIBRARY_FUSION_TYPE_REDUCE,LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
_OPTIONS = {"xla_cpu_experimental_ynn_fusion_type": _FOR_YNNPACK}


@functools.cache
def _takes_options() -> bool:
    """XLA may rename an experimental option or its values. Without it, models are only slower."""
    try:
        jax.jit(lambda: None, compiler_options=_OPTIONS).lower().compile()
    except (RuntimeError, ValueError):
        return False
    return True


def network_jit(
    **settings: Any,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """A decorator with the settings of `jax.jit`. Other JAX code in the process is not affected."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        tuned = jax.jit(function, compiler_options=_OPTIONS, **settings)
        plain = jax.jit(function, **settings)

        @functools.wraps(function)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            leaves = jax.tree.leaves((args, kwargs))
            # JAX refuses compiler options inside another transformation, such as an export.
            is_nested = any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)
            # XLA is not asked on import, since several processes must join before JAX starts.
            compiled = tuned if not is_nested and _takes_options() else plain
            result: Result = compiled(*args, **kwargs)
            return result

        return call

    return decorate
