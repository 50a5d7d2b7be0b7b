"""Synthetic surfaces. Each is a function of position, so a defect can bend it as well as cover it.

Angle, phase, pitch, lighting and noise differ from image to image, so neither a memorised
picture nor an image's brightness tells good from defective.
"""

from collections.abc import Callable

import cv2
import numpy as np

SIZE = 256

# Maps (2, SIZE, SIZE) row and column positions to an HWC image.
Surface = Callable[[np.ndarray], np.ndarray]


def positions() -> np.ndarray:
    return np.indices((SIZE, SIZE), dtype=float)


def _smooth_field(generator: np.random.Generator, *, cells: int) -> np.ndarray:
    coarse = generator.normal(size=(cells, cells))
    return cv2.resize(coarse, (SIZE, SIZE), interpolation=cv2.INTER_CUBIC)


def _lattice(
    generator: np.random.Generator, *, pitch: float, tilt: float
) -> Callable[[np.ndarray], np.ndarray]:
    """Maps positions to the coordinates of a slightly wavy lattice with a period of 1."""
    angle = generator.uniform(-tilt, tilt)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    rotation /= pitch * generator.uniform(0.95, 1.05)
    waves = 0.6 * np.stack([_smooth_field(generator, cells=5) for _ in range(2)])
    phase = generator.uniform(0, 2, (2, 1, 1))
    return lambda at: np.tensordot(rotation, at + waves, axes=1) + phase


def weave(generator: np.random.Generator) -> Surface:
    """A plain weave of blue and ochre yarn."""
    lattice = _lattice(generator, pitch=9, tilt=0.1)
    blue, ochre = np.array([0.25, 0.4, 0.65]), np.array([0.8, 0.62, 0.35])

    def surface(at: np.ndarray) -> np.ndarray:
        rows, columns = np.sin(np.pi * lattice(at))[..., None]
        on_top = 0.5 + 0.5 * np.tanh(4 * rows * columns)
        warp, weft = blue * (0.45 + 0.55 * columns**2), ochre * (0.45 + 0.55 * rows**2)
        return np.asarray(on_top * warp + (1 - on_top) * weft)

    return surface


def mesh(generator: np.random.Generator) -> Surface:
    """Bright wire over a dark ground, in grey."""
    lattice = _lattice(generator, pitch=15, tilt=0.35)

    def surface(at: np.ndarray) -> np.ndarray:
        rows, columns = np.exp(-((np.sin(np.pi * lattice(at)) / 0.42) ** 2))[..., None]
        return np.asarray(0.22 + 0.5 * np.maximum(rows, 0.85 * columns))

    return surface


def brushed(generator: np.random.Generator) -> np.ndarray:
    """An HWC image of grey metal with a fine grain along its rows."""
    grain = cv2.GaussianBlur(generator.normal(size=(SIZE, SIZE)), (0, 0), sigmaX=3, sigmaY=0.6)
    return np.asarray(0.5 + 0.05 * grain / grain.std())[..., None]


def photograph(generator: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Adds uneven light and sensor noise, and rounds to 8 bits."""
    light = generator.uniform(0.85, 1.1) + 0.04 * _smooth_field(generator, cells=3)
    noisy = image * light[..., None] + generator.normal(0, 0.012, image.shape)
    return np.asarray(np.rint(255 * noisy.clip(0, 1)), np.uint8)
