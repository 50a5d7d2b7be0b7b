"""Synthetic defects. Each maps a surface to a defective HWC image and its boolean mask.

They are small, and range from faint to plain. `DEFECTS` keep within the surface's own range of
brightness.
"""

from collections.abc import Callable

import cv2
import numpy as np

from data_pipelines.datasets.demo.textures import SIZE, Surface, positions

Defective = tuple[np.ndarray, np.ndarray]


def _place(generator: np.random.Generator) -> np.ndarray:
    return generator.uniform(12, SIZE - 12, 2)


def _spot(generator: np.random.Generator, smallest: float, largest: float) -> np.ndarray:
    """A soft-edged ellipse: 1 inside and 0 outside."""
    radii = generator.uniform(smallest, largest, (2, 1, 1))
    distance = np.hypot(*((positions() - _place(generator)[:, None, None]) / radii))
    return np.asarray(np.clip(3 * (1.15 - distance), 0, 1))


def _cover(image: np.ndarray, patch: np.ndarray, opacity: np.ndarray) -> Defective:
    return image + opacity[..., None] * (patch - image), opacity > 0.25


def hole(generator: np.random.Generator, surface: Surface) -> Defective:
    image = surface(positions())
    return _cover(image, np.quantile(image, 0.15, axis=(0, 1)), _spot(generator, 3, 8))


def glue(generator: np.random.Generator, surface: Surface) -> Defective:
    image = surface(positions())
    blurred = np.atleast_3d(cv2.GaussianBlur(image, (0, 0), 4))
    return _cover(image, blurred, generator.uniform(0.45, 0.9) * _spot(generator, 5, 11))


def _line(generator: np.random.Generator) -> np.ndarray:
    """A short winding line: 1 on it and 0 elsewhere."""
    headings = generator.uniform(0, 2 * np.pi) + np.cumsum(generator.normal(0, 0.25, 14))
    strides = 3 * np.stack([np.cos(headings), np.sin(headings)], axis=-1)
    path = np.cumsum(strides, axis=0)
    path += _place(generator) - path[len(path) // 2]
    line = np.zeros((SIZE, SIZE), np.uint8)
    cv2.polylines(line, [path.round().astype(np.int32)], False, (255,), 2, cv2.LINE_AA)
    return line / 255


def thread(generator: np.random.Generator, surface: Surface) -> Defective:
    image, line = surface(positions()), _line(generator)
    return _cover(image, np.quantile(image, 0.85, axis=(0, 1)), generator.uniform(0.35, 0.8) * line)


def bent(generator: np.random.Generator, surface: Surface) -> Defective:
    """The texture is pushed aside, so its colours stay as they were."""
    heading = generator.uniform(0, 2 * np.pi)
    push = generator.uniform(1.5, 5) * np.array([np.cos(heading), np.sin(heading)])
    spot = _spot(generator, 8, 13)
    return surface(positions() + push[:, None, None] * spot), spot > 0.25


def blemish(generator: np.random.Generator, image: np.ndarray) -> Defective:
    """A pit or a scratch. Unlike the defects above, it stands out from a quiet surface."""
    if generator.random() < 0.5:
        return _cover(image, image - generator.uniform(0.1, 0.3), _spot(generator, 4, 10))
    return _cover(image, image + generator.uniform(0.12, 0.35), _line(generator))


DEFECTS: dict[str, Callable[[np.random.Generator, Surface], Defective]] = {
    "bent": bent,
    "glue": glue,
    "hole": hole,
    "thread": thread,
}
