"""Each metric from the rows of a file of scores.

This repeats `table_metrics.py` on purpose, in the plainest form and with scikit-learn: a
check that shared its code would share its faults.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction

import numpy as np
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.aggregate.local_metrics import LEAST_DEFECT_SHARE
from benchmarks.spec import FROM_GOOD_IMAGES
from data_pipelines.datasets.category import GOOD
from inspection.registry import METHODS

Row = Mapping[str, str]


def _numbers(rows: Sequence[Row], column: str) -> np.ndarray:
    return np.array([float(row[column] or "nan") for row in rows])


def _rate(calibrating: Sequence[Row]) -> Fraction:
    return max(Fraction(1, 100), Fraction(1, len(calibrating) + 1))


@functools.cache
def _deviations(count: int, usual: int) -> float:
    return float(stats.t.ppf(1 - 0.003 / count, usual - 1)) * math.sqrt(1 + 1 / usual)


def _highest_usual(scores: np.ndarray, ratio: float) -> float:
    """Of sorted scores: the threshold that is set without their outliers."""
    count = len(scores)
    for usual in range(count - math.ceil(count / 4), count):
        mean, deviation = scores[:usual].mean(), scores[:usual].std(ddof=1)
        is_far = scores[usual] > mean + _deviations(count, usual) * deviation
        if is_far and (not ratio or scores[usual] > ratio * mean):
            scores = scores[:usual]
            break
    return float(scores[-max(1, (count + 1) // 100)])


def by_default(scores: Sequence[float], ratio: float) -> tuple[float, float]:
    """The threshold and the stated rate of the protocol `default`."""
    ordered = np.sort(scores)
    threshold = _highest_usual(ordered, ratio)
    by_others = sum(x > _highest_usual(np.delete(ordered, n), ratio) for n, x in enumerate(ordered))
    return threshold, max(0.01, max(1 + sum(ordered > threshold), by_others) / (len(ordered) + 1))


@functools.cache
def _by_default(method: str, *scores: float) -> tuple[float, float]:
    return by_default(scores, METHODS[method].outlier_ratio)


def _stated_rate(calibrating: Sequence[Row], protocol: str) -> float:
    if protocol == "default":
        return _by_default(calibrating[0]["method"], *_numbers(calibrating, "score"))[1]
    return float(_rate(calibrating))


@dataclasses.dataclass(frozen=True)
class Scored:
    """What one seed's value of one cell comes from.

    Attributes:
        test: The images of the cell's subset.
        calibrating: By fold.
        stated: By fold: the cell's own threshold, for the rules that are not recomputed.
        is_half: Whether the subset is the even or the odd files.
    """

    test: Sequence[Row]
    calibrating: Mapping[str, Sequence[Row]]
    stated: Mapping[str, float]
    protocol: str
    is_half: bool

    @functools.cached_property
    def defective(self) -> np.ndarray:
        return np.array([row["kind"] != GOOD for row in self.test])

    @property
    def judged(self) -> str:
        return (
            "area_score" if self.protocol == "paper" and self.test[0].get("area_score") else "score"
        )

    @functools.cached_property
    def thresholds(self) -> np.ndarray:
        """For each image."""

        @functools.cache
        def of(fold: str) -> float:
            if self.protocol not in FROM_GOOD_IMAGES and self.judged == "score":
                return self.stated[fold]
            rows = self.calibrating[fold]
            if self.protocol == "default":
                return _by_default(rows[0]["method"], *_numbers(rows, "score"))[0]
            rank = math.ceil((len(rows) + 1) * (1 - _rate(rows)))
            return sorted(_numbers(rows, self.judged))[rank - 1 if self.judged == "score" else -1]

        return np.array([of(row.get("fold", "")) for row in self.test])

    @property
    def flagged(self) -> np.ndarray:
        return np.asarray(self.column(self.judged) > self.thresholds)

    def column(self, name: str) -> np.ndarray:
        return _numbers(self.test, name)

    def of_protocol(self, name: str) -> np.ndarray:
        return self.column(f"{self.protocol}_{name}")

    def by_fold(self, amount: Callable[[np.ndarray], float]) -> list[float]:
        """`amount` takes a mask of the images."""
        folds = np.array([row.get("fold", "") for row in self.test])
        return [amount(folds == fold) for fold in np.unique(folds)]

    def patches(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each patch's score, its share of the true mask, and its image's position."""
        scores, shares = (
            [np.array(row[name].replace("'", "").split(), float) for row in self.test]
            for name in ("patch_scores", "patch_shares")
        )
        images = np.repeat(np.arange(len(scores)), list(map(len, scores)))
        return np.concatenate(scores), np.concatenate(shares), images


