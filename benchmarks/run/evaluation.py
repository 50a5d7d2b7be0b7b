"""Making a run: fit, inspect every test image, and keep what tables and figures need."""

import dataclasses
import functools
import statistics
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np

from benchmarks.published import minimum_area
from benchmarks.run.examples import Examples, pictures_of
from benchmarks.run.jobs import Job
from data_pipelines.datasets.category import Sample
from data_pipelines.transforms.patches import patch_origins
from flawbench_core.method import Clusters, Scores, Thresholds
from inspection import default_fit, detector, regions
from inspection.detector import Detector
from inspection.metrics.evaluator import Evaluator, scratch_folder
from inspection.runtime.devices import describe_device, in_each_process
from inspection.runtime.stopwatch import Stopwatch
from inspection.training.checkpoints import Curve

_CLUSTERED_IMAGES = 16


@dataclasses.dataclass(frozen=True)
class Run:
    """The measurements of a job. Lists have an entry for each test image unless noted.

    A rule is `constant`, `area` (MVTec's) or `calibrated`, and is present where the job has its
    threshold. For a category without masks, what is measured against them is empty.

    Attributes:
        area_scores: What the rule `area` judges in place of `scores`. Empty without that rule.
        ssim_errors: The mean of 1 - SSIM against the reconstruction; NaN without one.
        squared_errors: Likewise, on a scale of 0 to 255.
        patch_shares: How much of each patch the true mask covers.
        pixel_counts: (images, 3, bins), from `Evaluator.pixel_counts`.
        thresholds: By rule: the threshold and the pixel threshold.
        overlaps: By rule: (images, 3), from `Evaluator.overlaps`.
        areas: By rule: (images, 3), from `Evaluator.areas`.
        held_out: The calibration images, as positions among the good training images.
        held_out_area_scores: For each of those, like `area_scores`.
        infer_ms: The median time from a test image's pixels to its verdict and map.
        examples: A few test images' pictures, from `Examples.chosen`.
        clusters: Latent "vectors" of good test images and their "soft_assignments", if any.
        usage: The fields of the method's `Usage`, if it has one.
    """

    scores: list[float]
    area_scores: list[float]
    map_means: list[float]
    ssim_errors: list[float]
    squared_errors: list[float]
    patch_scores: list[np.ndarray]
    patch_shares: list[np.ndarray]
    pixel_counts: np.ndarray
    thresholds: dict[str, list[float]]
    overlaps: dict[str, np.ndarray]
    areas: dict[str, np.ndarray]
    held_out: list[int]
    held_out_scores: list[float]
    held_out_area_scores: list[float]
    false_alarm_rate: float | None
    train_seconds: float
    compile_seconds: float
    calibration_seconds: float
    model_bytes: int
    infer_ms: float
    device: str
    curves: dict[str, Curve]
    examples: list[dict[str, Any]]
    clusters: dict[str, np.ndarray]
    usage: dict[str, int]

    def judged(self, rule: str) -> list[float]:
        """The scores that a rule's threshold applies to."""
        return self.area_scores if rule == "area" else self.scores


def _truth(sample: Sample) -> np.ndarray:
    if sample.mask:
        return sample.mask.marks()
    return np.zeros((sample.image.height, sample.image.width), bool)


def _patch_shares(job: Job, truth: np.ndarray) -> np.ndarray:
    size = job.config.patch_size
    shares = job.preprocessing.resize(truth.astype(np.float32))
    origins = patch_origins(*shares.shape, size=size, stride=job.config.stride).reshape(-1, 2)
    return np.array([shares[top : top + size, left : left + size].mean() for top, left in origins])


def _reconstruction_errors(image: np.ndarray, scores: Scores) -> tuple[float, float]:
    if not scores.reconstruction:
        return np.nan, np.nan
    rebuilt, difference = scores.reconstruction
    if rebuilt.shape != image.shape:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None]
    return float(difference.mean()), float(np.mean((255 * (image - rebuilt)) ** 2))


def _joined(clusters: list[Clusters]) -> dict[str, np.ndarray]:
    if not clusters:
        return {}
    return dict(
        zip(Clusters._fields, map(np.concatenate, zip(*clusters, strict=True)), strict=True)
    )


def _area_score(job: Job, anomaly_map: jax.typing.ArrayLike) -> list[float]:
    """One score, or none for a method that the minimum-area rule does not judge."""
    if job.minimum_area is None:
        return []
    return [minimum_area.clearing_level(np.asarray(anomaly_map), share=job.minimum_area)]


def _outline(
    job: Job, rule: str, found: Scores, shape: tuple[int, ...], thresholds: Thresholds
) -> np.ndarray:
    if rule != "area" or job.minimum_area is None:
        return regions.outline(found, shape, thresholds)
    large = minimum_area.regions(
        np.asarray(found.anomaly_map), thresholds.image, share=job.minimum_area
    )
    return regions.enlarge(large, shape) >= 0.5


