"""Wall time, with JAX's tracing and compilation counted apart."""

import math
import threading
import time
from typing import NamedTuple, Self

import jax


class Timing(NamedTuple):
    run_seconds: float = 0.0
    compile_seconds: float = 0.0

    def plus(self, other: "Timing") -> "Timing":
        return Timing(
            self.run_seconds + other.run_seconds, self.compile_seconds + other.compile_seconds
        )


def covered_seconds(spans: list[tuple[float, float]]) -> float:
    """The length of the union of (start, end) spans. Traces nest, so a sum would overcount."""
    total, reached = 0.0, -math.inf
    for start, end in sorted(spans):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total


class Stopwatch:
    """A context in which `read` gives the time since entry. Wait for the device before reading.

    With `alone`, what other threads compile meanwhile doesn't count.
    """

    def __init__(self, *, alone: bool = False) -> None:
        self._thread = threading.get_ident() if alone else None

    def __enter__(self) -> Self:
        self._compilations: list[tuple[float, float]] = []
        jax.monitoring.register_event_time_span_listener(self._note)
        self._start = time.perf_counter()
        return self

    def __exit__(self, *exception: object) -> None:
        jax.monitoring.unregister_event_time_span_listener(self._note)

    def _note(self, event: str, start_time: float, end_time: float, **kwargs: str | int) -> None:
        if event.startswith("/jax/core/compile/") and self._thread in (None, threading.get_ident()):
            self._compilations.append((start_time, end_time))

    def read(self) -> Timing:
        compiling = covered_seconds(self._compilations)
        return Timing(time.perf_counter() - self._start - compiling, compiling)
