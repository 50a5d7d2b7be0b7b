"""A photograph for the report, plain and under its heat map."""

import base64
import math
from typing import NamedTuple

import cv2
import matplotlib
import numpy as np

from inspection.api.model import Model
from inspection.api.results import Result
from inspection.regions import enlarge

LARGE, SMALL = 200_000, 16_000
_LONGEST_SIDE = 2400
# On a scale where a good surface's map is usually 0 and rarely above 1.
_COOLEST, _HOTTEST = 0.8, 3.0
_OPACITY, _BOX_MARGIN, _MOST_BOXES = 0.65, 6, 50
_FOUND, _TRUE = (0, 230, 255), (90, 255, 90)


class View(NamedTuple):
    """`plain` and `marked` are data addresses. Either may be empty."""

    width: int
    height: int
    plain: str
    marked: str


def _address(picture: np.ndarray, quality: int) -> str:
    encoded = cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return "data:image/jpeg;base64," + base64.b64encode(encoded.tobytes()).decode()


def _heated(model: Model, photograph: np.ndarray, anomaly_map: np.ndarray) -> np.ndarray:
    """One scale for all images, so that a good one stays cool."""
    usual = np.median([good.usual_level for good in model.detector.held_out.values()])
    span = max(model.calibration.thresholds.pixel - usual, 1e-6)
    # Shrinking keeps each area's peak, or a small defect would lose its colour.
    reach = math.ceil(len(anomaly_map) / len(photograph))
    peaks = cv2.dilate(anomaly_map, np.ones((reach, reach), np.uint8))
    levels = (enlarge(peaks, photograph.shape) - usual) / span
    heat = np.clip((levels - _COOLEST) / (_HOTTEST - _COOLEST), 0, 1)
    colours = np.asarray(matplotlib.colormaps["autumn_r"](heat, bytes=True))[..., :3]
    cover = _OPACITY * np.minimum(3 * heat, 1)[..., None]
    return np.asarray(np.rint(photograph * (1 - cover) + colours * cover), np.uint8)


def shrink(model: Model, pixels: np.ndarray) -> np.ndarray:
    """8-bit RGB, no larger than the report shows it."""
    height, width = pixels.shape[:2]
    scale = min(1, math.sqrt(LARGE / (height * width)), _LONGEST_SIDE / max(height, width))
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    small = np.atleast_3d(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))
    levels = small * (255 / model.detector.preprocessing.white(pixels.dtype))
    return np.broadcast_to(np.rint(levels.clip(0, 255)), (*small.shape[:2], 3)).astype("B", "C")


def mark(
    model: Model, photograph: np.ndarray, result: Result, truth: np.ndarray | None
) -> np.ndarray:
    if result.anomaly_map is None or result.mask is None:
        return photograph
    marked, size = _heated(model, photograph, result.anomaly_map), photograph.shape[1::-1]
    if ignored := model.detector.preprocessing.ignored:
        marked[ignored.mask(marked.shape)] //= 3
    if truth is not None and truth.any():
        small = cv2.resize(truth.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0
        outlines, _ = cv2.findContours(small.view("B"), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(marked, outlines, -1, _TRUE)
    scale = len(marked) / len(result.mask)
    for x, y, width, height, _ in result.defects[:_MOST_BOXES]:
        corners = np.rint(scale * np.array([[x, y], [x + width, y + height]])).astype(int)
        corners = (corners + np.array([[-1], [1]]) * _BOX_MARGIN).clip(1, np.array(size) - 2)
        cv2.rectangle(marked, corners[0].tolist(), corners[1].tolist(), _FOUND, 2)
    return marked


def large(photograph: np.ndarray, marked: np.ndarray) -> View:
    return View(marked.shape[1], len(marked), _address(photograph, 70), _address(marked, 70))


def small(marked: np.ndarray) -> View:
    scale = min(1, math.sqrt(SMALL / marked[..., 0].size))
    size = [max(1, round(scale * side)) for side in marked.shape[1::-1]]
    shrunk = cv2.resize(marked, size, interpolation=cv2.INTER_AREA)
    return View(size[0], size[1], "", _address(shrunk, 45))
