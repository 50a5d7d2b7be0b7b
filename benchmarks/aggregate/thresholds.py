"""Each protocol's decision thresholds for a line's trials."""

from collections.abc import Sequence

import numpy as np

from anomaly.baselines.config import BaselineConfig
from benchmarks.aggregate.predictions import PooledRun
from benchmarks.run.plan import Experiment, paper_threshold
from benchmarks.spec import FROM_GOOD_IMAGES, Protocol
from classifiers.tsdnet.config import TsdnetConfig
from inspection.registry import find_method


def _has_area_rule(experiment: Experiment) -> bool:
    return isinstance(experiment.config, BaselineConfig)


def own_protocol(experiment: Experiment) -> Protocol | None:
    """The protocol of the rule that the method or its paper brings, if there is one."""
    if (
        _has_area_rule(experiment)
        or paper_threshold(experiment.dataset, experiment.row.method, experiment.config) is not None
    ):
        return "paper"
    return "fixed" if find_method(experiment.row.method).fixed_thresholds else None


def rule_of(experiment: Experiment, protocol: Protocol) -> str:
    """The key under which the line's runs hold the protocol's thresholds and regions, if any."""
    if protocol in ("paper", "fixed"):
        return "area" if _has_area_rule(experiment) else "constant"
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


def by_fold(
    experiment: Experiment, pooled_runs: Sequence[PooledRun], protocol: Protocol
) -> np.ndarray | None:
    """(seeds, folds), or None where some fold had too few images to calibrate."""
    if protocol == "oracle":
        counts = isinstance(experiment.config, TsdnetConfig) and experiment.config.rule != "peak"
        defective = np.array([sample.defective for sample in experiment.test])
        best = [
            most_accurate(np.array(t.pooled.scores), defective, whole=counts) for t in pooled_runs
        ]
        return np.repeat(np.array(best)[:, None], len(pooled_runs[0].runs), axis=1)
    rule = rule_of(experiment, protocol)
    if any(rule not in pooled_run.rules for pooled_run in pooled_runs):
        return None
    return np.array([[run.thresholds[rule][0] for run in t.runs] for t in pooled_runs])
