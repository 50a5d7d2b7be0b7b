"""The few test images whose pictures a run keeps."""

from collections.abc import Sequence

import numpy as np

from data_pipelines.category import Sample
from data_pipelines.method import Scores
from inspection.regions import enlarge


def choose(test: Sequence[Sample], scores: Sequence[float]) -> list[int]:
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


def pictures(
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
