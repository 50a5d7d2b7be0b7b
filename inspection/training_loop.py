"""The one training loop: checkpoints, resumption, progress and timing for every method."""

import math
import sys
import time
from pathlib import Path

import filelock
import jax
import orbax.checkpoint as ocp
import tqdm

from data_pipelines.errors import FlawbenchError
from data_pipelines.method import Stage, State
from inspection.fingerprints import fingerprint
from inspection.stopwatch import Stopwatch, Timing

CHECKPOINT_SECONDS = 30.0
# Reading a loss waits for the device, so it is not done at every step.
_STEPS_PER_REPORT = 10


class TrainingLoop:
    """Runs one model's stages in order.

    A stage's checkpoints are filed under all that led up to it. A killed stage resumes from its
    last checkpoint, and a finished one is reused, by any method that shares it.

    Attributes:
        timing: The total of the stages so far, whenever they were trained.
    """

    def __init__(self, folder: Path, *, identity: str, label: str) -> None:
        self._folder = folder.resolve()
        self._identity = identity
        self._label = label
        self.timing = Timing()

    def __call__(self, stage: Stage[State]) -> State:
        self._identity = fingerprint(self._identity, stage.name, stage.settings, stage.steps)
        folder = self._folder / self._identity
        folder.mkdir(parents=True, exist_ok=True)
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        with (
            filelock.FileLock(folder.with_suffix(".lock")),
            ocp.CheckpointManager(folder, options=options) as checkpoints,
        ):
            state, done, timing = _start_or_resume(stage, checkpoints)
            if done < stage.steps:
                state, timing = self._train(stage, checkpoints, state, done, timing)
        self.timing = self.timing.plus(timing)
        return state

    def _train(
        self,
        stage: Stage[State],
        checkpoints: ocp.CheckpointManager,
        state: State,
        done: int,
        earlier: Timing,
    ) -> tuple[State, Timing]:
        progress = tqdm.tqdm(
            desc=f"{self._label}: {stage.name}",
            initial=done,
            total=stage.steps,
            unit="step",
            mininterval=0.5 if sys.stderr.isatty() else 30,
            maxinterval=60,
        )
        saved_at = time.monotonic()
        with progress, Stopwatch() as stopwatch:
            for step in range(done + 1, stage.steps + 1):
                state, losses = stage.step(state, step - 1)
                if step == done + 1:
                    # Compilation would spoil the estimate of the time left.
                    progress.unpause()
                if step % _STEPS_PER_REPORT and step < stage.steps:
                    continue
                values = {name: float(loss) for name, loss in losses.items()}
                if not all(map(math.isfinite, values.values())):
                    raise FlawbenchError(
                        f"training diverged by step {step} of {stage.name}; lower its learning rate"
                    )
                progress.set_postfix(values, refresh=False)
                progress.update(step - progress.n)
                timing = earlier.plus(stopwatch.read())
                if step == stage.steps or time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                    items = ocp.args.Composite(
                        state=ocp.args.StandardSave(state),
                        timing=ocp.args.JsonSave(timing._asdict()),
                    )
                    checkpoints.save(step, args=items, force=True)
                    saved_at = time.monotonic()
        return state, timing


def _start_or_resume(
    stage: Stage[State], checkpoints: ocp.CheckpointManager
) -> tuple[State, int, Timing]:
    """The latest state, how many steps lie behind it, and how long they took."""
    with Stopwatch() as stopwatch:
        # Restored arrays are tied to a device. Fresh ones must be too, or the step compiles twice.
        state = jax.block_until_ready(jax.device_put(stage.start(), jax.devices()[0]))
        timing = stopwatch.read()
    if (done := checkpoints.latest_step()) is None:
        return state, 0, timing
    items = ocp.args.Composite(state=ocp.args.StandardRestore(state), timing=ocp.args.JsonRestore())
    try:
        saved = checkpoints.restore(done, args=items)
    except Exception as error:  # Orbax and TensorStore raise many kinds for a damaged file.
        raise FlawbenchError(
            f"the checkpoint {checkpoints.directory} is damaged; delete it to train afresh"
        ) from error
    return saved["state"], done, Timing(**saved["timing"])
