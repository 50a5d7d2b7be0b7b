"""How long fitting and scoring will take, from the checkpoints and a few timed steps."""

import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax

from flawbench_core.config import Config
from flawbench_core.method import Method, Stage
from inspection.runtime.devices import Trainer, on_device
from inspection.runtime.stopwatch import Stopwatch, Timing
from inspection.training.checkpoints import saved_steps
from inspection.training.inputs import Training
from inspection.training.loop import stage_identity

_TIMED_STEPS = 3


class Forecast(NamedTuple):
    seconds: float
    compile_seconds: float
    """What timing the training steps has already spent on compiling them."""


def _timed(work: Callable[[], object]) -> Timing:
    with Stopwatch() as stopwatch:
        jax.block_until_ready(work())
        return stopwatch.read()


def _time_step(stage: Stage[Any]) -> Timing:
    """On this process's devices alone, since no other process forecasts."""
    trainer = Trainer(stage, on_device((stage.blank or stage.start)()), [jax.process_index()])

    def step() -> object:
        return trainer.step(0), trainer.state

    compiling = _timed(step).compile_seconds
    return Timing(statistics.median(_timed(step)[0] for _ in range(_TIMED_STEPS)), compiling)


class Forecaster:
    """Forecasts fits in the order in which they will run, so that a shared stage counts once.

    What it compiles stays compiled, so timing costs the real work little.
    """

    def __init__(self, checkpoints: Path) -> None:
        self._checkpoints = checkpoints
        self._counted: set[str] = set()
        self._blanks: dict[object, Any] = {}
        self._step_seconds: dict[object, float] = {}
        self._image_seconds: dict[object, float] = {}

    def _steps_left(self, identity: str, stage: Stage[Any]) -> int:
        if identity in self._counted:
            return 0
        self._counted.add(identity)
        return stage.steps - max(saved_steps(self._checkpoints / identity), default=0)

    def __call__(self, method: Method, config: Config, training: Training, images: int) -> Forecast:
        """For a training, and for scoring as many images of the size of its first."""
        identity, channels = training.identity, training.preprocessing.channels
        seconds = compiling = 0.0
        shapes: tuple[object, ...] = (channels,)
        workload: object = method.score

        def rehearse(stage: Stage[Any]) -> Any:
            nonlocal identity, seconds, compiling, shapes, workload
            identity, shapes = stage_identity(identity, stage), (*shapes, stage.settings)
            workload = stage.workload
            if steps := self._steps_left(identity, stage):
                if workload not in self._step_seconds:
                    self._step_seconds[workload], compiled = _time_step(stage)
                    compiling += compiled
                seconds += steps * self._step_seconds[workload]
            if shapes not in self._blanks:
                self._blanks[shapes] = on_device((stage.blank or stage.start)())
            # A copy, because a later stage's step may give its buffers away.
            return jax.device_put(self._blanks[shapes], may_alias=False)

        state = training.run(rehearse)
        image = jax.device_put((training.images.good or training.images.defective)[0])
        scoring = (workload, image.shape, config.patch_size, config.stride)
        if scoring not in self._image_seconds:
            timings = [_timed(lambda: method.score(config, state, image)) for _ in range(2)]
            self._image_seconds[scoring] = timings[-1].run_seconds
        return Forecast(seconds + images * self._image_seconds[scoring], compiling)
