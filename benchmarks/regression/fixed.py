"""Saved models, which are never retrained.

A network that trains with a fault learns to make up for it, as for swapped wavelet bands. These
can't. They are of format version 1, and so also show that such a model still opens.
"""

import collections
import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

import inspection
from benchmarks.regression.expectations import Case, Figures
from data_pipelines.datasets.category import Category
from inspection.metrics.evaluator import Evaluator
from inspection.regions import enlarge

FOLDER = Path(__file__).with_name("models")
# Each model's method, and the demo category that it was fitted to.
MODELS = {"sae_dec": "demo_mesh", "tsdnet_fused": "demo_labelled"}


def _measure(method: str, category: Category, seed: int) -> Figures:
    del seed
    results = inspection.load(FOLDER / method).predict([x.image.path for x in category.test])
    found: dict[str, list[float]] = collections.defaultdict(list)
    with Evaluator() as evaluator:
        for index, (sample, result) in enumerate(zip(category.test, results, strict=True)):
            if result.mask is None or (anomaly_map := result.anomaly_map) is None:
                raise inspection.FlawbenchError(result.error)
            kind, due = ("defect", "defective") if sample.defective else ("good", "good")
            found[f"{kind}_score"].append(result.score)
            found[f"{kind}_accuracy"].append(result.verdict == due)
            if sample.mask:
                truth = sample.mask.marks()
                found["map_on_defects"].append(enlarge(anomaly_map, truth.shape)[truth].mean())
                evaluator.add(index, result.score, anomaly_map, {"saved": result.mask}, truth)
        iou = evaluator.region_metrics("saved")["iou"]
    return {name: float(np.mean(values)) for name, values in found.items()} | {"iou": iou}


def cases(demo: Callable[[str], Category]) -> list[Case]:
    """`demo` loads a demo category by its name."""
    return [
        Case("fixed", name, method, functools.partial(_measure, method, demo(name)))
        for method, name in MODELS.items()
    ]