def _fit(job: Job, cache_dir: Path) -> tuple[Detector, list[float]]:
    """The detector, and its calibration images' scores under the minimum-area rule, if any."""
    if job.by_default:
        return default_fit.fit(job.prepared, cache_dir=cache_dir, label=job.label).detector, []
    area_scores: list[float] = []
    fitted = detector.fit(
        job.prepared,
        cache_dir=cache_dir,
        label=job.label,
        watch=lambda found: area_scores.extend(_area_score(job, found.anomaly_map)),
    )
    return fitted, area_scores


def _thresholds(job: Job, fitted: Detector, area_scores: list[float]) -> dict[str, Thresholds]:
    """By rule. Pictures show the first."""
    own = {} if job.constant is None else {"constant": job.constant}
    if area_scores:
        own["area"] = Thresholds(max(area_scores), max(area_scores))
    calibrated = {"calibrated": fitted.calibration.thresholds} if fitted.calibration else {}
    # A classifier's constant is only a guess.
    return calibrated | own if job.method.supervised else own | calibrated


def _predict(fitted: Detector, state: Any, sample: Sample) -> tuple[np.ndarray, Scores, float]:
    """The image as the method saw it, its scores, and the seconds from pixels to verdict."""
    pixels, own = sample.image.pixels(), fitted.with_state(state)
    with Stopwatch(alone=True) as stopwatch:
        prediction = jax.block_until_ready(own.predict(pixels))
        seconds = stopwatch.read().run_seconds
    detector.finite_score(prediction, sample.image.path)
    return prediction.image, jax.device_get(prediction.scores), seconds


def _inspect(job: Job, fitted: Detector, thresholds: dict[str, Thresholds]) -> dict[str, Any]:
    """The fields of a `Run` that come from the test images. Each is read and scored once."""
    test, has_masks = job.category.test, job.category.has_masks
    area_scores, map_means, errors, patch_scores, patch_shares, timings = [], [], [], [], [], []
    clusters: list[Clusters] = []
    predictions = in_each_process(functools.partial(_predict, fitted), fitted.state, test)
    with Evaluator() as evaluator, scratch_folder() as folder:
        examples = Examples(test, Path(folder))
        for index, (image, found, seconds) in enumerate(predictions):
            sample, score, anomaly_map = test[index], float(found.image), found.anomaly_map
            shape = (sample.image.height, sample.image.width)
            outlines = {x: _outline(job, x, found, shape, thresholds[x]) for x in thresholds}
            truth = _truth(sample) if has_masks else None
            evaluator.add(index, score, np.asarray(anomaly_map), outlines, truth)
            area_scores += _area_score(job, anomaly_map)
            map_means.append(float(anomaly_map.mean()))
            errors.append(_reconstruction_errors(image, found))
            patch_scores.append(np.ravel(found.patches))
            timings.append(seconds)
            if truth is not None:
                patch_shares.append(_patch_shares(job, truth))
            outline = next(iter(outlines.values()), None)
            examples.add(
                area_scores[-1] if area_scores else score,
                functools.partial(pictures_of, image, found, outline, truth),
            )
            if job.method.clusters and not sample.defective and len(clusters) < _CLUSTERED_IMAGES:
                latent = job.method.clusters(job.config, fitted.state, jax.device_put(image))
                clusters.append(jax.device_get(latent))
        return {
            "scores": list(evaluator.scores.values()),
            "area_scores": area_scores,
            "map_means": map_means,
            "ssim_errors": [ssim for ssim, _ in errors],
            "squared_errors": [squared for _, squared in errors],
            "patch_scores": patch_scores,
            "patch_shares": patch_shares,
            "pixel_counts": np.array(list(evaluator.pixel_counts())),
            "overlaps": {rule: evaluator.overlaps(rule) for rule in thresholds},
            "areas": {rule: evaluator.areas(rule) for rule in thresholds},
            "infer_ms": 1000 * statistics.median(timings),
            "examples": examples.chosen(),
            "clusters": _joined(clusters),
        }


def evaluate(job: Job, cache_dir: Path) -> Run:
    """Fits, calibrates and inspects. Training resumes from any checkpoints under `cache_dir`."""
    fitted, held_out_area_scores = _fit(job, cache_dir)
    thresholds = _thresholds(job, fitted, held_out_area_scores)
    positions = {image.path: position for position, image in enumerate(job.category.train.good)}
    return Run(
        **_inspect(job, fitted, thresholds),
        thresholds={rule: list(map(float, pair)) for rule, pair in thresholds.items()},
        held_out=[positions[path] for path in fitted.held_out],
        held_out_scores=[good.score for good in fitted.held_out.values()],
        held_out_area_scores=held_out_area_scores,
        false_alarm_rate=fitted.calibration.false_alarm_rate if fitted.calibration else None,
        train_seconds=fitted.training.run_seconds,
        compile_seconds=fitted.training.compile_seconds,
        calibration_seconds=fitted.calibrating.run_seconds,
        model_bytes=sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(fitted.state)),
        device=describe_device(),
        curves=fitted.curves,
        usage=job.method.usage(fitted.state)._asdict() if job.method.usage else {},
    )
