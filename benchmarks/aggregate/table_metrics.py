"""Every metric that a table can show, from saved runs. Nothing here trains or scores."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Literal

import numpy as np

from benchmarks.aggregate import local_metrics
from benchmarks.aggregate.predictions import Predictions
from benchmarks.published import rules
from benchmarks.run.evaluation import Run
from flawbench_core.method import Usage
from inspection.metrics import image_metrics
from inspection.metrics.image_metrics import Estimate

_TP, _FP, _FN = range(3)


def _accuracy(predictions: Predictions, *, of_defective: tuple[bool, ...]) -> Estimate | None:
    images = predictions.chosen & np.isin(predictions.defective, of_defective)
    is_right = predictions.flagged == predictions.defective
    return image_metrics.accuracy(is_right[:, images]) if images.any() else None


def _resampled_accuracy(predictions: Predictions, *, defective: bool) -> Estimate | None:
    if not len(images := predictions.images(defective=defective)):
        return None
    is_right = (predictions.flagged == defective)[:, images]
    return image_metrics.resampled(
        lambda sums: sums / len(images), list(is_right), np.zeros(len(images))
    )


def _gain(
    predictions: Predictions, *, of: Callable[[Predictions], Estimate | None]
) -> Estimate | None:
    """`of` must give a bootstrap's estimate."""
    own, control = of(predictions), of(predictions.control) if predictions.control else None
    return image_metrics.paired_difference(own, control) if own and control else None


def _mistakes(predictions: Predictions, *, defective: bool) -> Estimate | None:
    images = predictions.images(defective=defective)
    is_wrong = predictions.flagged != defective
    return image_metrics.accuracy(is_wrong[:, images]) if len(images) else None


def _flagged_by_fold(predictions: Predictions, *, defective: bool) -> np.ndarray:
    """(seeds, folds): the share of each fold's good or defective test images that is flagged."""
    images = predictions.images(defective=defective)
    flagged = predictions.flagged[:, images]
    folds = predictions.fold_of_image[images]
    return np.stack([flagged[:, folds == fold].mean(axis=1) for fold in np.unique(folds)], axis=1)


def _mean_of_folds(predictions: Predictions, *, defective: bool) -> Estimate:
    return image_metrics.mean(_flagged_by_fold(predictions, defective=defective), most=1.0)


def _worst_fold(predictions: Predictions, *, defective: bool) -> Estimate:
    shares = _flagged_by_fold(predictions, defective=defective)
    worst = shares.min(axis=1) if defective else shares.max(axis=1)
    return Estimate(tuple(worst.tolist()), shares.shape[1], None, None)


def _of_a_model(predictions: Predictions, *, amount: Callable[[Run], float]) -> Estimate:
    """Under cross-validation, the mean over the folds."""
    amounts = [[amount(run) for run in folds] for folds in predictions.runs]
    return Estimate(tuple(np.mean(amounts, axis=1).tolist()), len(amounts[0]), None, None)


def _ranking(
    predictions: Predictions, *, metric: Callable[[np.ndarray, np.ndarray], Estimate]
) -> Estimate | None:
    scores, defective = (
        predictions.scores[:, predictions.chosen],
        predictions.defective[predictions.chosen],
    )
    return metric(scores, defective) if len(set(defective)) == 2 else None


def _outcomes(predictions: Predictions, *, of_areas: bool) -> np.ndarray:
    """(3, seeds): true positives, false positives and false negatives."""
    if of_areas:
        counts = np.array(predictions.pooled(lambda run: run.areas[predictions.rule]))
    else:
        flagged, truth = predictions.flagged, predictions.defective
        counts = np.stack([flagged & truth, flagged & ~truth, ~flagged & truth], axis=-1)
    return np.asarray(counts[:, predictions.chosen].sum(axis=1).T)


def _outcome_count(predictions: Predictions, *, outcome: int, of_areas: bool) -> Estimate:
    by_seed = _outcomes(predictions, of_areas=of_areas)[outcome]
    return Estimate(tuple(by_seed.tolist()), int(predictions.chosen.sum()), None, None)


def _share_of_true(predictions: Predictions, *, against: int, of_areas: bool) -> Estimate | None:
    outcomes = _outcomes(predictions, of_areas=of_areas)
    return image_metrics.rate(outcomes[_TP], outcomes[_TP] + outcomes[against])


def _usage(predictions: Predictions, *, amount: Callable[[Usage], float]) -> Estimate | None:
    if not predictions.runs[0][0].usage:
        return None
    return _of_a_model(predictions, amount=lambda run: amount(Usage(**run.usage)))


def _error(predictions: Predictions, *, errors: Callable[[Run], list[float]]) -> Estimate | None:
    values = np.array(predictions.pooled(errors))[:, predictions.images(defective=False)]
    return image_metrics.mean(values) if values.size and np.isfinite(values).all() else None


def _threshold(predictions: Predictions) -> Estimate:
    by_seed = tuple(predictions.thresholds.mean(axis=1).tolist())
    return Estimate(by_seed, len(predictions.runs[0][0].held_out), None, None)


def _ssim_weight(predictions: Predictions) -> Estimate | None:
    if (ratio := rules.loss_ratio(predictions.config)) is None:
        return None
    return Estimate((ratio,), int(predictions.chosen.sum()), None, None)


