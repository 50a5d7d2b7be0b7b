"""What a decoder gives, and the steps from stored samples to a picture that formats share."""

from typing import NamedTuple

import numpy as np

# For each value of the orientation tag: whether to transpose, then the steps down and across.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


class Decoded(NamedTuple):
    """An upright picture. Only a mask has a use for more than its colours.

    Attributes:
        colours: HWC, grey or RGB.
        alpha: (height, width), where the picture has it.
        indices: (height, width), where the colours came from a palette.
        is_lossy: Whether compression may have changed the values.
    """

    colours: np.ndarray
    alpha: np.ndarray | None = None
    indices: np.ndarray | None = None
    is_lossy: bool = False


def upright(samples: np.ndarray, orientation: int) -> np.ndarray:
    transposes, down, across = _TURNS.get(orientation, (False, 1, 1))
    return (samples.swapaxes(0, 1) if transposes else samples)[::down, ::across]


def with_white(samples: np.ndarray, white: int) -> np.ndarray:
    """Unsigned samples whose file states their white level, in a type that implies it."""
    if white == np.iinfo(samples.dtype).max:
        return samples
    shares = np.minimum(samples / np.float32(white), 1)
    # In 16 bits, white would be guessed from the training images; floats leave no doubt.
    return np.asarray(shares if white > 255 else np.rint(shares * 255).astype(np.uint8))
