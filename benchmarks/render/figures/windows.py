"""TSDNet's view of a test image: its sub-bands, its probability matrix and what it detects."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import expit

from benchmarks.published import rules
from benchmarks.render.figures import names
from benchmarks.render.figures.drawing import Drawn, Subject, printable
from benchmarks.render.figures.examples import label
from benchmarks.run.evaluation import Run
from benchmarks.run.experiment import Experiment
from data_pipelines.transforms.wavelets import BANDS, dwt2

_WIDTH_INCHES = 11.0
# A larger matrix has no room for its numbers.
_MOST_NUMBERED = 15


def _landscape(example: dict[str, Any]) -> dict[str, Any]:
    """The pictures of an upright strip, laid on their side."""
    if len(example["image"]) <= example["image"].shape[1]:
        return example
    return {k: np.rot90(v) if isinstance(v, np.ndarray) else v for k, v in example.items()}


def _show(axes: Axes, picture: np.ndarray, black: float = 0, white: float = 255) -> None:
    axes.imshow(picture.squeeze(), cmap="gray", vmin=black, vmax=white)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def _outline(axes: Axes, truth: np.ndarray | None) -> None:
    if truth is not None and truth.any():
        axes.contour(truth, [0.5], colors="red", linewidths=0.7)


def sub_bands(subject: Subject) -> Iterator[Drawn]:
    """One example, in the wavelet of the first row that has one."""
    with_wavelet = [
        (wavelet, run.examples[0])
        for experiment, run in subject.runs.items()
        if (wavelet := rules.wavelet(experiment.config))
    ]
    if not with_wavelet:
        return
    wavelet, example = with_wavelet[0]
    grey = example["image"].mean(axis=-1, keepdims=True)
    low, *details = np.asarray(dwt2(jnp.asarray(grey), wavelet))
    height, width = grey.shape[:2]
    inches = min(_WIDTH_INCHES / 5 * height / width, 6) + 1
    figure = Figure(figsize=(_WIDTH_INCHES, inches), layout="constrained")
    first, second, *rest = figure.subplots(1, 5)
    _show(first, example["image"])
    _outline(first, example.get("truth"))
    _show(second, low / 2)
    limit = max(float(np.quantile(np.abs(details), 0.999)), 1.0)
    for axes, detail in zip(rest, details, strict=True):
        _show(axes, detail, -limit, limit)
    for axes, title in zip((first, second, *rest), ("image", *BANDS), strict=True):
        axes.set_title(title.capitalize())
    figure.suptitle(f"The four {wavelet} sub-bands: {subject.title}")
    notes = "The bands have half the image's size. The three of detail share one stretched scale."
    figure.supxlabel(f"{notes}\n{subject.credit}", fontsize=8)
    yield Drawn(*names.OF_ALL_ROWS["sub_bands"], figure, shows_images=True)


def _matrix(axes: Axes, log_odds: np.ndarray) -> None:
    chances = expit(log_odds)
    axes.imshow(chances, cmap="viridis", vmin=0, vmax=1)
    axes.set_axis_off()
    for (row, column), chance in np.ndenumerate(chances):
        if max(chances.shape) <= _MOST_NUMBERED:
            colour = "black" if chance > 0.5 else "white"
            text = f"{100 * chance:.0f}"
            axes.text(column, row, text, color=colour, ha="center", va="center", size=7)


def _figure(subject: Subject, experiment: Experiment, run: Run) -> Figure:
    examples = [_landscape(example) for example in run.examples]
    height, width = examples[0]["image"].shape[:2]
    inches = 1.2 + len(examples) * (0.1 + 0.29 * _WIDTH_INCHES * height / width)
    figure = Figure(figsize=(_WIDTH_INCHES, inches), layout="constrained")
    grid = figure.subplots(len(examples), 3, squeeze=False)
    for example, (left, middle, right) in zip(examples, grid, strict=True):
        _show(left, example["image"])
        _outline(left, example.get("truth"))
        text, colour = label(subject, run, example["index"])
        left.set_ylabel(text, color=colour, rotation=0, ha="right", va="center")
        _matrix(middle, example["windows"])
        detected = example.get("outline", np.zeros(example["image"].shape[:2], bool))
        _show(right, example["image"] * detected[..., None])
    titles = ("Image, with the truth in red", "Chance of a defect in each window, %", "Detection")
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title)
    decided = (f"{rule} threshold {pair[0]:.3g}" for rule, pair in run.thresholds.items())
    threshold = next(decided, "no threshold")
    figure.suptitle(f"{printable(experiment.title)} on {subject.title}, {threshold}")
    notes = "The defects with the median and the lowest score, and the good image with the highest."
    figure.supxlabel(f"{notes} What passes is black.\n{subject.credit}", fontsize=8)
    return figure


def windows(subject: Subject) -> Iterator[Drawn]:
    """A figure for each method that judges windows and is pictured."""
    runs = {x: run for x, run in subject.runs.items() if "windows" in run.examples[0]}
    shown = names.pictured("windows", [experiment.row.method for experiment in runs])
    for experiment, run in runs.items():
        if (method := experiment.row.method) in shown:
            name, caption = names.of_row("windows", method, experiment.title)
            yield Drawn(name, caption, _figure(subject, experiment, run), shows_images=True)
