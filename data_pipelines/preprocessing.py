"""From a file's pixels to what a method sees: one scale, one channel count, values in [0, 1]."""

import dataclasses
import statistics
from collections.abc import Iterable, Sequence
from typing import Self

import cv2
import numpy as np

from data_pipelines.errors import FlawbenchError
from data_pipelines.images import ImageFile

_CAMERA_WHITE_LEVELS = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))
_LARGEST_SIZE_RATIO = 1.5


def _white_16_bit(images: Iterable[ImageFile]) -> int:
    peak = max(image.peak_16_bit for image in images) or _CAMERA_WHITE_LEVELS[-1]
    return next(white for white in _CAMERA_WHITE_LEVELS if peak <= white)


def require_comparable(training: Sequence[ImageFile], test: Sequence[ImageFile]) -> None:
    """Refuses test images that would be seen at another magnification or brightness."""
    sides = [min(image.height, image.width) for image in training]
    smallest, largest = min(sides) / _LARGEST_SIZE_RATIO, max(sides) * _LARGEST_SIZE_RATIO
    for image in test:
        if not smallest <= min(image.height, image.width) <= largest:
            raise FlawbenchError(
                f"{image.path} is {image.width}x{image.height}, far from the size of the training "
                f"images, such as {training[0].width}x{training[0].height}"
            )
    white, test_white = _white_16_bit(training), _white_16_bit(test)
    brightest = max(test, key=lambda image: image.peak_16_bit)
    is_unknown = test_white < white and not any(image.peak_16_bit for image in training)
    if brightest.peak_16_bit > white or is_unknown:
        raise FlawbenchError(
            f"{brightest.path} seems to hold {test_white.bit_length()}-bit data, and the training "
            "images don't; save them all with the same white level"
        )


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Fixed by the training images, so that every later image is seen in the same way.

    Attributes:
        white_16_bit: The value of white in 16-bit files, which often hold 10 or 12 bits.
        height: If not 0, every image is stretched to this many rows.
    """

    scale: float
    channels: int
    white_16_bit: int
    height: int = 0

    @classmethod
    def for_training(
        cls, images: Sequence[ImageFile], *, working_size: int, height: int = 0
    ) -> Self:
        """Shrinks the usual shorter side to `working_size`, and never enlarges."""
        side = statistics.median_low(min(image.height, image.width) for image in images)
        return cls(
            scale=min(1.0, working_size / side),
            channels=max(image.channels for image in images),
            white_16_bit=_white_16_bit(images),
            height=height,
        )

    def size(self, width: int, height: int) -> tuple[int, int]:
        return round(width * self.scale), self.height or round(height * self.scale)

    def require_patch_fits(self, images: Iterable[ImageFile], *, patch_size: int) -> None:
        for image in images:
            width, height = self.size(image.width, image.height)
            if min(width, height) < patch_size:
                shrunk = (
                    f" ({width}x{height} at the working scale)"
                    if (width, height) != (image.width, image.height)
                    else ""
                )
                raise FlawbenchError(
                    f"{image.path} is {image.width}x{image.height}{shrunk}, "
                    f"smaller than a {patch_size}x{patch_size} patch"
                )

    def resize(self, planes: np.ndarray) -> np.ndarray:
        """Averages floats over areas, so that no mark is lost, however small."""
        width, height = self.size(planes.shape[1], planes.shape[0])
        if self.height:
            # Where one axis grows, OpenCV interpolates along both, and skips pixels.
            planes = cv2.resize(planes, (width, len(planes)), interpolation=cv2.INTER_AREA)
        return cv2.resize(planes, (width, height), interpolation=cv2.INTER_AREA)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Maps what `read_pixels` gives to an HWC float32 image."""
        white = {"uint8": 255, "uint16": self.white_16_bit}.get(pixels.dtype.name, 1)
        image: np.ndarray = pixels.astype(np.float32) / np.float32(white)
        image = self.resize(image)
        if pixels.shape[-1] != self.channels:
            conversion = cv2.COLOR_RGB2GRAY if self.channels == 1 else cv2.COLOR_GRAY2RGB
            image = cv2.cvtColor(image, conversion)
        return np.atleast_3d(image).clip(0, 1)
