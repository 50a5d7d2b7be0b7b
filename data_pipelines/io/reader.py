"""An image file as the floats that the exported functions and networks take."""

import os
from pathlib import Path

import numpy as np

from data_pipelines.io.images import read_pixels


def read_image(path: str | os.PathLike[str]) -> np.ndarray:
    """Reads a file as an upright (height, width, channels) float32 image in [0, 1].

    Colour is RGB, without alpha. An image without colour has one channel, however it was stored.
    8-bit values are divided by 255 and 16-bit values by 65,535.

    Raises:
        FlawbenchError: If the file is missing, damaged or no image.
    """
    pixels = read_pixels(Path(path))
    white = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1
    return np.asarray(np.divide(pixels, white, dtype=np.float32))
