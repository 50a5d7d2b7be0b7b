"""The areas of a frame that never count."""

import dataclasses
from typing import Self

import cv2
import numpy as np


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
