"""A stage's checkpoints: each a folder, named by its step, that appears whole or not at all."""

import contextlib
import json
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from data_pipelines.io import atomic
from inspection.runtime import distributed
from inspection.runtime.stopwatch import Timing
from inspection.training import array_store

# A batch's losses and its "step", for every tenth step.
Curve = list[dict[str, float]]


class Progress(NamedTuple):
    steps: int
    timing: Timing
    curve: Curve


def saved_steps(folder: Path) -> list[int]:
    """Latest first."""
    return sorted((int(x.name) for x in folder.glob("*") if x.name.isdecimal()), reverse=True)


class Checkpoints:
    """Only the leader has a `draft` to write in, so the processes need no folder in common."""

    def __init__(self, folder: Path, draft: Path | None) -> None:
        self._folder, self._draft = folder, draft

    def save(self, state: object, progress: Progress) -> None:
        if self._draft is None:
            return
        arrays = {
            "state": list(map(np.asarray, jax.tree.leaves(state))),
            "progress": np.frombuffer(json.dumps(progress).encode(), np.uint8),
        }
        name, earlier = str(progress.steps), saved_steps(self._folder)
        array_store.write(arrays, self._draft / name)
        (self._draft / name).rename(self._folder / name)
        for step in earlier:
            shutil.rmtree(self._folder / str(step))

    def _read(self) -> dict[str, Any] | None:
        for folder in (self._folder / str(step) for step in saved_steps(self._folder)):
            if arrays := array_store.read(folder):
                return arrays
            print(f"The checkpoint {folder} is damaged, so it is trained again.", file=sys.stderr)
            shutil.rmtree(folder)
        return None

    def latest(self, blank: Callable[[], object]) -> tuple[Any, Progress] | None:
        """The leader's latest, in every process. `blank` gives some state of the same structure."""
        if (arrays := distributed.from_leader(self._read)) is None:
            return None
        steps, timing, curve = json.loads(arrays["progress"].tobytes())
        state = jax.tree.unflatten(jax.tree.structure(blank()), arrays["state"])
        return state, Progress(steps, Timing(*timing), curve)


@contextlib.contextmanager
def checkpoints_in(folder: Path) -> Iterator[Checkpoints]:
    """For one command at a time."""
    if not distributed.is_leader():
        yield Checkpoints(folder, None)
        return
    with atomic.workspace(folder, "saving") as draft:
        yield Checkpoints(folder, draft)
