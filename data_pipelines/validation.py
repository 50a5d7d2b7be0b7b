"""Which images a model can judge: those of a size, depth, exposure and colour that it knows."""

import dataclasses
import statistics
from collections.abc import Sequence
from typing import Any, Self

import jax
import numpy as np

from data_pipelines.io.appearance import Exposure, camera_white, levels_of
from data_pipelines.io.images import ImageFile
from data_pipelines.preprocessing import SIZE_RATIO, Preprocessing, has_proportions, is_near
from flawbench_core.errors import FlawbenchError, describe_size

# An image of another resolution would be seen at another magnification. So only what is evidently
# a crop may lie this far outside the training images' sizes.
_CROP_RATIO = 1.5
_SAME_LENGTH = 1.02
# Of the usual brightness or contrast. A lens cap or a failed flash falls far below it.
_BLANK_SHARE = 0.1
# 14-bit data is a quarter as bright as it should be, when it is read as 16-bit.
_DEPTH_SHARE = 0.4
# Of white. Noise and compression leave less than this between a grey picture's channels.
_VISIBLE_COLOUR = 0.04
# An exported model applies the same rules, to JAX arrays.
Level = float | jax.Array


def is_blank(brightness: Level, contrast: Level, usual: Exposure) -> Any:
    is_dark = brightness < _BLANK_SHARE * usual.brightness
    return is_dark | (contrast < _BLANK_SHARE * usual.contrast)


@dataclasses.dataclass(frozen=True)
class InputSpec:
    """What the training images were like.

    Attributes:
        size: The usual (width, height).
        shorter_sides: The least and the greatest.
        dtype: "uint16" if most training images had 16 bits, else "uint8".
        proportions: The least and the greatest width / height.
        keeps_shape: Whether an image is laid over a fixed frame, so that its length matters too.
        needs_colour: Whether every training image showed colour.
        resolutions: If most had one size, the shorter sides of all those with its proportions.
    """

    size: tuple[int, int]
    shorter_sides: tuple[int, int]
    dtype: str
    exposure: Exposure
    proportions: tuple[float, float]
    keeps_shape: bool = False
    needs_colour: bool = False
    resolutions: tuple[int, ...] = ()

    @classmethod
    def for_training(
        cls, images: Sequence[ImageFile], preprocessing: Preprocessing, *, stretches: bool = False
    ) -> Self:
        sides = [min(image.height, image.width) for image in images]
        proportions = [image.width / image.height for image in images]
        exposures, colours, peaks = zip(*map(preprocessing.levels, images), strict=True)
        sizes, frame = [(image.width, image.height) for image in images], preprocessing.frame
        resolutions = {min(size) for size in sizes if frame and has_proportions(size, frame)}
        return cls(
            statistics.mode(sizes),
            (min(sides), max(sides)),
            "uint16" if statistics.median_high(peaks) else "uint8",
            Exposure(*map(statistics.median, zip(*exposures, strict=True))),
            (min(proportions), max(proportions)),
            keeps_shape=stretches or preprocessing.ignored is not None,
            needs_colour=min(colours) > _VISIBLE_COLOUR,
            resolutions=tuple(sorted(resolutions)),
        )

    def _known_sides(self, width: int, height: int) -> tuple[list[tuple[int, int]], float]:
        """The spans in which this image's shorter side may lie, and how far outside them."""
        if self.resolutions and has_proportions((width, height), self.size):
            return [(side, side) for side in self.resolutions], SIZE_RATIO
        if is_near(max(width, height), (max(self.size),) * 2, _SAME_LENGTH):
            return [self.shorter_sides], _CROP_RATIO
        # Where sizes vary, they show the parts' sizes and say little about the camera.
        spread = 1 if self.resolutions else self.shorter_sides[1] / self.shorter_sides[0]
        return [self.shorter_sides], min(max(spread, SIZE_RATIO), _CROP_RATIO)

    def require_size(self, name: object, width: int, height: int) -> None:
        """Refuses an image that would be seen at another magnification."""
        spans, ratio = self._known_sides(width, height)
        refusal = f"{name} is {describe_size(width, height)}, far from the"
        if not any(is_near(min(width, height), span, ratio) for span in spans):
            sides = " or ".join(f"from {a} to {b}" if a < b else str(a) for a, b in spans)
            raise FlawbenchError(
                f"{refusal} size of the training images: their shorter side is {sides} pixels, as "
                f"in {describe_size(*self.size)}. Resize an image of another resolution, or fit to "
                "images of this size too"
            )
        if self.keeps_shape and not is_near(width / height, self.proportions, _CROP_RATIO):
            span = " to ".join(dict.fromkeys(f"{x:.3g}" for x in self.proportions))
            raise FlawbenchError(
                f"{refusal} proportions of the training images: their width is {span} times "
                "their height"
            )

    def _require_depth(self, name: object, peak: int, brightness: float, white: int) -> None:
        """Refuses 16-bit pixels whose white seems not to be `white`. A mere glint is clipped."""
        is_dim = camera_white(peak) < white and brightness < _DEPTH_SHARE * self.exposure.brightness
        if (is_dim and self.dtype != "uint16") or (peak > white and self.is_glaring(brightness)):
            raise FlawbenchError(
                f"{name} seems to hold {camera_white(peak).bit_length()}-bit data, and the "
                f"training images don't: their white is {white} in a 16-bit file"
            )

    def is_glaring(self, brightness: Level) -> Any:
        return brightness * _DEPTH_SHARE > self.exposure.brightness

    def require_comparable(self, image: ImageFile, preprocessing: Preprocessing) -> None:
        """For a table, which counts what a method can't see as that method's misses."""
        self.require_size(image.path, image.width, image.height)
        exposure, _, peak = preprocessing.levels(image)
        self._require_depth(image.path, peak, exposure.brightness, preprocessing.white_16_bit)

    def require(
        self, name: object, image: np.ndarray | ImageFile, preprocessing: Preprocessing
    ) -> None:
        """Refuses an image that can't be judged, and so must not pass as good."""
        if isinstance(image, ImageFile):
            (height, width), channels = (image.height, image.width), image.channels
            levels = image.appearance.levels
        else:
            height, width, channels = image.shape
            levels = levels_of(image, preprocessing.ignored)
        exposure, colour, peak = preprocessing.of_white(levels)
        self.require_size(name, width, height)
        self._require_depth(name, peak, exposure.brightness, preprocessing.white_16_bit)
        if is_blank(*exposure, self.exposure):
            raise FlawbenchError(
                f"{name} is a blank frame: it has under a tenth of the training images' "
                "brightness or contrast"
            )
        if preprocessing.channels == 1 and colour > _VISIBLE_COLOUR:
            raise FlawbenchError(
                f"{name} shows colour, which a model fitted to grey images can't see. Fit to "
                "colour images, or convert it to grey if colour does not matter"
            )
        if channels == 1 and self.needs_colour:
            raise FlawbenchError(f"{name} is grey, and every training image shows colour")
