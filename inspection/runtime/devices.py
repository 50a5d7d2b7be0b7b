"""The devices that JAX found. Each holds the whole state, and takes a share of the work."""

import collections
import concurrent.futures
import functools
import itertools
import platform
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import joblib
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from flawbench_core.method import Losses, Stage, State
from inspection.runtime import distributed


def default_budget() -> str:
    return "standard" if jax.default_backend() == "cpu" else "full"


def _processor() -> str:
    # On Linux, `platform.processor` gives no model name.
    listing = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.+)", listing.read_text() if listing.exists() else "")
    return name[1] if name else platform.processor() or platform.machine()


def describe_device() -> str:
    count = jax.device_count()
    return f"{count} x {describe_one_device()}" if count > 1 else describe_one_device()


def describe_one_device() -> str:
    if jax.default_backend() != "cpu":
        return str(jax.devices()[0].device_kind)
    cores = joblib.cpu_count()
    return f"CPU ({_processor()}, {cores} {'core' if cores == 1 else 'cores'})"


Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def on_device(state: State) -> State:
    """Restored arrays are tied to a device. Fresh ones must be too, or the step compiles twice."""
    placed: State = jax.block_until_ready(jax.device_put(state, jax.local_devices()[0]))
    return placed


def mesh_for(examples: int, processes: Iterable[int]) -> Mesh:
    """The most devices that share a batch evenly, as many from each process."""
    groups = [jax.local_devices(process) for process in processes]
    if examples % len(groups):
        raise distributed.SharedError(
            f"{len(groups)} processes can't share a batch of {examples}; "
            f"set batch_size to a multiple of {len(groups)}"
        )
    counts = range(1, min(map(len, groups)) + 1)
    each = max(count for count in counts if examples % (count * len(groups)) == 0)
    return Mesh(np.array([group[:each] for group in groups]).ravel(), "batch")


def _place(array: Any, sharding: NamedSharding) -> jax.Array:
    """From an array that every process has whole."""
    return jax.make_array_from_callback(array.shape, sharding, lambda part: array[part])


class Trainer:
    """Takes a stage's steps, on all the devices of some processes if the stage has batches.

    XLA splits the step by its batch's sharding. BatchNorm and the losses see the whole batch.
    """

    def __init__(self, stage: Stage[State], state: State, processes: Iterable[int]) -> None:
        self._stage: Stage[Any] = stage
        self._state: Any = state
        self._mesh = None
        if stage.batch and jax.device_count() > 1:
            self._mesh = mesh_for(len(stage.batch(state, 0)), processes)
            self._whole = NamedSharding(self._mesh, PartitionSpec())
            self._state = jax.tree.map(lambda x: _place(np.asarray(x), self._whole), state)

    @property
    def state(self) -> Any:
        """This process's copy, which the next step may use up."""
        if self._mesh is None:
            return self._state
        return jax.tree.map(lambda x: x.addressable_data(0), self._state)

    def step(self, number: int) -> Losses:
        stage = self._stage
        if self._mesh is None or stage.batch is None:
            self._state, losses = stage.advance(self._state, number)
            return losses
        shared = NamedSharding(self._mesh, PartitionSpec("batch"))
        state, losses = stage.step(
            self._state, number, _place(stage.batch(self.state, number), shared)
        )
        # XLA is free to return an array in shares.
        self._state = jax.device_put(state, self._whole)
        return losses


def on_each_device(
    work: Callable[[State, Item], Outcome], state: State, items: Iterable[Item], *, ahead: int = 0
) -> Iterator[Outcome]:
    """Deals the items to this process's devices in turn, and gives their outcomes in order.

    `ahead` more items are taken than there are devices, so that making an item and using an
    outcome overlap with the devices' work. Under `jax.default_device`, that one does it all.
    """
    # These settings belong to the caller's thread.
    chosen, precision = jax.default_device.value, jax.default_matmul_precision.value
    devices = [chosen] if chosen else jax.local_devices()

    @functools.cache
    def state_on(device: Any) -> Any:
        return jax.tree.map(
            lambda x: jax.device_put(x, device) if isinstance(x, jax.Array) else x, state
        )

    def run(device: Any, item: Item) -> Outcome:
        is_first = device == devices[0]
        with (
            jax.default_device(chosen if is_first else device),
            jax.default_matmul_precision(precision),
        ):
            return work(state if is_first else state_on(device), item)

    pending: collections.deque[concurrent.futures.Future[Outcome]] = collections.deque()
    with concurrent.futures.ThreadPoolExecutor(len(devices)) as threads:
        for device, item in zip(itertools.cycle(devices), items):
            pending.append(threads.submit(run, device, item))
            if len(pending) >= len(devices) + ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def in_each_process(
    work: Callable[[State, Item], Outcome], state: State, items: Sequence[Item]
) -> Iterator[Outcome]:
    """Deals the items to all processes' devices, and gives every process all the outcomes.

    These are pytrees of one structure, with arrays or numbers as leaves.
    """
    count = jax.process_count()
    starts = range(0, len(items), count)
    # Every process takes part in every exchange, so the last item may be done twice.
    own = (items[min(start + jax.process_index(), len(items) - 1)] for start in starts)
    outcomes, structure = on_each_device(work, state, own), jax.tree.structure(None)

    def next_leaves() -> list[Any]:
        nonlocal structure
        leaves, structure = jax.tree.flatten(next(outcomes))
        return leaves

    for start in starts:
        for leaves in distributed.from_each(next_leaves)[: len(items) - start]:
            yield jax.tree.unflatten(structure, leaves)
