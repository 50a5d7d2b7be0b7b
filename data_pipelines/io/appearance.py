"""A few numbers about a picture, by which it is compared with others without reading it again."""

from typing import NamedTuple

import cv2
import numpy as np

from data_pipelines.io.masks import IgnoredArea
from data_pipelines.transforms.fourier_mellin import polar_spectrum

_CAMERA_WHITE_LEVELS = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))
WHITE_16_BIT = _CAMERA_WHITE_LEVELS[-1]
# So many of the brightest values may be hot pixels: a count, or a share of a large image.
_HOT_VALUES, _HOT_SHARE = 32, 1e-3
# Some cameras mark faulty pixels, even whole columns, with the file's highest value.
_MARKED_SHARE = 0.01
# Colour is averaged over squares of this side, in which a sensor's noise cancels.
_COLOUR_SQUARE = 6
_THUMBNAIL_SIDE, _SPECTRUM_SIDE = 16, 128
# The lower half of the frequencies, which survive compression. The other half-plane mirrors these.
_BAND = np.s_[64:96, 32:96]


class Exposure(NamedTuple):
    brightness: float
    contrast: float
    """The standard deviation within a channel."""


class Levels(NamedTuple):
    """Exposure and colour are shares of the highest value that the pixels' type can hold."""

    exposure: Exposure
    colour: float
    """The widest gap between the channels at any one place."""
    peak_16_bit: int
    """The highest value in 16-bit pixels, apart from hot ones. It is 0 for other types."""


class Appearance(NamedTuple):
    levels: Levels
    thumbnail: np.ndarray
    spectral_hash: np.ndarray
    """The fine structure of the spectrum's magnitude, as a unit vector.

    It is particular to one surface, and changes little with noise, exposure or a small shift.
    """
    polar_spectrum: np.ndarray


def camera_white(peak: int) -> int:
    """The white of the narrowest camera whose values reach this peak."""
    return next(white for white in _CAMERA_WHITE_LEVELS if (peak or WHITE_16_BIT) <= white)


def _full_scale(pixels: np.ndarray) -> int:
    return 1 if pixels.dtype.kind == "f" else int(np.iinfo(pixels.dtype).max)


def _peak_16_bit(pixels: np.ndarray, counted: np.ndarray | None) -> int:
    if pixels.dtype != np.uint16:
        return 0
    bins = WHITE_16_BIT + 1
    histograms = [
        cv2.calcHist([pixels], [n], counted, [bins], [0, bins]) for n in range(pixels.shape[-1])
    ]
    counts = np.sum(histograms, axis=0, dtype=float).ravel()
    if counts[-1] <= _MARKED_SHARE * counts.sum():
        counts[-1] = 0
    hot = min(max(_HOT_VALUES, _HOT_SHARE * counts.sum()), counts.sum() // 2)
    return WHITE_16_BIT - int(np.argmax(np.cumsum(counts[::-1]) > hot))


def _without_hot_pixels(pixels: np.ndarray, peak: int) -> np.ndarray:
    """One that is 64 times as bright as white would outweigh all the others' contrast."""
    return np.minimum(pixels, camera_white(peak)) if peak else pixels


def _colour(pixels: np.ndarray, counted: np.ndarray | None) -> float:
    if pixels.shape[-1] == 1:
        return 0.0
    if counted is not None:
        pixels = cv2.bitwise_and(pixels, pixels, mask=counted)
    size = [max(1, side // _COLOUR_SQUARE) for side in pixels.shape[1::-1]]
    red, green, blue = cv2.split(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))
    pairs = ((red, green), (green, blue), (blue, red))
    return max(cv2.norm(first, second, cv2.NORM_INF) for first, second in pairs)


def levels_of(pixels: np.ndarray, ignored: IgnoredArea | None = None) -> Levels:
    counted = (~ignored.mask(pixels.shape)).view(np.uint8) if ignored else None
    peak, scale = _peak_16_bit(pixels, counted), _full_scale(pixels)
    pixels = _without_hot_pixels(pixels, peak)
    exposure = Exposure(*(float(np.mean(x)) / scale for x in cv2.meanStdDev(pixels, mask=counted)))
    return Levels(exposure, _colour(pixels, counted) / scale, peak)


def _shrunk(plane: np.ndarray, side: int) -> np.ndarray:
    # One axis at a time: where one grows, OpenCV skips pixels along both.
    narrow = cv2.resize(plane, (side, len(plane)), interpolation=cv2.INTER_AREA)
    return cv2.resize(narrow, (side, side), interpolation=cv2.INTER_AREA)


def _spectral_hash(small: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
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
    levels = levels_of(pixels, ignored)
    green = _without_hot_pixels(pixels[..., pixels.shape[-1] // 2], levels.peak_16_bit)
    grey = np.divide(green, _full_scale(pixels), dtype=np.float32)
    if ignored:
        grey[ignored.mask(pixels.shape)] = levels.exposure.brightness
    small = _shrunk(grey, _SPECTRUM_SIDE)
    thumbnail = _shrunk(small, _THUMBNAIL_SIDE).ravel()
    return Appearance(levels, thumbnail, _spectral_hash(small, pixels.shape), polar_spectrum(grey))
