"""Test images from input to detected region, a row for each."""

import textwrap
from collections.abc import Iterator
from typing import Any

import cv2
import matplotlib
import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from scipy.special import expit

from benchmarks.published import rules
from benchmarks.render.figures import names
from benchmarks.render.figures.drawing import Drawn, Subject, printable
from benchmarks.run.evaluation import Run
from benchmarks.run.experiment import Experiment

_TILE_WIDTH, _GAP = 176, 4
_LEFT, _TOP, _BOTTOM = 150, 56, 44
_FOUND, _FALSE, _MISSED, _DETECTED = (0, 200, 80), (60, 130, 255), (255, 50, 50), (0, 230, 255)
_LEGEND = (
    "Each kind of defect shows its median and its lowest score, and the good images their highest."
)
_WITH_MASKS = " Green: found. Red: missed. Blue: false."
_WITHOUT_MASKS = " Cyan: any detected region. The set has no masks."
_LEVELS = " Otsu levels use the worst patch's four thresholds."


def _coloured(values: np.ndarray, colours: str) -> np.ndarray:
    return np.asarray(matplotlib.colormaps[colours](values, bytes=True))[..., :3]


def _tiles(example: dict[str, Any], *, in_log_odds: bool) -> dict[str, np.ndarray]:
    """RGB pictures, by their headings."""

    def rgb(image: np.ndarray) -> np.ndarray:
        return np.broadcast_to(image, (*image.shape[:2], 3))

    tiles, truth = {"Input": rgb(example["image"])}, example.get("truth")
    if "reconstruction" in example:
        tiles["Reconstruction"] = rgb(example["reconstruction"])
        tiles["Difference (1 - SSIM)"] = _coloured(example["difference"], "inferno")
    if "levels" in example:
        tiles["Otsu levels"] = _coloured(example["levels"] / 4, "viridis")
    elif in_log_odds:
        tiles["Chance of a defect"] = _coloured(expit(example["map"]), "viridis")
    else:
        tiles["Map, to its own peak"] = _coloured(Normalize()(example["map"]), "viridis")
    if "outline" in example:
        found, region = example["outline"], tiles["Input"] // 2
        if truth is None:
            region[found] = _DETECTED
        else:
            region[found], region[truth], region[found & truth] = _FALSE, _MISSED, _FOUND
        tiles["Detected region"] = region
    if truth is not None:
        tiles["Truth"] = rgb(255 * truth[..., None].astype(np.uint8))
    return tiles


def label(subject: Subject, run: Run, index: int) -> tuple[str, str]:
    """A row's text and its colour."""
    rule = next(iter(run.thresholds), "")
    sample, score = subject.test[index], run.judged(rule)[index]
    # In a set of parts, the same file names come up in every part's folder.
    file = "/".join(sample.image.path.parts[-2 if subject.category.splits else -1 :])
    lines = (printable(sample.kind), printable(file))
    text = "\n".join([*(textwrap.fill(x, 20, max_lines=2) for x in lines), f"score {score:.3g}"])
    if not run.thresholds:
        return text, "black"
    is_flagged = score > run.thresholds[rule][0]
    verdicts = (("passed", "FALSE ALARM"), ("MISSED", "found"))
    colour = "black" if is_flagged == sample.defective else "red"
    return f"{text}\n{verdicts[sample.defective][is_flagged]}", colour


def _figure(subject: Subject, experiment: Experiment, run: Run) -> Figure:
    in_log_odds = experiment.row.method in rules.LOG_ODDS_MAPS
    rows = [_tiles(example, in_log_odds=in_log_odds) for example in run.examples]
    height, width = rows[0]["Input"].shape[:2]
    # A figure of few rows can afford larger pictures.
    scale = _TILE_WIDTH * (1.5 if len(rows) < 5 else 1) / max(width, height)
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    across, down = max(size[0], 140) + _GAP, max(size[1], 80) + _GAP
    page = np.full((_TOP + down * len(rows) + _BOTTOM, _LEFT + across * 6, 3), 255, np.uint8)
    figure = Figure(figsize=(page.shape[1] / 100, page.shape[0] / 100), dpi=100)

    def write(x: float, y: float, text: str, **style: Any) -> None:
        figure.text(x / page.shape[1], 1 - y / page.shape[0], text, va="center", **style)

    for number, (example, tiles) in enumerate(zip(run.examples, rows, strict=True)):
        top = _TOP + number * down
        text, colour = label(subject, run, example["index"])
        write(6, top + size[1] / 2, text, color=colour)
        for column, (heading, tile) in enumerate(tiles.items()):
            left = _LEFT + column * across
            small = cv2.resize(np.ascontiguousarray(tile), size, interpolation=cv2.INTER_AREA)
            page[top : top + size[1], left : left + size[0]] = small
            if number == 0:
                write(left + size[0] / 2, _TOP - 12, heading, ha="center")
    figure.figimage(page, zorder=-1)
    threshold = "".join(f", threshold {x[0]:.3g}" for x in list(run.thresholds.values())[:1])
    write(6, 16, f"{printable(experiment.title)} on {subject.title}{threshold}", size=12)
    legend = _LEGEND + (_WITH_MASKS if subject.category.has_masks else _WITHOUT_MASKS)
    if "levels" in run.examples[0]:
        legend += _LEVELS
    write(6, len(page) - _BOTTOM / 2, f"{legend}\n{subject.credit}", size=8)
    return figure


def examples(subject: Subject) -> Iterator[Drawn]:
    """A figure for each method that is pictured."""
    shown = names.pictured("examples", [experiment.row.method for experiment in subject.runs])
    for experiment, run in subject.runs.items():
        if (method := experiment.row.method) in shown:
            name, caption = names.of_row("examples", method, experiment.title)
            yield Drawn(name, caption, _figure(subject, experiment, run), shows_images=True)
