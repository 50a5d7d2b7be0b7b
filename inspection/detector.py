"""Fitting a method to images, and inspecting new ones with the result."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from data_pipelines.io.images import ImageFile
from data_pipelines.preprocessing import Preprocessing
from flawbench_core.config import Config
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import Method, Scores
from inspection.calibration import Calibration, GoodScore, Verdict, calibrate, decide
from inspection.runtime.devices import in_each_process
from inspection.runtime.progress import with_progress
from inspection.runtime.stopwatch import Stopwatch, Timing
from inspection.training.checkpoints import Curve
from inspection.training.loop import TrainingLoop
from inspection.training.preparation import Prepared

Watcher = Callable[[Scores], None]


# JAX keeps the code that it compiles for each shape: megabytes, and some of the process's limited
# memory maps. It can only drop all of it.
_MOST_SHAPES = 48
_compiled_shapes: set[tuple[int, ...]] = set()


def _placed(image: np.ndarray) -> jax.Array:
    """The image on the device. Too many different shapes clear JAX's caches."""
    if image.shape not in _compiled_shapes and len(_compiled_shapes) >= _MOST_SHAPES:
        _compiled_shapes.clear()
        jax.clear_caches()
    _compiled_shapes.add(image.shape)
    return jax.device_put(image)


class Prediction(NamedTuple):
    scores: Scores
    verdict: Verdict | None
    """None where there were too few good images to set a threshold."""
    image: np.ndarray
    """What the method saw: the pixels after preprocessing."""


@dataclasses.dataclass(frozen=True)
class Detector:
    """A fitted method.

    Attributes:
        held_out: The scores of good images that the method scored as it would a new one.
        training: How long training took, and `calibrating` how long those scores did.
        curves: The losses of each stage of training.
    """

    method: Method
    config: Config
    preprocessing: Preprocessing
    state: Any = dataclasses.field(repr=False)
    held_out: dict[Path, GoodScore] = dataclasses.field(default_factory=dict)
    calibration: Calibration | None = None
    training: Timing = dataclasses.field(default_factory=Timing)
    calibrating: Timing = dataclasses.field(default_factory=Timing)
    curves: dict[str, Curve] = dataclasses.field(default_factory=dict)

    def _score(self, image: np.ndarray, exclude_group: int | None) -> Scores:
        function, group = self.method.score, []
        if self.method.memory_bank and exclude_group is not None:
            function, group = self.method.memory_bank.score_without, [exclude_group]
        score = functools.partial(function, self.config, self.state)
        if not self.method.pads_to:
            return score(_placed(image), *group)
        (height, width, _), step = image.shape, self.method.pads_to(self.state)
        padded = np.pad(image, ((0, -height % step), (0, -width % step), (0, 0)), "symmetric")
        scores = score(_placed(padded), *group, shape=(height, width))
        # On the host, since JAX would compile a slice for each size.
        anomaly_map, support = jax.tree.map(
            lambda plane: np.asarray(plane)[:height, :width], (scores.anomaly_map, scores.support)
        )
        return scores._replace(anomaly_map=anomaly_map, support=support)

    def predict(self, pixels: np.ndarray, *, exclude_group: int | None = None) -> Prediction:
        """Inspects one image, as `read_pixels` gives it, without one stored group if asked."""
        image = self.preprocessing(pixels)
        scores = self._score(image, exclude_group)
        if self.calibration is None:
            return Prediction(scores, None, image)
        verdict = decide(scores.image, self.calibration.thresholds.image)
        return Prediction(scores, Verdict(int(verdict)), image)

    def with_state(self, state: Any) -> "Detector":
        """For a copy of the state on another device."""
        return dataclasses.replace(self, state=state)

    def score_good(
        self,
        images: Sequence[ImageFile],
        label: str,
        *,
        groups: Mapping[ImageFile, int] | None = None,
        watch: Watcher = lambda scores: None,
    ) -> dict[Path, GoodScore]:
        """Scores each image, without its own stored group if it is among `groups`."""

        def score(state: Any, image: ImageFile) -> Scores:
            exclude_group = (groups or {}).get(image)
            found = self.with_state(state).predict(image.pixels(), exclude_group=exclude_group)
            finite_score(found, image.path)
            return found.scores

        good, scored = {}, in_each_process(score, self.state, images)
        for image, scores in zip(with_progress(images, label), scored, strict=True):
            watch(scores)
            good[image.path] = GoodScore.of(float(scores.image), scores.anomaly_map)
        return good


def finite_score(prediction: Prediction, path: Path) -> float:
    """The image's score. One that is not finite is an error, since it would pass as good."""
    if not math.isfinite(score := float(prediction.scores.image)):
        raise FlawbenchError(f"the model's score for {path} is not a finite number")
    return score


def checkpoint_folder(cache_dir: Path) -> Path:
    return cache_dir / "checkpoints"


def train(prepared: Prepared, *, cache_dir: Path, label: str) -> Detector:
    """Training resumes from, or is replaced by, matching checkpoints under `cache_dir`."""
    method, config, training, _ = prepared
    loop = TrainingLoop(checkpoint_folder(cache_dir), identity=training.identity, label=label)
    detector = Detector(method, config, training.preprocessing, training.run(loop))
    return dataclasses.replace(detector, training=loop.timing, curves=loop.curves)


def fit(
    prepared: Prepared, *, cache_dir: Path, label: str, watch: Watcher = lambda scores: None
) -> Detector:
    """Trains, and calibrates on good images by the plain split-conformal rule.

    `watch` is shown what the model finds in each calibration image.
    """
    detector, split = train(prepared, cache_dir=cache_dir, label=label), prepared.split
    with Stopwatch() as stopwatch:
        scores = detector.score_good(
            split.calibration, f"{label}: calibrating", groups=split.groups, watch=watch
        )
        calibrating = stopwatch.read()
    calibration = calibrate(list(scores.values()))
    return dataclasses.replace(
        detector, held_out=scores, calibration=calibration, calibrating=calibrating
    )
