"""Which pixels a mask marks, however it was drawn and saved, and the areas that never count."""

import dataclasses
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from data_pipelines import MOST_PIXELS
from data_pipelines.io.decoders import formats
from data_pipelines.io.decoders.decoding import decode, within_memory
from data_pipelines.io.decoders.formats import Decoded
from flawbench_core.errors import FlawbenchError

_REMEDY = "save it as a PNG, with white marks on black"
# As a share of the brightest value: a background is black up to here. Ringing reaches twice that.
_FAINT = 1 / 8
# Whole numbers below this are labels. No noise can be told from them.
_LEAST_BRIGHT = 16
# Strong compression can lose fainter marks altogether. Pure blue has a luma of 29.
_LEAST_LOSSY_LEVEL = 40
# Ringing stays within a JPEG's block, which is this wide with its colour subsampled.
_RINGING_REACH = 16
_LEAST_RIPPLES = 3
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def _square(side: int) -> np.ndarray:
    return np.ones((side, side), np.uint8)


def _from_array(array: np.ndarray, name: Path) -> Decoded:
    if not array.size or array.ndim < 2 or array.shape[2:] not in ((), (1,), (2,), (3,), (4,)):
        raise FlawbenchError(
            f"{name} has the shape {array.shape}; a mask is (height, width), "
            "or (height, width, channels) with up to 4 channels"
        )
    if array.shape[0] * array.shape[1] > MOST_PIXELS:
        raise formats.too_large(name)
    planes = np.atleast_3d(array)
    return Decoded(planes) if planes.shape[-1] % 2 else Decoded(planes[..., :-1], planes[..., -1])


def _brightest(colours: np.ndarray) -> np.ndarray:
    """Each pixel's highest channel. A label may be negative."""
    planes = np.moveaxis(colours, -1, 0)
    if colours.dtype in (np.uint8, np.uint16):
        return np.asarray(np.maximum.reduce(np.ascontiguousarray(planes)))
    return np.asarray(np.abs(planes.astype(np.float32, order="C")).max(axis=0))


def _has_ripples(levels: np.ndarray) -> bool:
    """Whether a lossless file keeps the ringing of a lossy one.

    Ringing has faint, steep crests. A soft edge only falls away, and a label is flat.
    """
    peak = float(levels.max())
    is_faint = (levels > 0) & (levels <= 2 * _FAINT * peak)
    if not is_faint.any():
        return False
    is_crest = is_faint & (levels == cv2.dilate(levels, _square(3)))
    is_crest &= levels > cv2.morphologyEx(levels, cv2.MORPH_OPEN, _square(3))
    is_crest &= cv2.erode(levels, _square(3)) - levels.min() <= (levels - levels.min()) / 2
    # A thin line of a low label is a crest too, but its mask has few values.
    bright, faint = (len(np.unique(levels[x])) for x in (levels > (1 - _FAINT) * peak, is_faint))
    return int(is_crest.sum()) >= _LEAST_RIPPLES and (bright > 1 or faint > 3)


def _without_ringing(colours: np.ndarray, name: Path) -> np.ndarray:
    """What is over half as bright as the marks, unless fainter marks would be lost."""
    strongest = _brightest(colours).astype(np.float32)
    # Compression keeps luma at every pixel, and smears colour.
    levels = (colours @ _LUMA).astype(np.float32) if colours.shape[-1] == 3 else strongest
    peak = levels.max()
    if levels.min() > _FAINT * peak:
        return np.ones(levels.shape, bool)
    level = np.median(levels[levels > peak / 2])
    if colours.dtype.kind == "f" or level >= _LEAST_LOSSY_LEVEL:
        marks = levels > level / 2
        levels = levels - np.median(levels[~marks])
        is_edge, is_near = (
            cv2.dilate(marks.view(np.uint8), _square(2 * reach + 1)).view(bool)
            for reach in (2, _RINGING_REACH)
        )
        plateaus = cv2.erode(np.where(is_edge, 0, levels), _square(4))
        faint = max(plateaus.max(), levels.max(where=~is_near, initial=0))
        vivid = strongest.max(where=~is_edge, initial=0)
        if faint <= _FAINT * level and vivid <= 0.75 * strongest.max():
            return np.asarray(marks)
    raise FlawbenchError(
        f"the mask {name} has faint marks that can't be told from the noise of lossy compression, "
        f"such as JPEG's; from the original, {_REMEDY}"
    )


