"""The few test images whose pictures a run keeps, for the figures."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from data_pipelines.datasets.category import Sample
from flawbench_core.method import Scores
from inspection.regions import enlarge


def _choose(test: Sequence[Sample], scores: Sequence[float]) -> list[int]:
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


def pictures_of(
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


class Examples:
    """Takes the test images in order. Candidates wait in `folder` until all scores are known."""

    def __init__(self, test: Sequence[Sample], folder: Path) -> None:
        self._test, self._folder = test, folder
        self._scores: list[float] = []
        self._highest_good = -math.inf

    def add(self, score: float, pictures: Callable[[], dict[str, Any]]) -> None:
        """`pictures` is called only for an image that may yet be chosen."""
        index = len(self._scores)
        self._scores.append(score)
        if not self._test[index].defective:
            if score < self._highest_good:
                return
            self._highest_good = score
        np.savez(self._folder / f"{index}.npz", **pictures())

    def chosen(self) -> list[dict[str, Any]]:
        """Each example's pictures, and its "index" among the test images. Defects come first."""
        examples = []
        for index in _choose(self._test, self._scores):
            with np.load(self._folder / f"{index}.npz") as pictures:
                examples.append({"index": index, **pictures})
        return examples
