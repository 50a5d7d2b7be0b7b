"""Every metric that a table can show, from saved runs. Nothing here trains or scores."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Literal

import numpy as np

from benchmarks import local_measures
from benchmarks.evaluation import Run
from benchmarks.evidence import Evidence
from data_pipelines.stages import Usage
from inspection import metrics
from inspection.metrics import Estimate

_TP, _FP, _FN = range(3)


def _accuracy(evidence: Evidence, *, of_defective: tuple[bool, ...]) -> Estimate | None:
    images = evidence.chosen & np.isin(evidence.defective, of_defective)
    is_right = evidence.flagged == evidence.defective
    return metrics.accuracy(is_right[:, images]) if images.any() else None


def _resampled_accuracy(evidence: Evidence, *, defective: bool) -> Estimate | None:
    if not len(images := evidence.images(defective=defective)):
        return None
    is_right = (evidence.flagged == defective)[:, images]
    return metrics.resampled(lambda sums: sums / len(images), list(is_right), np.zeros(len(images)))


def _gain(evidence: Evidence, *, of: Callable[[Evidence], Estimate | None]) -> Estimate | None:
    """`of` must give a bootstrap's estimate."""
    own, control = of(evidence), of(evidence.control) if evidence.control else None
    return metrics.paired_difference(own, control) if own and control else None


def _mistakes(evidence: Evidence, *, defective: bool) -> Estimate | None:
    images = evidence.images(defective=defective)
    is_wrong = evidence.flagged != defective
    return metrics.accuracy(is_wrong[:, images]) if len(images) else None


def _flagged_by_fold(evidence: Evidence, *, defective: bool) -> np.ndarray:
    """(seeds, folds): the share of each fold's good or defective test images that is flagged."""
    images = evidence.images(defective=defective)
    flagged = evidence.flagged[:, images]
    folds = evidence.trials[0].fold_of_image[images]
    return np.stack([flagged[:, folds == fold].mean(axis=1) for fold in np.unique(folds)], axis=1)


def _mean_of_folds(evidence: Evidence, *, defective: bool) -> Estimate:
    return metrics.mean(_flagged_by_fold(evidence, defective=defective), most=1.0)


def _worst_fold(evidence: Evidence, *, defective: bool) -> Estimate:
    shares = _flagged_by_fold(evidence, defective=defective)
    worst = shares.min(axis=1) if defective else shares.max(axis=1)
    return Estimate(tuple(worst.tolist()), shares.shape[1], None, None)


def _of_a_model(evidence: Evidence, *, amount: Callable[[Run], float]) -> Estimate:
    """Under cross-validation, the mean over the folds."""
    amounts = [[amount(run) for run in trial.runs] for trial in evidence.trials]
    return Estimate(tuple(np.mean(amounts, axis=1).tolist()), len(amounts[0]), None, None)


def _ranking(
    evidence: Evidence, *, metric: Callable[[np.ndarray, np.ndarray], Estimate]
) -> Estimate | None:
    scores, defective = evidence.scores[:, evidence.chosen], evidence.defective[evidence.chosen]
    return metric(scores, defective) if len(set(defective)) == 2 else None


def _outcomes(evidence: Evidence, *, of_areas: bool) -> np.ndarray:
    """(3, seeds): true positives, false positives and false negatives."""
    if of_areas:
        counts = np.array([run.areas[evidence.rule] for run in evidence.runs])
    else:
        flagged, truth = evidence.flagged, evidence.defective
        counts = np.stack([flagged & truth, flagged & ~truth, ~flagged & truth], axis=-1)
    return np.asarray(counts[:, evidence.chosen].sum(axis=1).T)


def _outcome_count(evidence: Evidence, *, outcome: int, of_areas: bool) -> Estimate:
    by_seed = _outcomes(evidence, of_areas=of_areas)[outcome]
    return Estimate(tuple(by_seed.tolist()), int(evidence.chosen.sum()), None, None)


def _share_of_true(evidence: Evidence, *, against: int, of_areas: bool) -> Estimate | None:
    outcomes = _outcomes(evidence, of_areas=of_areas)
    return metrics.rate(outcomes[_TP], outcomes[_TP] + outcomes[against])


def _usage(evidence: Evidence, *, amount: Callable[[Usage], float]) -> Estimate | None:
    if not evidence.runs[0].usage:
        return None
    return _of_a_model(evidence, amount=lambda run: amount(Usage(**run.usage)))


def _error(evidence: Evidence, *, errors: Callable[[Run], list[float]]) -> Estimate | None:
    values = np.array([errors(run) for run in evidence.runs])[:, evidence.images(defective=False)]
    return metrics.mean(values) if values.size and np.isfinite(values).all() else None


def _threshold(evidence: Evidence) -> Estimate:
    by_seed = tuple(evidence.thresholds.mean(axis=1).tolist())
    return Estimate(by_seed, len(evidence.runs[0].held_out), None, None)


def _ssim_weight(evidence: Evidence) -> Estimate:
    return Estimate((vars(evidence.config)["ssim_weight"],), int(evidence.chosen.sum()), None, None)


