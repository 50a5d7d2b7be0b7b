"""A trial: one seed's runs over the folds of a split, read as one run over all their images."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.evaluation import Run
from benchmarks.plan import Line
from benchmarks.schedule import Outcomes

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
class Trial:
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
            agreements={r: np.concatenate([x.agreements[r] for x in runs]) for r in self.rules},
            areas={r: np.concatenate([x.areas[r] for x in runs]) for r in self.rules},
            **lists,
        )


def trials_of(line: Line, outcomes: Outcomes) -> list[Trial]:
    """The line's trial at each seed, or none unless all of its runs succeeded."""
    runs = {job: run for job in line.jobs if isinstance(run := outcomes[job], Run)}
    if not runs or len(runs) < len(line.jobs):
        return []
    return [Trial([run for job, run in runs.items() if job.seed == seed]) for seed in line.seeds]
