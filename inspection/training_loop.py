"""The one training loop: checkpoints, resumption, progress and timing for every method."""

import math
import sys
import time
from pathlib import Path
from typing import NamedTuple

import filelock
import jax
import orbax.checkpoint as ocp
import tqdm

from data_pipelines.errors import FlawbenchError
from data_pipelines.stages import Stage, State
from inspection.fingerprints import fingerprint
from inspection.stopwatch import Stopwatch, Timing

CHECKPOINT_SECONDS = 30.0
# Reading a loss waits for the device, so it is not done at every step.
_STEPS_PER_REPORT = 10

# A batch's losses and its "step", for every tenth step.
Curve = list[dict[str, float]]


class _Progress(NamedTuple):
    steps: int
    timing: Timing
    curve: Curve


def stage_identity(earlier: str, stage: Stage[State]) -> str:
    """The name of a stage's folder, given that of the stage before it or of the training."""
    return fingerprint(earlier, stage.name, stage.settings, stage.steps)


def on_device(state: State) -> State:
    """Restored arrays are tied to a device. Fresh ones must be too, or the step compiles twice."""
    placed: State = jax.block_until_ready(jax.device_put(state, jax.devices()[0]))
    return placed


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
        folder = self._folder / self._identity
        folder.mkdir(parents=True, exist_ok=True)
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        with (
            filelock.FileLock(folder.with_suffix(".lock")),
            ocp.CheckpointManager(folder, options=options) as checkpoints,
        ):
            state, progress = _start_or_resume(stage, checkpoints)
            if progress.steps < stage.steps:
                state, progress = self._train(stage, checkpoints, state, progress)
        self.timing = self.timing.plus(progress.timing)
        self.curves[stage.name] = progress.curve
        return state

    def _train(
        self,
        stage: Stage[State],
        checkpoints: ocp.CheckpointManager,
        state: State,
        earlier: _Progress,
    ) -> tuple[State, _Progress]:
        bar = tqdm.tqdm(
            desc=f"{self._label}: {stage.name}",
            initial=earlier.steps,
            total=stage.steps,
            unit="step",
            mininterval=0.5 if sys.stderr.isatty() else 30,
            maxinterval=60,
        )
        curve, saved_at = list(earlier.curve), time.monotonic()
        with bar, Stopwatch() as stopwatch:
            for step in range(earlier.steps + 1, stage.steps + 1):
                state, losses = stage.step(state, step - 1)
                if step == earlier.steps + 1:
                    # Compilation would spoil the estimate of the time left.
                    bar.unpause()
                if step % _STEPS_PER_REPORT and step < stage.steps:
                    continue
                jax.block_until_ready(state)
                values = {name: float(loss) for name, loss in losses.items()}
                if not all(map(math.isfinite, values.values())):
                    raise FlawbenchError(
                        f"training diverged by step {step} of {stage.name}; lower its learning rate"
                    )
                bar.set_postfix({k: v for k, v in values.items() if k == "loss"}, refresh=False)
                bar.update(step - bar.n)
                curve.append({"step": step, **values})
                progress = _Progress(step, earlier.timing.plus(stopwatch.read()), curve)
                if step == stage.steps or time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                    items = ocp.args.Composite(
                        state=ocp.args.StandardSave(state),
                        progress=ocp.args.JsonSave({"timing": progress.timing, "curve": curve}),
                    )
                    checkpoints.save(step, args=items, force=True)
                    saved_at = time.monotonic()
        return state, progress


def _start_or_resume(
    stage: Stage[State], checkpoints: ocp.CheckpointManager
) -> tuple[State, _Progress]:
    if (done := checkpoints.latest_step()) is None:
        with Stopwatch() as stopwatch:
            return on_device(stage.start()), _Progress(0, stopwatch.read(), [])
    items = ocp.args.Composite(
        state=ocp.args.StandardRestore(on_device((stage.blank or stage.start)())),
        progress=ocp.args.JsonRestore(),
    )
    try:
        saved = checkpoints.restore(done, args=items)
    except Exception as error:  # Orbax and TensorStore raise many kinds for a damaged file.
        raise FlawbenchError(
            f"the checkpoint {checkpoints.directory} is damaged; delete it to train afresh"
        ) from error
    progress = saved["progress"]
    return saved["state"], _Progress(done, Timing(*progress["timing"]), progress["curve"])
