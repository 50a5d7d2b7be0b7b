"""A user's model, as the Python API gives it."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from data_pipelines.io.frames import is_stream
from data_pipelines.io.sources import Images, Sources, find, find_each, user_path
from inspection.api import evaluation, exporting, results, saving
from inspection.api.false_alarm_rate import in_words
from inspection.api.recalibration import recalibrate
from inspection.api.record import Record
from inspection.api.results import Result, Results
from inspection.api.system_errors import system_errors_as_ours


def _to_judge(images: Images) -> Sources:
    """So that the results line up with a list of files."""
    return find(images, judges_named=True, repeats=True)


@dataclasses.dataclass(frozen=True)
class Model:
    """Images are files, folders, glob patterns, arrays or a file's bytes, alone or in a list."""

    record: Record

    @property
    def method(self) -> str:
        return self.record.method

    @property
    def threshold(self) -> float:
        return self.record.calibration.thresholds.image

    @property
    def false_alarm_rate(self) -> float:
        return self.record.calibration.false_alarm_rate

    @property
    def suspects(self) -> tuple[str, ...]:
        """The good images that looked defective, worst first."""
        return self.record.suspects

    @property
    def summary(self) -> str:
        """What fitting or calibrating found, and what the threshold promises."""
        rate = in_words(self.record.calibration, len(self.record.detector.held_out))
        return "\n".join([*self.record.notes, rate])

    def _results(
        self, batches: Iterable[Sources], on_skip: Callable[[Path, str], object]
    ) -> Iterator[Result]:
        for sources in batches:
            for path, reason in sources.skipped.items():
                on_skip(path, reason)
            for result, _ in results.inspect_each(self.record, sources.images, sources.errors):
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
        with evaluation.Evaluator(self.record, good, defective, masks) as measuring:
            for _ in measuring.inspect():
                pass
            return measuring.metrics()

    @system_errors_as_ours()
    def calibrate(
        self, good: Images | None = None, *, false_alarm_rate: float | None = None
    ) -> "Model":
        """A copy with a new threshold. Nothing is fitted again."""
        return Model(recalibrate(self.record, good, false_alarm_rate))

    @system_errors_as_ours()
    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        saving.save(self.record, user_path(path), overwrite=overwrite)

    @system_errors_as_ours()
    def export(
        self, size: tuple[int, int], path: str | os.PathLike[str], *, overwrite: bool = False
    ) -> None:
        """Writes one `jax.export` file, for images of this (height, width)."""
        exporting.export(self.record, size, user_path(path), overwrite=overwrite)


@system_errors_as_ours()
def load(path: str | os.PathLike[str]) -> Model:
    return Model(saving.load(user_path(path)))