def _by_colour(colours: np.ndarray, name: Path, *, is_lossy: bool) -> np.ndarray:
    levels = _brightest(colours)
    floor, peak = float(levels.min()), float(levels.max())
    if floor == peak:
        return levels > 0
    are_labels = peak < _LEAST_BRIGHT and np.array_equal(levels, np.rint(levels))
    if is_lossy or (not are_labels and _has_ripples(levels)):
        return _without_ringing(colours, name)
    return levels > (floor if floor <= _FAINT * peak and not are_labels else 0)


def _by_alpha(colours: np.ndarray, alpha: np.ndarray, name: Path) -> np.ndarray | None:
    """What is drawn on a transparent layer. None if the colours decide instead."""
    levels, is_drawn = _brightest(colours), alpha > 0
    if not is_drawn.any():
        # Some programs leave an unused alpha channel at zero.
        return is_drawn if levels.min() == levels.max() else None
    solid = levels[alpha > alpha.max() / 2]
    if not (solid.min() <= _FAINT * solid.max() and solid.max() > 0):
        return is_drawn
    if is_drawn.mean() > 0.5:
        # A whole mask with a transparent margin.
        return is_drawn & _by_colour(colours * is_drawn[..., None], name, is_lossy=False)
    raise FlawbenchError(
        f"the mask {name} has both black and colour on a transparent layer, so black could be a "
        f"mark or an erasure; {_REMEDY}"
    )


def _are_labels(colours: np.ndarray, indices: np.ndarray) -> bool:
    """Whether a palette only tints the labels, so that the background is index 0."""
    levels = _brightest(colours)
    if indices.min() > 0 or (colours == 255).all():
        return False
    # Where black is shown it is the background, since editors order a palette as they like.
    return bool(levels.min() > _FAINT * levels.max() or not levels.any())


def marks_of(content: np.ndarray | bytes, name: Path) -> np.ndarray:
    """(height, width) booleans, from an array or from a file's bytes."""
    with within_memory(name):
        if isinstance(content, bytes):
            colours, alpha, indices, is_lossy = decode(content, name, layers=True)
        else:
            colours, alpha, indices, is_lossy = _from_array(content, name)
        if colours.dtype.kind not in "buif" or not np.isfinite(colours).all():
            raise FlawbenchError(f"the mask {name} holds values that are not finite numbers")
        has_layer = alpha is not None and not alpha.all()
        if has_layer and (drawn := _by_alpha(colours, np.asarray(alpha), name)) is not None:
            return drawn
        if indices is not None and _are_labels(colours, indices):
            return indices > 0
        return _by_colour(colours, name, is_lossy=is_lossy)


def require_not_inverted(marks: np.ndarray, name: Path) -> None:
    """A true defect may cover half of an image, but then it leaves much of the border clear."""
    share = marks.mean()
    border = np.concatenate([marks[0], marks[-1], marks[:, 0], marks[:, -1]]).mean()
    if share > 0.9 or (share > 0.4 and border > 0.75):
        raise FlawbenchError(
            f"the mask {name} looks inverted, or its background is not black: it marks "
            f"{share:.0%} of the image and {border:.0%} of its border; {_REMEDY}"
        )


@dataclasses.dataclass(frozen=True)
class IgnoredArea:
    """A mask, packed into bytes so that it can be compared and hashed."""

    height: int
    width: int
    bits: bytes

    @classmethod
    def of(cls, mask: np.ndarray) -> Self:
        return cls(mask.shape[0], mask.shape[1], np.packbits(mask).tobytes())

    def mask(self, shape: tuple[int, ...] = ()) -> np.ndarray:
        """True where nothing counts, stretched to an image's (height, width) if that is given."""
        mask = np.unpackbits(np.frombuffer(self.bits, np.uint8), count=self.height * self.width)
        size = shape[1::-1] or (self.width, self.height)
        planes = mask.reshape(self.height, self.width)
        return cv2.resize(planes, size, interpolation=cv2.INTER_NEAREST_EXACT).astype(bool)
