"""What a metric is taken from: each seed's runs, pooled over the folds, and their thresholds."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.run.evaluation import Run
from benchmarks.run.plan import Experiment
from benchmarks.run.schedule import Outcomes
from flawbench_core.config import Config
from inspection.calibration import Verdict, decide

_LISTS = (
    "scores",
    "area_scores",
    "map_means",
    "ssim_errors",
    "squared_errors",
    "patch_scores",
    "patch_shares",
)


@dataclasses.dataclass(frozen=True)
class PooledRun:
    runs: Sequence[Run]

    @functools.cached_property
    def fold_of_image(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.runs)), [len(run.scores) for run in self.runs])

    @functools.cached_property
    def rules(self) -> list[str]:
        """Those that have a threshold in every fold."""
        first, *others = self.runs
        return [rule for rule in first.thresholds if all(rule in x.thresholds for x in others)]

    @functools.cached_property
    def pooled(self) -> Run:
        """What there is for each test image comes from all folds, and the rest from the first."""
        runs = self.runs
        lists: dict[str, Any] = {n: [x for run in runs for x in getattr(run, n)] for n in _LISTS}
        return dataclasses.replace(
            runs[0],
            pixel_counts=np.concatenate([run.pixel_counts for run in runs]),
            overlaps={r: np.concatenate([x.overlaps[r] for x in runs]) for r in self.rules},
            areas={r: np.concatenate([x.areas[r] for x in runs]) for r in self.rules},
            **lists,
        )


def pooled_runs_of(experiment: Experiment, outcomes: Outcomes) -> list[PooledRun]:
    """The line's trial at each seed, or none unless all of its runs succeeded."""
    runs = {job: run for job in experiment.jobs if isinstance(run := outcomes[job], Run)}
    if not runs or len(runs) < len(experiment.jobs):
        return []
    return [
        PooledRun([run for job, run in runs.items() if job.seed == seed])
        for seed in experiment.seeds
    ]


def is_flagged(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return np.asarray(decide(scores, thresholds)) == Verdict.DEFECTIVE


@dataclasses.dataclass(frozen=True)
class Predictions:
    """One trial for each seed, and the test images to measure them on.

    Attributes:
        rule: The key of the runs' thresholds and regions, for the metrics that need them.
        thresholds: (seeds, folds), for the metrics that need them.
        defective: (images,)
        chosen: (images,)
        control: The same for the row that this one is compared with, if there is one.
    """

    pooled_runs: Sequence[PooledRun]
    config: Config
    rule: str
    thresholds: np.ndarray
    defective: np.ndarray
    chosen: np.ndarray
    control: "Predictions | None" = None

    @property
    def runs(self) -> list[Run]:
        return [pooled_run.pooled for pooled_run in self.pooled_runs]

    @property
    def scores(self) -> np.ndarray:
        """(seeds, images)"""
        return np.array([run.judged(self.rule) for run in self.runs])

    @property
    def image_thresholds(self) -> np.ndarray:
        """(seeds, images)"""
        return self.thresholds[:, self.pooled_runs[0].fold_of_image]

    @property
    def flagged(self) -> np.ndarray:
        """(seeds, images)"""
        return is_flagged(self.scores, self.image_thresholds)

    def images(self, *, defective: bool) -> np.ndarray:
        return np.flatnonzero(self.chosen & (self.defective == defective))
