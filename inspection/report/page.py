"""report.html: one page with its charts, which needs no other file, built result by result."""

import base64
import collections
import contextlib
import dataclasses
import heapq
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import jinja2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import roc_curve

from flawbench_core.errors import describe_size
from inspection.api import false_alarm_rate
from inspection.api.evaluation import warnings_on
from inspection.api.model import Model
from inspection.api.results import Defect, Inspection
from inspection.report import pictures
from inspection.report.pictures import View

_COLOURS = {"good": "#1b7f4b", "defective": "#c62828", "inspected": "#3866a8"}
_BINS = 40


def _axes(width: float) -> Axes:
    axes = Figure(figsize=(width, 2.9), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _address(axes: Axes) -> str:
    buffer, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure is not None
    with matplotlib.rc_context({"svg.hashsalt": "flawbench"}):
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def distribution(
    scores: Mapping[str, Sequence[float]], calibrating: Sequence[float], threshold: float
) -> str:
    axes = _axes(7)
    everything = np.concatenate([*map(np.asarray, scores.values()), calibrating, [threshold]])
    edges = np.histogram_bin_edges(everything, _BINS).tolist()
    for label, values in scores.items():
        axes.hist(values, edges, color=_COLOURS[label], alpha=0.65, label=f"{label} images")
    axes.hist(calibrating, edges, histtype="step", color="#555", label="set the threshold")
    axes.axvline(threshold, color="black", linestyle="--", label=f"threshold {threshold:.4g}")
    axes.set(xlabel="score", ylabel="images")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return _address(axes)


def roc(good: Sequence[float], defective: Sequence[float], threshold: float) -> str:
    axes = _axes(3.4)
    labels = [False] * len(good) + [True] * len(defective)
    false_alarms, found, _ = roc_curve(labels, [*good, *defective])
    axes.plot([0, 1], [0, 1], color="#bbb", linewidth=1)
    axes.plot(false_alarms, found, color=_COLOURS["inspected"])
    point = [float(np.mean(np.array(scores) > threshold)) for scores in (good, defective)]
    axes.plot(*point, "o", color="black", label="at the threshold")
    axes.set(xlabel="share of good images flagged", ylabel="share of defects found")
    axes.legend(frameon=False, loc="lower right")
    return _address(axes)


# So that the page stays small enough to open and to send. The worst of each outcome come first.
LARGE_PER_OUTCOME, SMALL_PICTURES = 60, 5000
_DEFECTS_LISTED = 3
_FIGURES = {
    "image_auroc": "Image AUROC",
    "average_precision": "Average precision",
    "pixel_auroc": "Pixel AUROC",
    "aupro": "AUPRO",
    "iou": "Region IoU",
}
# By whether the image is truly defective, and its verdict.
_OUTCOMES = {(True, "good"): "missed", (False, "defective"): "false alarm"}


@dataclasses.dataclass
class _Card:
    name: str
    outcome: str
    score: float
    label: bool | None
    defects: tuple[Defect, ...]
    more_defects: int
    error: str
    small: View | None = None
    large: View | None = None


class Report:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._cards: list[_Card] = []
        self._kept: dict[str, list[tuple[float, int]]] = collections.defaultdict(list)

    def _keep(self, group: str, limit: int, rank: float) -> _Card | None:
        """Counts the newest card in a group, and gives the card that has dropped out of it."""
        heapq.heappush(kept := self._kept[group], (rank, -len(self._cards)))
        return self._cards[-heapq.heappop(kept)[1] - 1] if len(kept) > limit else None

    def add(
        self,
        name: str,
        inspection: Inspection,
        label: bool | None = None,
        truth: np.ndarray | None = None,
    ) -> None:
        """`label` is whether the image is truly defective, where that is known."""
        result, pixels = inspection
        outcome = _OUTCOMES.get((label, result.verdict), result.verdict)  # type: ignore[arg-type]
        shown = result.defects[:_DEFECTS_LISTED]
        more = len(result.defects) - len(shown)
        card = _Card(name, outcome, result.score, label, shown, more, result.error)
        self._cards.append(card)
        if pixels is None:
            return
        # A verdict stands without its picture.
        with contextlib.suppress(cv2.error, MemoryError):
            photograph = pictures.shrink(self._model, pixels)
            marked = pictures.mark(self._model, photograph, result, truth)
            card.small, card.large = pictures.small(marked), pictures.large(photograph, marked)
        rank = math.inf if result.error else result.score
        if dropped := self._keep(outcome, LARGE_PER_OUTCOME, rank):
            dropped.large = None
        if dropped := self._keep("", SMALL_PICTURES, rank):
            dropped.small = None

    def _scores(self, label: bool | None) -> list[float]:
        return [card.score for card in self._cards if card.label is label and not card.error]

    def render(self, metrics: Mapping[str, Any] | None, skipped: Sequence[str]) -> str:
        """`skipped` is what there is to say about files that have no card."""
        model, threshold = self._model, self._model.calibration.thresholds.image
        good, defective = self._scores(False), self._scores(True)
        scores = {"good": good, "defective": defective, "inspected": self._scores(None)}
        calibrating = [x.score for x in model.detector.held_out.values()]
        counts = collections.Counter(card.outcome for card in self._cards)
        outcomes = ("defective", "good", *(_OUTCOMES.values() if metrics else ()), "error")
        pages = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        return pages.get_template("report.html").render(
            method=model.method,
            promise=false_alarm_rate.in_words(model.calibration, len(calibrating)),
            # An image that could not be judged needs attention as much as the worst that was.
            cards=sorted(self._cards, key=lambda x: -math.inf if x.error else -x.score),
            counts={outcome: counts[outcome] for outcome in outcomes},
            metrics=metrics,
            seen=warnings_on(metrics) if metrics else [],
            suspects=model.suspects,
            skipped=skipped,
            describe_size=describe_size,
            figures={
                title: metrics[x] for x, title in _FIGURES.items() if metrics and x in metrics
            },
            distribution=distribution(
                {label: x for label, x in scores.items() if x}, calibrating, threshold
            ),
            roc=roc(good, defective, threshold) if good and defective else "",
            large_per_outcome=LARGE_PER_OUTCOME,
        )