@dataclasses.dataclass(frozen=True)
class Metric:
    """How a column's figure is computed and written.

    Attributes:
        estimate: Gives None where the chosen images can't give the metric.
        style: A `share` is a percentage with no count behind it.
            A `gain` is a row's figure less that of its control.
            A `setting` or a `size` does not depend on the test images.
        level: What the table's file of scores must hold for the metric to be recomputed.
            Every level but `image` needs masks.
    """

    estimate: Callable[[Predictions], Estimate | None]
    style: Literal["rate", "share", "fraction", "gain", "amount", "count", "setting", "size"]
    level: Literal["image", "patch", "pixel", "area"] = "image"


_with = functools.partial


def _outcome_metrics(prefix: str, level: Literal["image", "area"]) -> dict[str, Metric]:
    count, share = (_with(f, of_areas=level == "area") for f in (_outcome_count, _share_of_true))
    return {
        f"{prefix}tp": Metric(_with(count, outcome=_TP), "count", level),
        f"{prefix}fp": Metric(_with(count, outcome=_FP), "count", level),
        f"{prefix}fn": Metric(_with(count, outcome=_FN), "count", level),
        f"{prefix}recall": Metric(_with(share, against=_FN), "rate", level),
        f"{prefix}precision": Metric(_with(share, against=_FP), "rate", level),
    }


_GOOD_ACCURACY = Metric(_with(_accuracy, of_defective=(False,)), "rate")
_DEFECT_ACCURACY = Metric(_with(_accuracy, of_defective=(True,)), "rate")
METRICS = {
    "good_accuracy": _GOOD_ACCURACY,
    "defect_accuracy": _DEFECT_ACCURACY,
    "tnr": _GOOD_ACCURACY,
    "tpr": _DEFECT_ACCURACY,
    "fpr": Metric(_with(_mistakes, defective=False), "rate"),
    "fnr": Metric(_with(_mistakes, defective=True), "rate"),
    "mean_fpr": Metric(_with(_mean_of_folds, defective=False), "share"),
    "highest_fpr": Metric(_with(_worst_fold, defective=False), "share"),
    "mean_tpr": Metric(_with(_mean_of_folds, defective=True), "share"),
    "lowest_tpr": Metric(_with(_worst_fold, defective=True), "share"),
    "promised_fpr": Metric(_with(_of_a_model, amount=lambda r: r.false_alarm_rate or 0), "share"),
    "fit_seconds": Metric(
        _with(_of_a_model, amount=lambda r: r.train_seconds + r.calibration_seconds), "size"
    ),
    "infer_ms": Metric(_with(_of_a_model, amount=lambda r: r.infer_ms), "size"),
    "model_megabytes": Metric(_with(_of_a_model, amount=lambda r: r.model_bytes / 1e6), "setting"),
    "accuracy": Metric(_with(_accuracy, of_defective=(False, True)), "rate"),
    "image_auroc": Metric(_with(_ranking, metric=image_metrics.auroc), "fraction"),
    "average_precision": Metric(
        _with(_ranking, metric=image_metrics.average_precision), "fraction"
    ),
    **_outcome_metrics("", "image"),
    **_outcome_metrics("area_", "area"),
    "reconstruction_error": Metric(_with(_error, errors=lambda run: run.ssim_errors), "fraction"),
    "squared_error": Metric(_with(_error, errors=lambda run: run.squared_errors), "amount"),
    "patch_good_accuracy": Metric(
        _with(local_metrics.patch_accuracy, defective=False), "rate", "patch"
    ),
    "patch_defect_accuracy": Metric(
        _with(local_metrics.patch_accuracy, defective=True), "rate", "patch"
    ),
    "patch_auroc": Metric(local_metrics.patch_auroc, "fraction", "patch"),
    "clean_patch_auroc": Metric(local_metrics.clean_patch_auroc, "fraction", "patch"),
    "iou": Metric(_with(local_metrics.regions, by_region=False), "fraction", "pixel"),
    "overlap": Metric(_with(local_metrics.regions, by_region=True), "fraction", "pixel"),
    "pixel_auroc": Metric(_with(local_metrics.pixel_area, by_region=False), "fraction", "pixel"),
    "aupro": Metric(_with(local_metrics.pixel_area, by_region=True), "fraction", "pixel"),
    "defective_windows": Metric(_with(_usage, amount=lambda u: u.defective_windows), "size"),
    "good_windows": Metric(_with(_usage, amount=lambda u: u.good_windows), "size"),
    "training_pixels": Metric(_with(_usage, amount=lambda u: u.training_pixels), "size"),
    "source_pixels": Metric(_with(_usage, amount=lambda u: u.source_pixels), "size"),
    "pixel_ratio": Metric(
        _with(_usage, amount=lambda u: u.source_pixels / u.training_pixels), "setting"
    ),
    "threshold": Metric(_threshold, "setting"),
    "ssim_weight": Metric(_ssim_weight, "setting"),
}
_RESAMPLED: dict[str, Callable[[Predictions], Estimate | None]] = {
    "good_accuracy": _with(_resampled_accuracy, defective=False),
    "defect_accuracy": _with(_resampled_accuracy, defective=True),
    "image_auroc": local_metrics.resampled_image_auroc,
    **{name: METRICS[name].estimate for name in ("clean_patch_auroc", "aupro", "iou")},
}
METRICS |= {
    f"{name}_gain": Metric(_with(_gain, of=estimate), "gain", METRICS[name].level)
    for name, estimate in _RESAMPLED.items()
}
