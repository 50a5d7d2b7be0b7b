"""Each protocol's decision thresholds for a line's trials."""

from collections.abc import Sequence

import numpy as np

from benchmarks import published
from benchmarks.declarations import Protocol
from benchmarks.plan import Line
from benchmarks.trials import Trial
from classifiers.tsdnet.config import TsdnetConfig
from inspection.registry import METHODS

RULES: dict[Protocol, str] = {"paper": "constant", "fixed": "constant", "calibrated": "calibrated"}


def constant_protocol(line: Line) -> Protocol | None:
    if published.threshold(line.dataset, line.row.method) is not None:
        return "paper"
    return "fixed" if METHODS[line.row.method].fixed_thresholds else None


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


def by_fold(line: Line, trials: Sequence[Trial], protocol: Protocol) -> np.ndarray | None:
    """(seeds, folds), or None where some fold had too few images to calibrate."""
    if protocol == "oracle":
        counts = isinstance(line.config, TsdnetConfig) and line.config.rule != "peak"
        defective = np.array([sample.defective for sample in line.test])
        best = [most_accurate(np.array(t.pooled.scores), defective, whole=counts) for t in trials]
        return np.repeat(np.array(best)[:, None], len(trials[0].runs), axis=1)
    if any(RULES[protocol] not in trial.rules for trial in trials):
        return None
    return np.array([[run.thresholds[RULES[protocol]][0] for run in t.runs] for t in trials])
