"""The one training loop: devices, checkpoints, resumption, progress and timing for every method."""

import time
from pathlib import Path

import jax

from flawbench_core.method import Stage, State
from inspection.runtime import distributed
from inspection.runtime.devices import Trainer, on_device
from inspection.runtime.fingerprints import fingerprint
from inspection.runtime.progress import progress_bar
from inspection.runtime.stopwatch import Stopwatch, Timing
from inspection.training.checkpoints import Checkpoints, Curve, Progress, checkpoints_in

CHECKPOINT_SECONDS = 30.0
# Reading a loss waits for the device, so it is not done at every step.
_STEPS_PER_REPORT = 10
# Every loss is a mean of about 1. One that explodes need not overflow.
_LARGEST_LOSS = 1e6


def stage_identity(earlier: str, stage: Stage[State]) -> str:
    """The name of a stage's folder, given that of the stage before it or of the training."""
    return fingerprint(earlier, stage.name, stage.settings, stage.steps)


class TrainingLoop:
    """Runs one model's stages in order.

    A stage's checkpoints are filed under all that led up to it. A killed stage resumes from its
    last checkpoint, and a finished one is reused, by any method that shares it.

    Attributes:
        timing: The total of the stages so far, whenever they were trained.
        curves: The losses of each stage so far, by its name.
    """

    def __init__(self, folder: Path, *, identity: str, label: str) -> None:
        self._folder = folder.resolve()
        self._identity = identity
        self._label = label
        self.timing = Timing()
        self.curves: dict[str, Curve] = {}

    def __call__(self, stage: Stage[State]) -> State:
        self._identity = stage_identity(self._identity, stage)
        distributed.require_same(self._identity)
        with checkpoints_in(self._folder / self._identity) as checkpoints:
            state, progress = checkpoints.latest(stage.blank or stage.start) or _start(stage)
            state = on_device(state)
            if progress.steps < stage.steps:
                state, progress = self._train(stage, checkpoints, state, progress)
                if not stage.batch and jax.process_count() > 1:
                    state = on_device(_the_leaders(state))
        self.timing = self.timing.plus(progress.timing)
        self.curves[stage.name] = progress.curve
        return state

    def _train(
        self, stage: Stage[State], checkpoints: Checkpoints, state: State, earlier: Progress
    ) -> tuple[State, Progress]:
        trainer = Trainer(stage, state, range(jax.process_count()))
        label = f"{self._label}: {stage.name}"
        bar = progress_bar(label, initial=earlier.steps, total=stage.steps, unit="step")
        curve, saved_at = list(earlier.curve), time.monotonic()
        with bar, Stopwatch() as stopwatch:
            for step in range(earlier.steps + 1, stage.steps + 1):
                losses = trainer.step(step - 1)
                if step == earlier.steps + 1:
                    # Compilation would spoil the estimate of the time left.
                    bar.unpause()
                if step % _STEPS_PER_REPORT and step < stage.steps:
                    continue
                state = jax.block_until_ready(trainer.state)
                values = {name: float(loss) for name, loss in losses.items()}
                if not all(abs(value) < _LARGEST_LOSS for value in values.values()):
                    raise distributed.SharedError(
                        f"training diverged by step {step} of {stage.name}; lower its learning rate"
                    )
                bar.set_postfix({k: v for k, v in values.items() if k == "loss"}, refresh=False)
                bar.update(step - bar.n)
                curve.append({"step": step, **values})
                progress = Progress(step, earlier.timing.plus(stopwatch.read()), curve)
                if step == stage.steps or time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                    checkpoints.save(state, progress)
                    saved_at = time.monotonic()
        return state, progress


def _the_leaders(state: State) -> State:
    """For what each process computes alone, since a GPU's rounding could give each another."""
    arrays, structure = jax.tree.flatten(state)
    shared: State = jax.tree.unflatten(structure, distributed.from_leader(lambda: arrays))
    return shared


def _start(stage: Stage[State]) -> tuple[State, Progress]:
    with Stopwatch() as stopwatch:
        state = jax.block_until_ready(_the_leaders(stage.start()))
        return state, Progress(0, stopwatch.read(), [])
