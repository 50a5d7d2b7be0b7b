"""Finding the pictures that are flipped, turned or zoomed copies of each other.

This is Fourier-Mellin matching. The magnitude of a picture's spectrum does not change with a
shift. Over angle and the logarithm of frequency, a turn and a zoom only move it.
"""

import cv2
import numpy as np
from scipy import fft

_SIDE = 160
# Half a turn, and frequencies in cycles a pixel that survive compression and interpolation.
_ANGLES = np.arange(192) * np.pi / 192
_FREQUENCIES = np.geomspace(0.1, 0.36, 64)
_SHAPE = (len(_ANGLES), len(_FREQUENCIES))
# In steps of frequency. This is a zoom of 1.38, in or out.
_LARGEST_ZOOM = 16
_PADDED = (_SHAPE[0], _SHAPE[1] + _LARGEST_ZOOM)
_CANDIDATES, _ROWS_AT_ONCE = 4, 256
# A copy correlates by 0.4 or more, and two parts by about 0.1. Parts can be made more alike than
# that, so the margin is counted from what the set's less alike pairs reach.
_MARGIN, _UNRELATED_PAIRS, _UNRELATED_QUANTILE = 0.3, 64, 0.1
# No two parts share this much of their grain.
_CERTAIN = 0.8
# A fixture in the background makes any two pictures match as they lie.
_GAIN_BY_TURNING = 1.05

# A round window, which is the same at any angle.
_RADII = np.hypot(*(np.mgrid[:_SIDE, :_SIDE] - (_SIDE - 1) / 2)) / (_SIDE / 2)
_WINDOW = np.float32(np.sin(np.pi * (1 - _RADII).clip(0, 0.5)) ** 2)
_ACROSS, _DOWN = (
    (_SIDE + 2 * _SIDE * np.outer(f(_ANGLES), _FREQUENCIES)).astype(np.float32)
    for f in (np.cos, np.sin)
)
_TINY = np.float32(1e-12)


def _blur(plane: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(plane, (0, 0), sigma)


def _grain(grey: np.ndarray) -> np.ndarray:
    """The centre's fine detail, equally strong everywhere, since all parts share their edges."""
    side = min(grey.shape)
    top, left = ((length - side) // 2 for length in grey.shape)
    square = grey[top : top + side, left : left + side]
    small = cv2.resize(square - square[0, 0], (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    detail = small - _blur(small, 1.5)
    strength = np.sqrt(_blur(detail**2, 2.5))
    return np.asarray(detail / (strength + 0.05 * strength.mean() + _TINY))


def polar_spectrum(grey: np.ndarray) -> np.ndarray:
    """(angles, frequencies) bytes, from a (height, width) float32 picture."""
    magnitudes = fft.fftshift(np.abs(fft.fft2(_grain(grey) * _WINDOW, (2 * _SIDE,) * 2)))
    # The peaks of a regular pattern are the same for all parts, so they count for little.
    floor = cv2.resize(cv2.medianBlur(magnitudes[::5, ::5], 5), magnitudes.shape)
    weights = np.minimum(floor / (_blur(magnitudes, 3) + _TINY), 1) ** 2
    roots = np.sqrt(magnitudes)
    polar = cv2.remap(
        weights * (roots / (_blur(roots, 3) + _TINY) - 1), _ACROSS, _DOWN, cv2.INTER_LINEAR
    )
    polar = (polar - polar.mean(axis=0)) * np.sqrt(_FREQUENCIES)
    return np.asarray(np.rint(127 * polar / (np.abs(polar).max() + _TINY)), np.int8)


def _transform(spectrum: np.ndarray) -> np.ndarray:
    values = spectrum.astype(np.float32)
    return np.asarray(fft.rfft2(values / (np.linalg.norm(values) or 1), _PADDED))


def correlations(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Of two polar spectra: as they lie, and at the best flip, turn and zoom."""
    products = np.stack([_transform(second), _transform(second[::-1])]) * _transform(first).conj()
    shifted = fft.irfft2(products, _PADDED)[..., np.arange(-_LARGEST_ZOOM, _LARGEST_ZOOM + 1)]
    return float(shifted[0, 0, _LARGEST_ZOOM]), float(shifted.max())


def _invariant(spectrum: np.ndarray) -> np.ndarray:
    """A vector that a flip, turn or zoom changes little."""
    magnitudes = np.abs(_transform(spectrum))
    half = (magnitudes + np.roll(magnitudes[::-1], 1, axis=0))[: len(magnitudes) // 2]
    return np.asarray(half / (_blur(half, 2) + _TINY)).ravel()


def _candidates(invariants: np.ndarray, groups: np.ndarray) -> set[tuple[int, int]]:
    """Each picture with its likeliest copies in other groups. All pairs would take too long."""
    pairs = set()
    for start in range(0, len(groups), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        similarity = np.where(
            groups[rows, None] == groups, -np.inf, invariants[rows] @ invariants.T
        )
        for own, others in enumerate(np.argsort(-similarity)[:, :_CANDIDATES].tolist(), start):
            pairs |= {(min(own, x), max(own, x)) for x in others if groups[x] != groups[own]}
    return pairs


def _least_correlation(spectra: np.ndarray) -> float:
    generator = np.random.default_rng(0)
    drawn = (generator.choice(len(spectra), 2, replace=False) for _ in range(_UNRELATED_PAIRS))
    unrelated = np.quantile([correlations(*spectra[x])[1] for x in drawn], _UNRELATED_QUANTILE)
    return min(float(unrelated) + _MARGIN, _CERTAIN)


def copy_groups(spectra: np.ndarray) -> list[int]:
    """For each polar spectrum, the position of the first one that shows the same surface."""
    if len(groups := np.arange(len(spectra))) < 2:
        return list(range(len(groups)))
    invariants = np.stack([_invariant(spectrum) for spectrum in spectra])
    invariants -= invariants.mean(axis=0)
    invariants /= np.linalg.norm(invariants, axis=1, keepdims=True) + _TINY
    least, tried = _least_correlation(spectra), set[tuple[int, int]]()
    # A picture's exact copies crowd out its zoomed ones, until they have joined its group.
    while pairs := _candidates(invariants, groups) - tried:
        tried |= pairs
        for first, second in sorted(pairs):
            if groups[first] == groups[second]:
                continue
            as_they_lie, best = correlations(spectra[first], spectra[second])
            if best > max(least, _GAIN_BY_TURNING * as_they_lie):
                earlier, later = sorted(groups[[first, second]])
                groups[groups == later] = earlier
    return [int(first) for first in groups]
