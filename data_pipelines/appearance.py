"""A few numbers about a picture, by which it is compared with others without reading it again."""

from typing import NamedTuple

import cv2
import numpy as np

from data_pipelines.ignored import IgnoredArea

_THUMBNAIL_SIDE, _SPECTRUM_SIDE = 16, 128
# The lower half of the frequencies, which survive compression. The other half-plane mirrors these.
_BAND = np.s_[64:96, 32:96]


class Exposure(NamedTuple):
    """As shares of the highest value that the pixels' type can hold."""

    brightness: float
    contrast: float
    """The standard deviation within a channel."""


class Appearance(NamedTuple):
    exposure: Exposure
    thumbnail: np.ndarray
    speckle: np.ndarray
    """The fine structure of the spectrum's magnitude, as a unit vector.

    It is particular to one surface, and changes little with noise, exposure or a small shift.
    """


def full_scale(pixels: np.ndarray) -> int:
    return 1 if pixels.dtype.kind == "f" else int(np.iinfo(pixels.dtype).max)


def exposure_of(pixels: np.ndarray, ignored: IgnoredArea | None = None) -> Exposure:
    counted = (~ignored.mask(pixels.shape)).view(np.uint8) if ignored else None
    means, deviations = cv2.meanStdDev(pixels, mask=counted)
    return Exposure(*(float(np.mean(x)) / full_scale(pixels) for x in (means, deviations)))


def _shrunk(plane: np.ndarray, side: int) -> np.ndarray:
    # One axis at a time: where one grows, OpenCV skips pixels along both.
    narrow = cv2.resize(plane, (side, len(plane)), interpolation=cv2.INTER_AREA)
    return cv2.resize(narrow, (side, side), interpolation=cv2.INTER_AREA)


def _speckle(small: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    centred = small - np.median(small)
    windowed = (centred - centred.mean()) * cv2.createHanningWindow(small.shape, cv2.CV_32F)
    magnitudes = np.abs(np.fft.fftshift(np.fft.fft2(windowed)))[_BAND]
    levels = np.log1p(1000 * magnitudes / (magnitudes.mean() or 1))
    # A picture that was enlarged has its lower half of frequencies further in.
    down, across = np.abs(np.mgrid[_BAND] - _SPECTRUM_SIDE // 2)
    is_low = (4 * down <= shape[0]) & (4 * across <= shape[1])
    fine = ((levels - cv2.GaussianBlur(levels, (0, 0), 2)) * is_low).ravel()
    return np.asarray(fine / (np.linalg.norm(fine) or 1), np.float32)


def appearance_of(pixels: np.ndarray, ignored: IgnoredArea | None = None) -> Appearance:
    exposure = exposure_of(pixels, ignored)
    grey = pixels[..., pixels.shape[-1] // 2] / np.float32(full_scale(pixels))
    if ignored:
        grey[ignored.mask(pixels.shape)] = exposure.brightness
    small = _shrunk(grey.astype(np.float32, copy=False), _SPECTRUM_SIDE)
    return Appearance(
        exposure, _shrunk(small, _THUMBNAIL_SIDE).ravel(), _speckle(small, pixels.shape)
    )