@dataclasses.dataclass(frozen=True)
class Measure:
    """A metric.

    Attributes:
        estimate: Gives None where the chosen images can't give the metric.
        style: A `share` is a percentage with no count behind it.
            A `gain` is a row's figure less that of its control.
            A `setting` or a `size` does not depend on the test images.
        level: What the table's file of scores must hold for the metric to be recomputed.
            Every level but `image` needs masks.
    """

    estimate: Callable[[Evidence], Estimate | None]
    style: Literal["rate", "share", "fraction", "gain", "amount", "count", "setting", "size"]
    level: Literal["image", "patch", "pixel", "area"] = "image"


_with = functools.partial


def _outcome_measures(prefix: str, level: Literal["image", "area"]) -> dict[str, Measure]:
    count, share = (_with(f, of_areas=level == "area") for f in (_outcome_count, _share_of_true))
    return {
        f"{prefix}tp": Measure(_with(count, outcome=_TP), "count", level),
        f"{prefix}fp": Measure(_with(count, outcome=_FP), "count", level),
        f"{prefix}fn": Measure(_with(count, outcome=_FN), "count", level),
        f"{prefix}recall": Measure(_with(share, against=_FN), "rate", level),
        f"{prefix}precision": Measure(_with(share, against=_FP), "rate", level),
    }


_GOOD_ACCURACY = Measure(_with(_accuracy, of_defective=(False,)), "rate")
_DEFECT_ACCURACY = Measure(_with(_accuracy, of_defective=(True,)), "rate")
MEASURES = {
    "good_accuracy": _GOOD_ACCURACY,
    "defect_accuracy": _DEFECT_ACCURACY,
    "tnr": _GOOD_ACCURACY,
    "tpr": _DEFECT_ACCURACY,
    "fpr": Measure(_with(_mistakes, defective=False), "rate"),
    "fnr": Measure(_with(_mistakes, defective=True), "rate"),
    "mean_fpr": Measure(_with(_mean_of_folds, defective=False), "share"),
    "highest_fpr": Measure(_with(_worst_fold, defective=False), "share"),
    "mean_tpr": Measure(_with(_mean_of_folds, defective=True), "share"),
    "lowest_tpr": Measure(_with(_worst_fold, defective=True), "share"),
    "promised_fpr": Measure(_with(_of_a_model, amount=lambda r: r.false_alarm_rate or 0), "share"),
    "fit_seconds": Measure(
        _with(_of_a_model, amount=lambda r: r.train_seconds + r.calibration_seconds), "size"
    ),
    "infer_ms": Measure(_with(_of_a_model, amount=lambda r: r.infer_ms), "size"),
    "model_megabytes": Measure(_with(_of_a_model, amount=lambda r: r.model_bytes / 1e6), "setting"),
    "accuracy": Measure(_with(_accuracy, of_defective=(False, True)), "rate"),
    "image_auroc": Measure(_with(_ranking, metric=metrics.auroc), "fraction"),
    "average_precision": Measure(_with(_ranking, metric=metrics.average_precision), "fraction"),
    **_outcome_measures("", "image"),
    **_outcome_measures("area_", "area"),
    "reconstruction_error": Measure(_with(_error, errors=lambda run: run.ssim_errors), "fraction"),
    "squared_error": Measure(_with(_error, errors=lambda run: run.squared_errors), "amount"),
    "patch_good_accuracy": Measure(
        _with(local_measures.patch_accuracy, defective=False), "rate", "patch"
    ),
    "patch_defect_accuracy": Measure(
        _with(local_measures.patch_accuracy, defective=True), "rate", "patch"
    ),
    "patch_auroc": Measure(local_measures.patch_auroc, "fraction", "patch"),
    "clean_patch_auroc": Measure(local_measures.clean_patch_auroc, "fraction", "patch"),
    "iou": Measure(_with(local_measures.regions, by_region=False), "fraction", "pixel"),
    "overlap": Measure(_with(local_measures.regions, by_region=True), "fraction", "pixel"),
    "pixel_auroc": Measure(_with(local_measures.pixel_area, by_region=False), "fraction", "pixel"),
    "aupro": Measure(_with(local_measures.pixel_area, by_region=True), "fraction", "pixel"),
    "defective_windows": Measure(_with(_usage, amount=lambda u: u.defective_windows), "size"),
    "good_windows": Measure(_with(_usage, amount=lambda u: u.good_windows), "size"),
    "training_pixels": Measure(_with(_usage, amount=lambda u: u.training_pixels), "size"),
    "source_pixels": Measure(_with(_usage, amount=lambda u: u.source_pixels), "size"),
    "pixel_ratio": Measure(
        _with(_usage, amount=lambda u: u.source_pixels / u.training_pixels), "setting"
    ),
    "threshold": Measure(_threshold, "setting"),
    "ssim_weight": Measure(_ssim_weight, "setting"),
}
_RESAMPLED: dict[str, Callable[[Evidence], Estimate | None]] = {
    "good_accuracy": _with(_resampled_accuracy, defective=False),
    "defect_accuracy": _with(_resampled_accuracy, defective=True),
    "image_auroc": local_measures.resampled_image_auroc,
    **{name: MEASURES[name].estimate for name in ("clean_patch_auroc", "aupro", "iou")},
}
MEASURES |= {
    f"{name}_gain": Measure(_with(_gain, of=estimate), "gain", MEASURES[name].level)
    for name, estimate in _RESAMPLED.items()
}