def _patch_accuracy(x: Scored, *, defective: bool) -> float:
    scores, shares, images = x.patches()
    counted = shares >= LEAST_DEFECT_SHARE if defective else ~x.defective[images]
    return float(np.mean((scores > x.thresholds[images])[counted] == defective))


def _patch_auroc(x: Scored, *, clean: bool) -> float:
    scores, shares, images = x.patches()
    defective = shares >= LEAST_DEFECT_SHARE
    counted = defective | (shares == 0 if clean else ~x.defective[images])
    return float(roc_auc_score(defective[counted], scores[counted]))


def _pixel_area(x: Scored, *, name: str, weight: str) -> float:
    areas, weights = (
        np.nan_to_num(x.column(f"half_{name}" if x.is_half else name)),
        x.column(weight),
    )
    return float(np.mean(x.by_fold(lambda own: np.average(areas[own], weights=weights[own]))))


def _iou(x: Scored) -> float:
    marked = x.column("regions") > 0
    return float(np.mean(x.of_protocol("intersection")[marked] / x.of_protocol("union")[marked]))


def _alarms(x: Scored) -> list[float]:
    return x.by_fold(lambda own: x.flagged[own & ~x.defective].mean())


def _finds(x: Scored) -> list[float]:
    return x.by_fold(lambda own: x.flagged[own & x.defective].mean())


def _outcomes(prefix: str, counts: Callable[[Scored], list[int]]) -> dict[str, "Formula"]:
    """`counts` gives true positives, false positives and false negatives."""
    return {
        f"{prefix}tp": lambda x: counts(x)[0],
        f"{prefix}fp": lambda x: counts(x)[1],
        f"{prefix}fn": lambda x: counts(x)[2],
        f"{prefix}precision": lambda x: counts(x)[0] / sum(counts(x)[:2]),
        f"{prefix}recall": lambda x: counts(x)[0] / sum(counts(x)[::2]),
    }


def _of_images(x: Scored) -> list[int]:
    flagged, truth = x.flagged, x.defective
    return [(flagged & truth).sum(), (flagged & ~truth).sum(), (~flagged & truth).sum()]


def _of_areas(x: Scored) -> list[int]:
    return [x.of_protocol(f"{name}_areas").sum() for name in ("found", "false", "missed")]


Formula = Callable[[Scored], float]
FORMULAS: dict[str, Formula] = {
    **dict.fromkeys(("good_accuracy", "tnr"), lambda x: 1 - x.flagged[~x.defective].mean()),
    **dict.fromkeys(("defect_accuracy", "tpr"), lambda x: x.flagged[x.defective].mean()),
    "fpr": lambda x: x.flagged[~x.defective].mean(),
    "fnr": lambda x: 1 - x.flagged[x.defective].mean(),
    "accuracy": lambda x: np.mean(x.flagged == x.defective),
    "mean_fpr": lambda x: float(np.mean(_alarms(x))),
    "highest_fpr": lambda x: max(_alarms(x)),
    "mean_tpr": lambda x: float(np.mean(_finds(x))),
    "lowest_tpr": lambda x: min(_finds(x)),
    "promised_fpr": lambda x: float(
        np.mean([_stated_rate(rows, x.protocol) for rows in x.calibrating.values()])
    ),
    "threshold": lambda x: float(np.mean(x.by_fold(lambda own: x.thresholds[own][0]))),
    "image_auroc": lambda x: roc_auc_score(x.defective, x.column(x.judged)),
    "average_precision": lambda x: average_precision_score(x.defective, x.column(x.judged)),
    **_outcomes("", _of_images),
    **_outcomes("area_", _of_areas),
    "reconstruction_error": lambda x: x.column("reconstruction_error")[~x.defective].mean(),
    "squared_error": lambda x: x.column("squared_error")[~x.defective].mean(),
    "patch_good_accuracy": functools.partial(_patch_accuracy, defective=False),
    "patch_defect_accuracy": functools.partial(_patch_accuracy, defective=True),
    "patch_auroc": functools.partial(_patch_auroc, clean=False),
    "clean_patch_auroc": functools.partial(_patch_auroc, clean=True),
    "iou": _iou,
    "overlap": lambda x: x.of_protocol("covered_regions").sum() / x.column("regions").sum(),
    "pixel_auroc": functools.partial(_pixel_area, name="pixel_auroc", weight="defect_pixels"),
    "aupro": functools.partial(_pixel_area, name="aupro", weight="regions"),
}
