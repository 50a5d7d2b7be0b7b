"""Each protocol's decision thresholds for a line's trials."""

from collections.abc import Sequence

import numpy as np

from anomaly.baselines.config import BaselineConfig
from benchmarks.declarations import FROM_GOOD_IMAGES, Protocol
from benchmarks.plan import Line, paper_threshold
from benchmarks.trials import Trial
from classifiers.tsdnet.config import TsdnetConfig
from inspection.registry import METHODS


def _has_area_rule(line: Line) -> bool:
    return isinstance(line.config, BaselineConfig)


def own_protocol(line: Line) -> Protocol | None:
    """The protocol of the rule that the method or its paper brings, if there is one."""
    if (
        _has_area_rule(line)
        or paper_threshold(line.dataset, line.row.method, line.config) is not None
    ):
        return "paper"
    return "fixed" if METHODS[line.row.method].fixed_thresholds else None


def rule_of(line: Line, protocol: Protocol) -> str:
    """The key under which the line's runs hold the protocol's thresholds and regions, if any."""
    if protocol in ("paper", "fixed"):
        return "area" if _has_area_rule(line) else "constant"
    return "calibrated" if protocol in FROM_GOOD_IMAGES else ""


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
    rule = rule_of(line, protocol)
    if any(rule not in trial.rules for trial in trials):
        return None
    return np.array([[run.thresholds[rule][0] for run in t.runs] for t in trials])
