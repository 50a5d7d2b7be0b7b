"""Small models, trained from an empty cache and measured by the code that makes the tables."""

import dataclasses
import functools
import statistics
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from benchmarks.aggregate.predictions import Predictions
from benchmarks.aggregate.table_metrics import METRICS
from benchmarks.published import rules
from benchmarks.regression.expectations import Case, Figures
from benchmarks.run import evaluation
from benchmarks.run.evaluation import Run
from benchmarks.run.jobs import Job, prepare_category
from data_pipelines.datasets.category import Category
from flawbench_core.config import Config, with_settings
from inspection.registry import find_method

Item = TypeVar("Item")

# Changes to the `quick` budget. A method that is not named here runs at that budget as it is.
_AUTOENCODER = {"crop_size": 32, "steps": 150, "kmeans_vectors": 2000}
# At its usual weight, the clustering loss moves nothing beyond the spread over seeds.
_CLUSTERED = _AUTOENCODER | {"dec_steps": 50, "dec_scale": 80.0}
_BOTTLENECK = {"steps": 900, "working_size": 256, "patch_size": 32, "stride": 28}
_SMALLER: dict[str, dict[str, object]] = {
    **{key: {**_AUTOENCODER} for key in ("sae", "iae")},
    **{key: {**_CLUSTERED} for key in ("sae_dec", "iae_dec")},
    **{key: {**_BOTTLENECK} for key in ("ae_ssim", "ae_l2")},
    **{key: {"steps": 500, "width": 8} for key in ("tsdnet", "tsdnet_raw", "tsdnet_fused")},
    "anogan": {"steps": 200, "patch_size": 16, "stride": 16, "working_size": 64},
    "cnn_dict": {"working_size": 128},
    "repair": {"steps": 200},
}
_METRICS = ("image_auroc", "aupro", "reconstruction_error")
# Enough to calibrate, with a fifth held out.
_GOOD, _DEFECTIVE, _TESTED = 50, 40, 40
_LAST_POINTS = 5


def small_config(method: str) -> Config:
    """The `quick` budget's, made smaller still for a built-in method."""
    return with_settings(find_method(method).budgets["quick"], _SMALLER.get(method, {}))


def _spaced(items: Sequence[Item], count: int) -> tuple[Item, ...]:
    places = np.linspace(0, len(items), min(count, len(items)), endpoint=False)
    return tuple(items[int(place)] for place in places)


def _reduced(category: Category) -> Category:
    train = (fold := category.folds()[0]).train
    good, defective = _spaced(train.good, _GOOD), _spaced(train.defective, _DEFECTIVE)
    test = (
        _spaced([x for x in fold.test if x.defective == d], _TESTED // 2) for d in (False, True)
    )
    files = dataclasses.replace(train, good=good, defective=defective)
    return dataclasses.replace(fold, train=files, test=sum(test, ()))


def _figures(job: Job, run: Run) -> Figures:
    """None rests on the threshold, the highest of a few scores, which rounding can move far."""
    defective = np.array([sample.defective for sample in job.category.test])
    everything = np.ones_like(defective)
    predictions = Predictions([[run]], job.config, "", np.empty((1, 0)), defective, everything)
    names = [x for x in _METRICS if job.category.has_masks or METRICS[x].level == "image"]
    figures = {name: x.value for name in names if (x := METRICS[name].estimate(predictions))}
    if run.held_out_area_scores:
        figures["area_score"] = statistics.mean(run.held_out_area_scores)
    tested = zip(job.category.test, run.scores, strict=True)
    figures["good_score"] = statistics.mean(x for sample, x in tested if not sample.defective)
    if run.held_out_scores:
        figures["calibrating_score"] = statistics.mean(run.held_out_scores)
    last = [point for curve in run.curves.values() for point in curve][-_LAST_POINTS:]
    if losses := [point["loss"] for point in last if "loss" in point]:
        figures["last_loss"] = statistics.mean(losses)
    if run.clusters:
        figures["top_assignment"] = float(run.clusters["soft_assignments"].max(axis=1).mean())
    return figures


def _measure(method: str, category: Category, seed: int) -> Figures:
    config = small_config(method)
    prepared = prepare_category(find_method(method), config, category, seed=seed)
    job = Job(f"{method}, seed {seed}", category, prepared, minimum_area=rules.minimum_area(config))
    with tempfile.TemporaryDirectory() as cache:
        return _figures(job, evaluation.evaluate(job, Path(cache)))


def _name(category: Category) -> str:
    """A copy without masks has fewer figures, so it must not take the place of one with them."""
    name = "{} {} of {}x{}".format(category.name, len(category.images), *max(category.stats.sizes))
    return name if category.has_masks else f"{name} without masks"


def cases(methods: Iterable[str], category: Category, *, synthetic: bool) -> list[Case]:
    """One for each method, on a part of the category's first fold."""
    name, reduced = category.name if synthetic else _name(category), _reduced(category)
    return [Case("retrained", name, x, functools.partial(_measure, x, reduced)) for x in methods]
