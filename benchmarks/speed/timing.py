"""Timing the sides of a workload in turn, so that a machine's drift reaches them all alike."""

import concurrent.futures
import dataclasses
import statistics
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import psutil

from inspection.runtime.process import one_line, return_freed_memory

JAX, EAGER, COMPILED = "JAX", "eager", "compiled"
_TURN_SECONDS = 0.15
# One library's threads spin for a while after their work, and would slow the next.
_REST_SECONDS = 0.02
# A side that takes seconds for a call gets only a few turns.
_SLOW_SECONDS, _SLOW_TURNS = 2.0, 3
_MEMORY_INTERVAL = 0.0005

# Does the work once, and returns when the device has finished.
Side = Callable[[], object]


@dataclasses.dataclass(frozen=True)
class Workload:
    """One job, as each library does it.

    Attributes:
        sides: By JAX, EAGER, COMPILED, or another library's name.
        items: By side: how many items one call does, where times are for one.
        operations: Floating-point operations in its products and convolutions, if counted.
        pixels: Of the image, for an inspection.
    """

    name: str
    shape: str
    sides: Mapping[str, Side]
    items: Mapping[str, int] = dataclasses.field(default_factory=dict)
    operations: int | None = None
    pixels: int | None = None
    note: str = ""


class Times(NamedTuple):
    turns_ms: tuple[float, ...]
    """The median of each turn's calls."""
    compile_seconds: float
    peak_megabytes: float

    @property
    def ms(self) -> float:
        return statistics.median(self.turns_ms)

    @property
    def quartiles(self) -> list[float]:
        return list(np.quantile(self.turns_ms, [0.25, 0.75]))


class Measurement(NamedTuple):
    workload: Workload
    """Without its sides, which hold whole models."""
    times: dict[str, Times]

    @property
    def torch_form(self) -> str:
        """PyTorch's faster one, or empty."""
        forms = (form for form in (EAGER, COMPILED) if form in self.times)
        return min(forms, key=lambda form: self.times[form].ms, default="")

    @property
    def reference(self) -> str:
        return next((side for side in self.times if side not in (JAX, EAGER, COMPILED)), "")

    def speedup(self, side: str) -> float | None:
        return self.times[side].ms / self.times[JAX].ms if side in self.times else None

    def speedup_quartiles(self, side: str) -> list[float]:
        """Of the ratios within each round."""
        pairs = zip(self.times[side].turns_ms, self.times[JAX].turns_ms, strict=False)
        return list(np.quantile([theirs / ours for theirs, ours in pairs], [0.25, 0.75]))


def _seconds(side: Side) -> float:
    start = time.perf_counter()
    side()
    return time.perf_counter() - start


def _turn(side: Side) -> float:
    time.sleep(_REST_SECONDS)
    calls = [_seconds(side)]
    while sum(calls) < _TURN_SECONDS:
        calls.append(_seconds(side))
    return statistics.median(calls)


def peak_megabytes(side: Side) -> float:
    """How far the process's resident memory rises in one call."""
    return_freed_memory()
    process = psutil.Process()
    readings = [process.memory_info().rss]
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        call = thread.submit(side)
        while not concurrent.futures.wait([call], _MEMORY_INTERVAL).done:
            readings.append(process.memory_info().rss)
        call.result()
        return float(max(*readings, process.memory_info().rss) - readings[0]) / 1e6


def measure(workload: Workload, *, rounds: int) -> Measurement:
    first_calls, note = {}, workload.note
    for name, side in workload.sides.items():
        try:
            first_calls[name] = _seconds(side)
        except Exception as error:  # torch.compile needs a C++ compiler, and raises many kinds.
            if name != COMPILED:
                raise
            note = f"{note} torch.compile failed: {one_line(error)[:200]}".strip()
    turns: dict[str, list[float]] = {name: [] for name in first_calls}
    for number in range(rounds):
        for name in list(turns)[:: -1 if number % 2 else 1]:
            if number < _SLOW_TURNS or min(turns[name]) < _SLOW_SECONDS:
                turns[name].append(_turn(workload.sides[name]))
    times = {
        name: Times(
            tuple(1000 * x / workload.items.get(name, 1) for x in seconds),
            max(0.0, first_calls[name] - statistics.median(seconds)),
            peak_megabytes(workload.sides[name]),
        )
        for name, seconds in turns.items()
    }
    return Measurement(dataclasses.replace(workload, sides={}, note=note), times)
