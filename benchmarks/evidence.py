"""What a metric is taken from."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from benchmarks.evaluation import Run
from benchmarks.trials import Trial
from data_pipelines.method import Config
from inspection.calibration import Verdict, decide


def is_flagged(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return np.asarray(decide(scores, thresholds)) == Verdict.DEFECTIVE


@dataclasses.dataclass(frozen=True)
class Evidence:
    """One trial for each seed, and the test images to measure them on.

    Attributes:
        rule: The key of the runs' thresholds and regions, for the metrics that need them.
        thresholds: (seeds, folds), for the metrics that need them.
        defective: (images,)
        chosen: (images,)
        control: The same for the row that this one is compared with, if there is one.
    """

    trials: Sequence[Trial]
    config: Config
    rule: str
    thresholds: np.ndarray
    defective: np.ndarray
    chosen: np.ndarray
    control: "Evidence | None" = None

    @property
    def runs(self) -> list[Run]:
        return [trial.pooled for trial in self.trials]

    @property
    def scores(self) -> np.ndarray:
        """(seeds, images)"""
        return np.array([run.judged(self.rule) for run in self.runs])

    @property
    def image_thresholds(self) -> np.ndarray:
        """(seeds, images)"""
        return self.thresholds[:, self.trials[0].fold_of_image]

    @property
    def flagged(self) -> np.ndarray:
        """(seeds, images)"""
        return is_flagged(self.scores, self.image_thresholds)

    def images(self, *, defective: bool) -> np.ndarray:
        return np.flatnonzero(self.chosen & (self.defective == defective))
