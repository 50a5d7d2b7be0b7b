"""Making a run: fit, inspect every test image, and keep what tables and figures need."""

import dataclasses
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np

from benchmarks.run import minimum_area
from benchmarks.run.jobs import Job
from data_pipelines.datasets.category import Sample
from data_pipelines.transforms.patches import patch_origins
from flawbench_core.method import Scores, Thresholds
from inspection import default_fit, detector, regions
from inspection.metrics import pixel_metrics
from inspection.regions import enlarge
from inspection.runtime.devices import describe_device, in_each_process
from inspection.runtime.stopwatch import Stopwatch
from inspection.training.checkpoints import Curve


def choose_examples(test: Sequence[Sample], scores: Sequence[float]) -> list[int]:
    """Of each kind of defect, the median and the lowest score; of good images, the highest.

    So a kind with any miss or false alarm shows one.
    """
    chosen: list[int] = []
    for kind in sorted({sample.kind for sample in test}):
        ranked = sorted((i for i, s in enumerate(test) if s.kind == kind), key=scores.__getitem__)
        if test[ranked[0]].defective:
            chosen += dict.fromkeys([ranked[len(ranked) // 2], ranked[0]])
        else:
            chosen.append(ranked[-1])
    return sorted(chosen, key=lambda index: not test[index].defective)


def _bytes(picture: object) -> np.ndarray:
    return np.rint(255 * np.asarray(picture)).astype(np.uint8)


def example_pictures(
    image: np.ndarray, scores: Scores, outline: np.ndarray | None, truth: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Those of an image's pictures that the method gives, all at the working resolution."""
    kept = {"image": _bytes(image)}
    for name, marks in (("truth", truth), ("outline", outline)):
        if marks is not None:
            kept[name] = enlarge(marks, image.shape) >= 0.5
    if scores.reconstruction:
        kept["reconstruction"], kept["difference"] = map(_bytes, scores.reconstruction)
    if scores.windows:
        kept["windows"] = np.asarray(scores.windows.log_odds)
    if scores.segments:
        worst = np.unravel_index(np.argmax(scores.patches), scores.patches.shape)
        thresholds = np.asarray(scores.segments.thresholds)[worst]
        kept["levels"] = np.searchsorted(thresholds, np.rint(scores.anomaly_map)).astype(np.uint8)
    else:
        kept["map"] = np.asarray(scores.anomaly_map)
    return kept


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
        pixel_counts: (images, 3, bins), from `pixel_metrics.count_pixels`.
        thresholds: By rule: the threshold and the pixel threshold.
        overlaps: By rule: (images, 3), from `pixel_metrics.overlap`.
        areas: By rule: (images, 3), from `pixel_metrics.match_areas`.
        held_out: The calibration images, as positions among the good training images.
        held_out_area_scores: For each of those, like `area_scores`.
        infer_ms: The median time from a test image's pixels to its verdict and map.
        examples: A few test images' pictures, from `example_pictures`.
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


def _errors(image: np.ndarray, scores: Scores) -> tuple[float, float]:
    if not scores.reconstruction:
        return np.nan, np.nan
    rebuilt, difference = scores.reconstruction
    if rebuilt.shape != image.shape:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None]
    return float(difference.mean()), float(np.mean((255 * (image - rebuilt)) ** 2))


def _clusters(job: Job, fitted: detector.Detector) -> dict[str, np.ndarray]:
    if not job.method.clusters:
        return {}
    good = [sample for sample in job.category.test if not sample.defective][:_CLUSTERED_IMAGES]
    images = (fitted.preprocessing(sample.image.pixels()) for sample in good)
    if not good:
        return {}
    found = [job.method.clusters(job.config, fitted.state, jax.device_put(x)) for x in images]
    vectors, soft_assignments = (np.concatenate(parts) for parts in zip(*found, strict=True))
    return {"vectors": vectors, "soft_assignments": soft_assignments}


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


def evaluate(job: Job, cache_dir: Path) -> Run:
    train, test, has_masks = job.category.train, job.category.test, job.category.has_masks
    held_out_area_scores: list[float] = []
    if job.by_default:
        fitted = default_fit.fit(job.prepared, cache_dir=cache_dir, label=job.label).detector
    else:
        fitted = detector.fit(
            job.prepared,
            cache_dir=cache_dir,
            label=job.label,
            watch=lambda found: held_out_area_scores.extend(_area_score(job, found.anomaly_map)),
        )
    thresholds = {} if job.constant is None else {"constant": job.constant}
    if held_out_area_scores:
        thresholds["area"] = Thresholds(*[max(held_out_area_scores)] * 2)
    if calibration := fitted.calibration:
        calibrated = {"calibrated": calibration.thresholds}
        # Pictures show the first rule. A classifier's constant is only a guess.
        thresholds = calibrated | thresholds if job.method.supervised else thresholds | calibrated

    def predict(state: Any, sample: Sample) -> tuple[np.ndarray, Scores, float]:
        pixels, own = sample.image.pixels(), fitted.with_state(state)
        with Stopwatch(alone=True) as stopwatch:
            prediction = jax.block_until_ready(own.predict(pixels))
            seconds = stopwatch.read().run_seconds
        detector.finite_score(prediction, sample.image.path)
        return fitted.preprocessing(pixels), jax.device_get(prediction.scores), seconds

    def inspect(
        samples: Sequence[Sample],
    ) -> Iterator[tuple[np.ndarray, Scores, dict[str, np.ndarray], float]]:
        """Each image as the method saw it, its scores, its regions by rule, and the seconds."""
        predictions = in_each_process(predict, fitted.state, samples)
        for sample, (image, found, seconds) in zip(samples, predictions, strict=True):
            shape = (sample.image.height, sample.image.width)
            outlines = {
                rule: _outline(job, rule, found, shape, pair) for rule, pair in thresholds.items()
            }
            yield image, found, outlines, seconds

    scores, maps, errors, patch_scores, patch_shares, timings = [], [], [], [], [], []
    overlaps: dict[str, list[pixel_metrics.Overlap]] = {rule: [] for rule in thresholds}
    areas: dict[str, list[pixel_metrics.Areas]] = {rule: [] for rule in thresholds}
    for sample, (image, found, outlines, seconds) in zip(test, inspect(test), strict=True):
        scores.append(float(found.image))
        maps.append(np.asarray(found.anomaly_map))
        errors.append(_errors(image, found))
        patch_scores.append(np.ravel(found.patches))
        timings.append(seconds)
        if not has_masks:
            continue
        truth = _truth(sample)
        patch_shares.append(_patch_shares(job, truth))
        for rule, outline in outlines.items():
            overlaps[rule].append(pixel_metrics.overlap(outline, truth))
            areas[rule].append(pixel_metrics.match_areas(outline, truth))

    area_scores = [level for plane in maps for level in _area_score(job, plane)]
    edges = pixel_metrics.bin_edges(maps)
    pixel_counts = [
        pixel_metrics.count_pixels(regions.enlarge(anomaly_map, truth.shape), truth, edges)
        for anomaly_map, truth in zip(maps, map(_truth, test), strict=True)
        if has_masks
    ]
    shown, chosen = [], list(choose_examples(test, area_scores or scores))
    inspected = inspect([test[index] for index in chosen])
    for index, (image, found, outlines, _) in zip(chosen, inspected, strict=True):
        outline_shown = next(iter(outlines.values()), None)
        truth_shown = _truth(test[index]) if has_masks else None
        pictures = example_pictures(image, found, outline_shown, truth_shown)
        shown.append({"index": index, **pictures})

    positions = {image.path: position for position, image in enumerate(train.good)}
    return Run(
        scores=scores,
        area_scores=area_scores,
        map_means=[float(anomaly_map.mean()) for anomaly_map in maps],
        ssim_errors=[ssim for ssim, _ in errors],
        squared_errors=[squared for _, squared in errors],
        patch_scores=patch_scores,
        patch_shares=patch_shares,
        pixel_counts=np.array(pixel_counts),
        thresholds={rule: list(map(float, pair)) for rule, pair in thresholds.items()},
        overlaps={rule: np.array(rows) for rule, rows in overlaps.items()},
        areas={rule: np.array(rows) for rule, rows in areas.items()},
        held_out=[positions[path] for path in fitted.held_out],
        held_out_scores=[good.score for good in fitted.held_out.values()],
        held_out_area_scores=held_out_area_scores,
        false_alarm_rate=calibration.false_alarm_rate if calibration else None,
        train_seconds=fitted.training.run_seconds,
        compile_seconds=fitted.training.compile_seconds,
        calibration_seconds=fitted.calibrating.run_seconds,
        model_bytes=sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(fitted.state)),
        infer_ms=1000 * statistics.median(timings),
        device=describe_device(),
        curves=fitted.curves,
        examples=shown,
        clusters=_clusters(job, fitted),
        usage=job.method.usage(fitted.state)._asdict() if job.method.usage else {},
    )
