"""Fitting as `flawbench fit` does: no good image that looks defective is stored as normal."""

import dataclasses
import math
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from data_pipelines.io.images import ImageFile
from inspection import detector, outliers
from inspection.calibration import GoodScore
from inspection.detector import Detector
from inspection.runtime.stopwatch import Stopwatch
from inspection.training.preparation import Prepared

# With this many scores, a rate of 1% passes over the two highest. More would add little but time.
MOST_SCORED = 299
# Whatever is dropped from the store changes every score, so a few images are checked first.
_CHECKED_FIRST = 50
# Like defects hide each other. So the highest tenth are scored once more without any of them.
_RETRIED_SHARE, _FEWEST_RETRIED, _MOST_RETRIED = 0.1, 3, 10
# An image is scored without its own part, and another must be left.
_FEWEST_GROUPS = 2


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


@dataclasses.dataclass(frozen=True)
class _Screening:
    """A detector that stores nothing of the `dropped` images' parts, and its scores so far."""

    prepared: Prepared
    detector: Detector
    cache_dir: Path
    label: str
    dropped: frozenset[ImageFile] = frozenset()
    scores: dict[Path, GoodScore] = dataclasses.field(default_factory=dict)

    def _groups(self, images: Iterable[ImageFile]) -> set[int]:
        return {self.prepared.split.groups[image] for image in images}

    def _kept(self, images: Iterable[ImageFile]) -> list[ImageFile]:
        gone, groups = self._groups(images), self.prepared.split.groups
        return [image for image in self.prepared.training.good if groups[image] not in gone]

    def _can_drop(self, images: Iterable[ImageFile]) -> bool:
        kept = self._kept(images)
        is_smaller = len(kept) < len(self.prepared.training.good)
        return is_smaller and len(self._groups(kept)) >= _FEWEST_GROUPS

    def _scored(self, images: Sequence[ImageFile]) -> Self:
        """With new scores for these images."""
        if not images:
            return self
        label, groups = f"{self.label}: checking", self.prepared.split.groups
        scores = self.detector.score_good(images, label, groups=groups)
        return dataclasses.replace(self, scores=self.scores | scores)

    def _without(self, images: Collection[ImageFile]) -> "_Screening":
        """Fitted anew, since what one image stores spares the later ones from storing it."""
        kept, groups = self._kept(images), self.prepared.split.groups
        training = dataclasses.replace(
            self.prepared.training, good=kept, groups=[groups[image] for image in kept]
        )
        prepared = self.prepared._replace(training=training)
        smaller = detector.train(prepared, cache_dir=self.cache_dir, label=self.label)
        stored = self._groups(self.prepared.training.good)
        dropped = self.dropped.union(x for x in images if groups[x] in stored)
        return _Screening(prepared, smaller, self.cache_dir, self.label, dropped)

    def outliers(self, usual: Sequence[ImageFile]) -> set[ImageFile]:
        """The fence comes from the `usual` images."""
        fence_from = [self.scores[image.path] for image in usual]
        paths = set(outliers.suspects(self.scores, fence_from, self.detector.method.outlier_ratio))
        return {image for image in self.prepared.split.groups if image.path in paths}

    def _maybe_hidden(
        self, images: Sequence[ImageFile], usual: Sequence[ImageFile]
    ) -> set[ImageFile]:
        """Outliers once the store forgets the highest. Its gaps can make a good image seem one."""
        count = max(_FEWEST_RETRIED, math.ceil(_RETRIED_SHARE * len(images)))
        ranked = sorted(images, key=lambda image: -self.scores[image.path].score)
        highest = ranked[: min(count, _MOST_RETRIED, len(images) // 4)]
        bank = self.detector.method.memory_bank
        if not (bank and bank.forget and self._can_drop(highest)):
            return set()
        masked = self.detector.with_state(bank.forget(self.detector.state, self._groups(highest)))
        retried = dataclasses.replace(self, detector=masked)._scored(highest)
        return {x for x in retried.outliers(usual) if self._can_drop([x])}

    def checked(self, images: Sequence[ImageFile], usual: Sequence[ImageFile]) -> "_Screening":
        """With a score for each image, and with no outlier in the store."""
        current = self._scored([image for image in images if image.path not in self.scores])
        if not self.detector.method.memory_bank:
            return current
        cleared: set[ImageFile] = set()
        while True:
            odd = current.outliers(usual)
            doubtful = current._maybe_hidden(images, usual) - odd - cleared
            if doubtful and current._can_drop(odd | doubtful):
                trial = current._without(odd | doubtful)._scored(images)
                if doubtful <= (confirmed := trial.outliers(usual)):
                    current = trial
                    continue
                cleared |= doubtful - confirmed
                odd |= doubtful & confirmed
            if not current._can_drop(odd):
                return current
            current = current._without(odd)._scored(images)


def _to_check(prepared: Prepared) -> list[ImageFile]:
    """Those that were learned, those that set the threshold, and others while there is room."""
    learned, split = prepared.training.good, prepared.split
    wanted = [*(learned if prepared.method.memory_bank else learned[:MOST_SCORED])]
    wanted += split.calibration
    return list(dict.fromkeys([*wanted, *split.groups]))[: max(len(set(wanted)), MOST_SCORED)]


def fit(prepared: Prepared, *, cache_dir: Path, label: str, rate: float | None = None) -> Fitted:
    """Trains, checks the good images, and sets the threshold for a rate or else by default."""
    method, calibrating = prepared.method, prepared.split.calibration
    trained = detector.train(prepared, cache_dir=cache_dir, label=label)
    screening, images = _Screening(prepared, trained, cache_dir, label), _to_check(prepared)
    first = images[: max(_CHECKED_FIRST, len(prepared.training.good))]
    with Stopwatch() as stopwatch:
        if method.memory_bank and len(first) < len(images):
            screening = screening.checked(first, first)
        screening = screening.checked(images, calibrating)
        timing = stopwatch.read()
    scores = screening.scores
    held_out = {image.path: scores[image.path] for image in calibrating}
    suspects = screening.dropped | screening.outliers(calibrating)
    return Fitted(
        dataclasses.replace(
            trained,
            state=screening.detector.state,
            held_out=held_out,
            calibration=outliers.calibrate(list(held_out.values()), rate, method.outlier_ratio),
            calibrating=timing,
        ),
        scores,
        sorted((x.path for x in images if x in suspects), key=lambda path: -scores[path].score),
        list(screening.prepared.training.good),
    )
