"""Fitting as `flawbench fit` does: no good image that looks defective is stored as normal."""

import dataclasses
import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from data_pipelines.images import ImageFile
from inspection import detector, outliers
from inspection.calibration import GoodScore
from inspection.detector import Detector
from inspection.preparation import Prepared
from inspection.stopwatch import Stopwatch

# With this many scores, a rate of 1% passes over the two highest. More would add little but time.
MOST_SCORED = 299
# Whatever is dropped from the store changes every score, so a few images are checked first.
_CHECKED_FIRST = 50
# Like defects hide each other. So the highest tenth are scored once more without any of them.
_RETRIED_SHARE, _FEWEST_RETRIED, _MOST_RETRIED = 0.1, 3, 10
# An image is scored without its own part, and another must be left.
_FEWEST_PARTS = 2


class Fitted(NamedTuple):
    """A calibrated detector, and what its good images showed.

    Attributes:
        checked: Each good image that was scored.
        suspects: Those that look defective, worst first.
        learned: The good images that it trained on, or still stores.
    """

    detector: Detector
    checked: dict[Path, GoodScore]
    suspects: list[Path]
    learned: list[ImageFile]


class _Screening:
    """Scores good images, and drops the parts that look defective from a method's store."""

    def __init__(self, prepared: Prepared, trained: Detector, label: str) -> None:
        self.detector, self.learned = trained, list(prepared.training.good)
        self.scores: dict[Path, GoodScore] = {}
        self._parts, self._label = prepared.division.parts, label

    def _without(self, images: Collection[ImageFile]) -> tuple[Detector, list[ImageFile]] | None:
        """The detector and its stored images without those images' parts, if that changes it."""
        if not (forget := self.detector.method.forget):
            return None
        parts = {self._parts[image] for image in images}
        kept = [image for image in self.learned if self._parts[image] not in parts]
        if len(kept) == len(self.learned) or len({self._parts[x] for x in kept}) < _FEWEST_PARTS:
            return None
        return self.detector.with_state(forget(self.detector.state, parts)), kept

    def _score(self, scorer: Detector, images: Sequence[ImageFile]) -> dict[Path, GoodScore]:
        return scorer.score_good(images, f"{self._label}: checking", parts=self._parts)

    def _unmasked(self, images: Sequence[ImageFile]) -> dict[Path, GoodScore]:
        count = max(_FEWEST_RETRIED, math.ceil(_RETRIED_SHARE * len(images)))
        ranked = sorted(images, key=lambda image: -self.scores[image.path].score)
        highest = ranked[: min(count, _MOST_RETRIED, len(images) // 4)]
        retrial = self._without(highest)
        return self.scores | (self._score(retrial[0], highest) if retrial else {})

    def outliers(self, scores: Mapping[Path, GoodScore], usual: Sequence[ImageFile]) -> list[Path]:
        fence_from = [scores[image.path] for image in usual]
        return outliers.suspects(scores, fence_from, self.detector.method.outlier_ratio)

    def check(self, images: Sequence[ImageFile], usual: Sequence[ImageFile]) -> None:
        """Leaves a score for each image. The fence comes from the `usual` ones among them."""
        while True:
            if unscored := [image for image in images if image.path not in self.scores]:
                self.scores |= self._score(self.detector, unscored)
            odd = {
                *self.outliers(self.scores, usual),
                *self.outliers(self._unmasked(images), usual),
            }
            if not (smaller := self._without([x for x in images if x.path in odd])):
                return
            (self.detector, self.learned), self.scores = smaller, {}


def _to_check(prepared: Prepared) -> list[ImageFile]:
    """Those that were learned, those that set the threshold, and others while there is room."""
    learned, division = prepared.training.good, prepared.division
    wanted = [*(learned if prepared.method.capacity else learned[:MOST_SCORED])]
    wanted += division.calibrating
    return list(dict.fromkeys([*wanted, *division.parts]))[: max(len(set(wanted)), MOST_SCORED)]


def fit(prepared: Prepared, *, cache_dir: Path, label: str, rate: float | None = None) -> Fitted:
    """Trains, checks the good images, and sets the threshold for a rate or else by default."""
    method, calibrating = prepared.method, prepared.division.calibrating
    screening = _Screening(
        prepared, detector.train(prepared, cache_dir=cache_dir, label=label), label
    )
    images = _to_check(prepared)
    first = images[: max(_CHECKED_FIRST, len(prepared.training.good))]
    with Stopwatch() as stopwatch:
        if method.forget and len(first) < len(images):
            screening.check(first, first)
        screening.check(images, calibrating)
        timing = stopwatch.read()
    held_out = {image.path: screening.scores[image.path] for image in calibrating}
    calibration = outliers.calibrate(list(held_out.values()), rate, method.outlier_ratio)
    return Fitted(
        dataclasses.replace(
            screening.detector, held_out=held_out, calibration=calibration, calibrating=timing
        ),
        screening.scores,
        screening.outliers(screening.scores, calibrating),
        screening.learned,
    )
