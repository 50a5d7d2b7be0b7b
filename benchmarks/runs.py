"""A run: one method, fitted to one category at one seed, and its saved scores."""

import dataclasses
import json
import statistics
from pathlib import Path

import jax

from data_pipelines import atomic
from data_pipelines.category import Category
from data_pipelines.images import read_pixels
from data_pipelines.method import Config, Method
from data_pipelines.preprocessing import Preprocessing, require_comparable
from inspection import detector
from inspection.fingerprints import fingerprint, toolchain_fingerprint
from inspection.hardware import describe_device
from inspection.stopwatch import Stopwatch


@dataclasses.dataclass(frozen=True)
class Job:
    """A run to be made. Creating it checks that the images suit the config."""

    category: Category
    method_name: str
    method: Method
    config: Config
    seed: int

    def __post_init__(self) -> None:
        self.preprocessing.require_patch_fits(
            self.category.images, patch_size=self.config.patch_size
        )
        require_comparable(self.category.train, [sample.image for sample in self.category.test])

    @property
    def label(self) -> str:
        return f"{self.category.name}, {self.method.title}, seed {self.seed}"

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing.for_training(
            self.category.train, working_size=self.config.working_size
        )

    @property
    def identity(self) -> str:
        return fingerprint(
            toolchain_fingerprint(
                __name__, self.method.fit.__module__, self.method.score.__module__
            ),
            [image.digest for image in self.category.train],
            [sample.image.digest for sample in self.category.test],
            self.config,
            self.seed,
        )


@dataclasses.dataclass(frozen=True)
class Run:
    """All that a table needs of a run.

    Attributes:
        scores: One for each test image, in the category's order.
        map_means: The mean of each test image's anomaly map.
        held_out: The calibration images, as positions among the training images.
        infer_ms: The median time from a test image's pixels to its verdict and map.
    """

    scores: list[float]
    map_means: list[float]
    held_out: list[int]
    held_out_scores: list[float]
    threshold: float | None
    false_alarm_rate: float | None
    train_seconds: float
    compile_seconds: float
    infer_ms: float
    device: str


def _compute(job: Job, cache_dir: Path) -> Run:
    train = job.category.train
    fitted = detector.fit(
        job.method, job.config, train, seed=job.seed, cache_dir=cache_dir, label=job.label
    )
    scores, map_means, timings = [], [], []
    for sample in job.category.test:
        pixels = read_pixels(sample.image.path)
        with Stopwatch() as stopwatch:
            prediction = jax.block_until_ready(fitted.predict(pixels))
            timings.append(stopwatch.read())
        scores.append(detector.finite_score(prediction, sample.image.path))
        map_means.append(float(prediction.scores.anomaly_map.mean()))
    threshold, false_alarm_rate = fitted.calibration or (None, None)
    positions = {image.path: position for position, image in enumerate(train)}
    return Run(
        scores=scores,
        map_means=map_means,
        held_out=[positions[path] for path in fitted.held_out],
        held_out_scores=list(fitted.held_out.values()),
        threshold=threshold,
        false_alarm_rate=false_alarm_rate,
        train_seconds=fitted.training.run_seconds,
        compile_seconds=fitted.training.compile_seconds,
        infer_ms=1000 * statistics.median(timing.run_seconds for timing in timings),
        device=describe_device(),
    )


def run(job: Job, cache_dir: Path) -> Run:
    """The job's run, from the cache if it is there."""
    path = cache_dir / "runs" / f"{job.identity}.json"
    try:
        return Run(**json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        pass  # Absent or damaged: either way it is made again.
    result = _compute(job, cache_dir)
    atomic.write_files({path: json.dumps(dataclasses.asdict(result))})
    return result
