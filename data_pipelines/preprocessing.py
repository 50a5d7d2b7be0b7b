"""From a file's pixels to what a method sees: one scale, one channel count, values in [0, 1]."""

import collections
import dataclasses
import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Self

import cv2
import numpy as np

from data_pipelines.io.appearance import WHITE_16_BIT, Exposure, Levels, camera_white
from data_pipelines.io.images import ImageFile
from data_pipelines.io.masks import IgnoredArea
from flawbench_core.errors import FlawbenchError, describe_size

# One image in so many may be brighter than white, and is then clipped or refused.
_ODD_ONE_IN = 8
# Twice as many may be over this many times brighter, as images of another bit depth are.
_OTHER_DEPTH = 4
# How far a size may lie from the training images' and still come from the same camera.
SIZE_RATIO = 1.1


def is_near(value: float, span: tuple[float, float], ratio: float) -> bool:
    return span[0] / ratio <= value <= span[1] * ratio


def has_proportions(size: tuple[int, int], frame: tuple[int, int]) -> bool:
    """Whether the frame, resized and rounded to whole pixels, could have this size."""
    return abs(size[0] * frame[1] - size[1] * frame[0]) <= sum(frame) / 2


def usual_peak(images: Sequence[ImageFile]) -> int:
    """The highest value in the 16-bit images, apart from hot pixels and odd images. Else 0."""
    return max(_usual_peaks(images), default=0)


def _usual_peaks(images: Sequence[ImageFile]) -> list[int]:
    peaks = sorted(filter(None, (image.appearance.levels.peak_16_bit for image in images)))
    most = max(peaks[: len(peaks) - 2 * len(peaks) // _ODD_ONE_IN], default=0)
    usual = peaks[: len(peaks) - len(peaks) // _ODD_ONE_IN]
    return [peak for peak in usual if peak <= _OTHER_DEPTH * camera_white(most)]


def _white_16_bit(images: Sequence[ImageFile]) -> int:
    # 8-bit pictures that were saved with 16 bits span the whole range, however dark they are.
    is_widened = all(peak % (WHITE_16_BIT // 255) == 0 for peak in _usual_peaks(images))
    return WHITE_16_BIT if is_widened else camera_white(usual_peak(images))


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Fixed by the training images, so that every later image is seen in the same way.

    Attributes:
        white_16_bit: The value of white in 16-bit files, which often hold 10 or 12 bits.
        height: If not 0, every image is stretched to this many rows.
        ignored: It is painted over with `paint`, so that nothing in it reaches the method.
        frame: The (width, height) of most training images, if they have the same.
    """

    scale: float
    channels: int
    white_16_bit: int
    height: int = 0
    ignored: IgnoredArea | None = None
    paint: float = 0.0
    frame: tuple[int, int] | None = None

    @classmethod
    def for_training(
        cls,
        images: Sequence[ImageFile],
        *,
        working_size: int,
        height: int = 0,
        largest_reduction: float = math.inf,
        white_16_bit: int = 0,
        ignored: IgnoredArea | None = None,
    ) -> Self:
        """Shrinks the usual shorter side towards `working_size`, and never enlarges."""
        side = statistics.median_low(min(image.height, image.width) for image in images)
        sizes = collections.Counter((image.width, image.height) for image in images)
        usual, count = sizes.most_common(1)[0]
        plain = cls(
            scale=min(1.0, max(working_size / side, 1 / largest_reduction)),
            channels=max(image.channels for image in images),
            white_16_bit=white_16_bit or _white_16_bit(images),
            height=height,
            frame=usual if 2 * count > len(images) else None,
        )
        if not ignored:
            return plain
        paint = statistics.median(plain.levels(image).exposure.brightness for image in images)
        return dataclasses.replace(plain, ignored=ignored, paint=paint)

    def white(self, dtype: np.dtype) -> int:
        return {"uint8": 255, "uint16": self.white_16_bit}.get(dtype.name, 1)

    def of_white(self, levels: Levels) -> Levels:
        """With exposure and colour as shares of the camera's white."""
        gain = WHITE_16_BIT / self.white_16_bit if levels.peak_16_bit else 1
        exposure = Exposure(*(gain * level for level in levels.exposure))
        return levels._replace(exposure=exposure, colour=gain * levels.colour)

    def levels(self, image: ImageFile) -> Levels:
        return self.of_white(image.appearance.levels)

    def size(self, width: int, height: int) -> tuple[int, int]:
        """The working size. The frame at a slightly different resolution gets the frame's."""
        if (
            self.frame
            and has_proportions((width, height), self.frame)
            and is_near(min(width, height), (min(self.frame),) * 2, SIZE_RATIO)
        ):
            width, height = self.frame
        return round(width * self.scale), self.height or round(height * self.scale)

    def require_size_fits(self, name: object, *size: int, patch_size: int) -> None:
        """`size` is an image's width and height."""
        width, height = self.size(*size)
        if min(width, height) < patch_size:
            shrunk = f" ({describe_size(width, height)} once shrunk)"
            raise FlawbenchError(
                f"{name} is {describe_size(*size)}{'' if (width, height) == size else shrunk}, "
                f"smaller than a {patch_size}x{patch_size} patch"
            )

    def require_patch_fits(self, images: Iterable[ImageFile], *, patch_size: int) -> None:
        for image in images:
            self.require_size_fits(image.path, image.width, image.height, patch_size=patch_size)

    def resize(self, planes: np.ndarray) -> np.ndarray:
        """Averages floats over areas, so that no mark is lost, however small."""
        width, height = self.size(planes.shape[1], planes.shape[0])
        if width > planes.shape[1]:
            return cv2.resize(planes, (width, height), interpolation=cv2.INTER_LINEAR)
        if self.height:
            # Where one axis grows, OpenCV interpolates along both, and skips pixels.
            planes = cv2.resize(planes, (width, len(planes)), interpolation=cv2.INTER_AREA)
        return cv2.resize(planes, (width, height), interpolation=cv2.INTER_AREA)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Maps what `read_pixels` gives to an HWC float32 image."""
        image: np.ndarray = np.divide(pixels, self.white(pixels.dtype), dtype=np.float32)
        if self.ignored:
            image[self.ignored.mask(image.shape)] = self.paint
        image = self.resize(image)
        if pixels.shape[-1] != self.channels:
            conversion = cv2.COLOR_RGB2GRAY if self.channels == 1 else cv2.COLOR_GRAY2RGB
            image = cv2.cvtColor(image, conversion)
        return np.atleast_3d(image).clip(0, 1)
