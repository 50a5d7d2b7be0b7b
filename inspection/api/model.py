"""A user's model, as the Python API gives it."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from data_pipelines.duplicates import Seen
from data_pipelines.io.frames import is_stream
from data_pipelines.io.sources import Images, Sources, find, find_each, user_path
from data_pipelines.validation import InputSpec
from flawbench_core.method import Method
from inspection.api import evaluation, exporting, results, saving
from inspection.api.false_alarm_rate import in_words
from inspection.api.recalibration import recalibrate
from inspection.api.results import Result, Results
from inspection.calibration import Calibration
from inspection.detector import Detector
from inspection.runtime.process import system_errors_as_ours


def _to_judge(images: Images) -> Sources:
    """So that the results line up with a list of files."""
    return find(images, judges_named=True, repeats=True)


@dataclasses.dataclass(frozen=True)
class Model:
    """A fitted detector with its threshold. `fit` and `load` give one.

    Images are files, folders, glob patterns, arrays or a file's bytes, alone or in a list.

    Attributes:
        method: The method's name.
        input_spec: The sizes, depths and exposures of the images that it can judge.
        asked_rate: The false-alarm rate that the user named, if any.
        seen: The images that it was fitted to, or chose its own from.
        notes: What fitting found, in sentences.
        suspects: The good images that looked defective, worst first.
    """

    method: str
    detector: Detector = dataclasses.field(repr=False)
    input_spec: InputSpec = dataclasses.field(repr=False)
    asked_rate: float | None
    seen: Seen = dataclasses.field(repr=False)
    notes: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    suspects: tuple[str, ...] = ()

    @property
    def calibration(self) -> Calibration:
        assert self.detector.calibration is not None
        return self.detector.calibration

    @property
    def threshold(self) -> float:
        return self.calibration.thresholds.image

    @property
    def false_alarm_rate(self) -> float:
        return self.calibration.false_alarm_rate

    @property
    def summary(self) -> str:
        """What fitting or calibrating found, and what the threshold promises."""
        rate = in_words(self.calibration, len(self.detector.held_out))
        return "\n".join([*self.notes, rate])

    def _results(
        self, batches: Iterable[Sources], on_skip: Callable[[Path, str], object]
    ) -> Iterator[Result]:
        for sources in batches:
            for path, reason in sources.skipped.items():
                on_skip(path, reason)
            for result, _ in results.inspect_each(self, sources.images, sources.errors):
                yield result

    @system_errors_as_ours()
    def predict_each(
        self, images: Images, *, on_skip: Callable[[Path, str], object] = lambda path, reason: None
    ) -> Iterator[Result]:
        """One result at a time, so that memory does not grow with the number of images.

        A generator is asked for a frame only after the last one's result has been taken, and a
        missing path in it gives an `error`. `on_skip` is told each file that gets no result.
        """
        batches = find_each(images) if is_stream(images) else [_to_judge(images)]
        return self._results(batches, on_skip)

    @system_errors_as_ours()
    def predict(self, images: Images) -> Results:
        """A result for each image, in order. One that can't be judged has the verdict `error`."""
        sources = _to_judge(images)
        found = Results(self.predict_each(sources))
        found.skipped = sources.skipped
        return found

    @system_errors_as_ours()
    def evaluate(
        self, good: Images, defective: Images, masks: Images | None = None
    ) -> dict[str, Any]:
        """What `flawbench evaluate` writes to metrics.json."""
        with evaluation.Evaluation(self, good, defective, masks) as measuring:
            for _ in measuring.inspect():
                pass
            return measuring.metrics()

    @system_errors_as_ours()
    def calibrate(
        self, good: Images | None = None, *, false_alarm_rate: float | None = None
    ) -> "Model":
        """A copy with a new threshold. Nothing is fitted again."""
        return recalibrate(self, good, false_alarm_rate)

    @system_errors_as_ours()
    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        saving.save(self, user_path(path), overwrite=overwrite)

    @system_errors_as_ours()
    def export(
        self, size: tuple[int, int], path: str | os.PathLike[str], *, overwrite: bool = False
    ) -> None:
        """Writes one `jax.export` file, for images of this (height, width)."""
        exporting.export(self, size, user_path(path), overwrite=overwrite)


@system_errors_as_ours()
def load(path: str | os.PathLike[str], *, method: str | Method | None = None) -> Model:
    """Opens a saved model. Give `method` where that is neither built in nor installed.

    A model's own files never make this import anything.
    """
    return Model(**saving.read(user_path(path), method))
