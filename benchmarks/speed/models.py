"""A method's workloads, through the product's own training step and inspection."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from scipy import ndimage

from benchmarks.speed.timing import EAGER, JAX, Side, Workload
from data_pipelines.preprocessing import WHITE_16_BIT, Preprocessing
from flawbench_core.config import with_settings
from flawbench_core.method import Loop, Scores, Stage, Thresholds, TrainingImages
from inspection import regions
from inspection.calibration import Calibration
from inspection.detector import Detector
from inspection.registry import find_method
from inspection.runtime.devices import on_device
from inspection.training.weights import load_weights

_FEW_IMAGES = 4
_AS_IT_IS = Preprocessing(scale=1.0, channels=1, white_16_bit=WHITE_16_BIT)


def texture(height: int, width: int, seed: int = 0) -> np.ndarray:
    """Grey 8-bit pixels, as a camera gives them."""
    noise = np.random.default_rng(seed).normal(size=(height, width, 1))
    return np.asarray(128 + 200 * ndimage.gaussian_filter(noise, (2, 2, 0)), np.uint8)


def _last_step(fit: Callable[[Loop], Any], *, to_the_end: bool = False) -> tuple[Any, Side | None]:
    """Fits, without training unless `to_the_end`. Gives the model, and its last stage's step."""
    stages: list[Stage[Any]] = []

    def loop(stage: Stage[Any]) -> Any:
        stages.append(stage)
        state = on_device((stage.blank or stage.start)())
        for number in range(stage.steps if to_the_end else 0):
            state, _ = stage.advance(state, number)
        return state

    model = fit(loop)
    if not stages:
        return model, None
    stage = stages[-1]
    state, number = on_device((stage.blank or stage.start)()), 0

    def step() -> object:
        nonlocal state, number
        state, losses = stage.advance(state, number)
        number += 1
        # A loss comes from the same computation as the weights, so this waits for both.
        return float(losses["loss"]) if "loss" in losses else jax.block_until_ready(state)

    return model, None if to_the_end or stage.steps == 1 else step


def _inspection(score: Callable[[np.ndarray], Scores], pixels: np.ndarray) -> Side:
    """The threshold lies just below the score, so that there is a mask to draw."""

    def inspect() -> np.ndarray:
        scores = score(pixels)
        level = float(scores.image) - 1e-3
        return regions.outline(scores, pixels.shape, Thresholds(level, level))

    return inspect


class Subject:
    """A method and generated images of its working size. Its speed needs no trained weights."""

    def __init__(self, name: str, budget: str) -> None:
        self.name, method = name, find_method(name)
        # Mining changes which windows are drawn, and not the step.
        self._config = with_settings(method.budgets[budget], {"mining_rounds": 0})
        self._side = side = self._config.working_size
        bank = method.memory_bank
        count = bank.capacity(self._config, (side, side)) if bank else _FEW_IMAGES
        good = [_AS_IT_IS(texture(side, side, seed)) for seed in range(1, count + 1)]
        mask = np.pad(np.ones((8, 8), bool), ((0, side - 8),) * 2)
        weights = load_weights(method.weights) if method.weights else {}
        self._images = TrainingImages(good, groups=range(count), weights=weights)
        if method.supervised:
            self._images = self._images._replace(defective=good, masks=[mask] * count)
        # A search takes as long as its bank is full, so a method that stores features does.
        fit = functools.partial(method.fit, self._config, self._images, jax.random.key(0))
        state, self._step = _last_step(fit, to_the_end=bank is not None)
        calibration = Calibration(Thresholds(0.0, 0.0), false_alarm_rate=0.0)
        self._detector = Detector(method, self._config, _AS_IT_IS, state, calibration=calibration)

    def inspection(self, multiple: int = 1) -> Workload:
        """JAX's alone, of an image that is `multiple` times as wide as the usual one."""
        pixels = texture(self._side, multiple * self._side)
        side = _inspection(lambda x: self._detector.predict(x).scores, pixels)
        name = f"{self.name}_inspect_x{multiple}" if multiple > 1 else f"{self.name}_inspect"
        return Workload(name, "{1}x{0}".format(*pixels.shape), {JAX: side}, pixels=pixels.size)

    def workloads(self, torch_forms: Sequence[str]) -> Iterator[Workload]:
        twins = self._twins(torch_forms)
        inspection, pixels = self.inspection(), texture(self._side, self._side)
        inspectors = {form: twin.inspector() for form, twin in twins.items()}
        if self._step:
            config = vars(self._config)
            size = config.get("crop_size", self._config.patch_size)
            shape = f"{config.get('batch_size', 'some')} of {size}x{size}"
            fits = (
                functools.partial(x.fit, self._images, np.random.default_rng(0))
                for x in twins.values()
            )
            steps = {form: _last_step(fit)[1] for form, fit in zip(twins, fits, strict=True)}
            yield _beside(Workload(f"{self.name}_train_step", shape, {JAX: self._step}), steps)
        theirs = {
            form: _inspection(functools.partial(_after_preprocessing, inspect), pixels)
            for form, inspect in inspectors.items()
        }
        yield _beside(inspection, theirs)

    def _twins(self, forms: Sequence[str]) -> dict[str, Any]:
        if not forms:
            return {}
        from benchmarks.torch_baselines.twins import with_weights

        state = self._detector.state
        twins = {
            x: with_weights(self.name, self._config, state, compiled=x != EAGER) for x in forms
        }
        return {form: twin for form, twin in twins.items() if twin}


def _after_preprocessing(inspect: Callable[[np.ndarray], Scores], pixels: np.ndarray) -> Scores:
    return inspect(_AS_IT_IS(pixels))


def _beside(workload: Workload, theirs: dict[str, Any]) -> Workload:
    if not theirs:
        return workload
    from benchmarks.torch_baselines.measuring import operations_in

    sides = {**workload.sides, **theirs}
    return dataclasses.replace(workload, sides=sides, operations=operations_in(theirs[EAGER]))
