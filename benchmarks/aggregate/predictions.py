"""What a metric is taken from: an experiment's runs, and each protocol's thresholds for them."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from benchmarks.published import rules
from benchmarks.run.evaluation import Run
from benchmarks.run.experiment import Experiment
from benchmarks.run.schedule import Outcomes
from benchmarks.spec import Protocol
from flawbench_core.config import Config
from inspection.calibration import Verdict, decide

# By seed, and then by fold.
Runs = Sequence[Sequence[Run]]
Value = TypeVar("Value")


def runs_of(experiment: Experiment, outcomes: Outcomes) -> Runs:
    """Empty unless all of the experiment's runs succeeded."""
    runs = {job: run for job in experiment.jobs if isinstance(run := outcomes[job], Run)}
    if not runs or len(runs) < len(experiment.jobs):
        return []
    return [[run for job, run in runs.items() if job.seed == seed] for seed in experiment.seeds]


def _pooled(runs: Runs, field: Callable[[Run], Iterable[Value]]) -> list[list[Value]]:
    return [[value for run in folds for value in field(run)] for folds in runs]


def most_accurate(scores: np.ndarray, defective: np.ndarray, *, whole: bool) -> float:
    """The lowest threshold that judges the most images rightly. `whole` allows only counts."""
    levels = np.unique(scores)
    candidates = np.concatenate([levels[:1] - 1, (levels[:-1] + levels[1:]) / 2, levels[-1:] + 1])
    if whole:
        candidates = np.unique(np.ceil(np.append(levels, 0).clip(0)))
    passed, missed = (
        np.searchsorted(np.sort(scores[defective == d]), candidates, "right") for d in (False, True)
    )
    return float(candidates[np.argmax(passed - missed)]) + 0.0


def thresholds_of(experiment: Experiment, runs: Runs, protocol: Protocol) -> np.ndarray | None:
    """(seeds, folds), or None where some fold had too few images to calibrate."""
    if protocol == "oracle":
        whole = rules.counts_windows(experiment.config)
        defective = np.array([sample.defective for sample in experiment.test])
        by_seed = np.array(_pooled(runs, lambda run: run.scores))
        best = [most_accurate(scores, defective, whole=whole) for scores in by_seed]
        return np.repeat(np.array(best)[:, None], len(runs[0]), axis=1)
    rule = experiment.rule(protocol)
    if any(rule not in run.thresholds for folds in runs for run in folds):
        return None
    return np.array([[run.thresholds[rule][0] for run in folds] for folds in runs])


def is_flagged(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """By the same decision as a detector makes."""
    return np.asarray(decide(scores, thresholds)) == Verdict.DEFECTIVE


@dataclasses.dataclass(frozen=True)
class Predictions:
    """A view of an experiment's runs, with the test images of all folds in one sequence.

    Attributes:
        rule: The key of the runs' thresholds and regions, for the metrics that need them.
        thresholds: (seeds, folds), for the metrics that need them.
        defective: (images,)
        chosen: (images,): those to measure.
        control: The same for the row that this one is compared with, if there is one.
    """

    runs: Runs
    config: Config
    rule: str
    thresholds: np.ndarray
    defective: np.ndarray
    chosen: np.ndarray
    control: "Predictions | None" = None

    def pooled(self, field: Callable[[Run], Iterable[Value]]) -> list[list[Value]]:
        """By seed and image: a field that has an entry for each of a run's test images."""
        return _pooled(self.runs, field)

    @functools.cached_property
    def fold_of_image(self) -> np.ndarray:
        """(images,)"""
        folds = self.runs[0]
        return np.repeat(np.arange(len(folds)), [len(run.scores) for run in folds])

    @property
    def scores(self) -> np.ndarray:
        """(seeds, images)"""
        return np.array(self.pooled(lambda run: run.judged(self.rule)))

    @property
    def image_thresholds(self) -> np.ndarray:
        """(seeds, images)"""
        return self.thresholds[:, self.fold_of_image]

    @property
    def flagged(self) -> np.ndarray:
        """(seeds, images)"""
        return is_flagged(self.scores, self.image_thresholds)

    def images(self, *, defective: bool) -> np.ndarray:
        """The positions of the chosen images that are defective, or that are good."""
        return np.flatnonzero(self.chosen & (self.defective == defective))
