"""The report's two charts, as data addresses of SVG."""

import base64
import io
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import roc_curve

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
