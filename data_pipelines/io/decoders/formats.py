"""What all image formats share: telling them apart, their samples, and why one can't be read."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_pipelines import MOST_PIXELS
from flawbench_core.errors import FlawbenchError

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


MOST_ON_A_SIDE = 2**20
RAW = "a camera's raw format"

_READ = {
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "WEBP": rb"RIFF....WEBP",
    "GIF": rb"GIF8[79]a",
    "PNM": rb"P[1-6]\s+[#\d]",
    "AVIF": rb"....ftyp(?:....){0,8}?avi[fs]",
    "JPEG2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
}
_NOT_READ = {
    RAW: rb"II\*\0....CR\x02|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD|FOVb|\0MRM|II.{4}HEAP|....ftypcrx",
    "HEIC": rb"....ftyp(?:he[iv][cxms]|m[is]f1)",
    "a video format": rb"....ftyp|RIFF....AVI |\x1a\x45\xdf\xa3",
    "OpenEXR": rb"v/1\x01",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JPEG XR": rb"II\xbc",
    "Photoshop's format": rb"8BPS",
    "GIMP's format": rb"gimp xcf",
    "PDF": rb"%PDF",
    "DICOM": rb".{128}DICM",
    "FITS": rb"SIMPLE  =",
    "NumPy's format": rb"\x93NUMPY",
    "QOI": rb"qoif",
    "DDS": rb"DDS \x7c",
    # OpenCV decodes these two wrongly: it swaps red and blue, or ignores the order of the bytes.
    "PAM": rb"P7\s",
    "BMP with its channels in an unusual order": (
        rb"BM.{12}\x28\0\0\0.{10}\x20\0\x03\0\0\0.{20}(?!\0\0\xff\0\0\xff\0\0\xff\0\0\0)"
    ),
}
# These have no sure signature.
_BY_SUFFIX = {
    **{f".{name.lower()}": name for name in ("TGA", "PCX", "ICO", "SVG", "EPS", "SGI")},
    ".dib": "a bitmap without its file header",
    **dict.fromkeys((".heic", ".heif"), "HEIC"),
    **dict.fromkeys((".raw", ".cr2", ".cr3", ".nef", ".arw", ".dng", ".orf", ".raf", ".rw2"), RAW),
}
_DEEP_JPEG_FRAME = rb"\xff[\xc1-\xc3\xc9-\xcb]\0[\x0b\x11][\x09-\x10]....[\x01\x03]"


def _matching(signatures: dict[str, bytes], data: bytes) -> str:
    return next((name for name, start in signatures.items() if re.match(start, data, re.S)), "")


def unreadable(name: object, cause: str) -> FlawbenchError:
    return FlawbenchError(f"{name} can't be read: {cause}")


def damaged(name: object) -> FlawbenchError:
    return unreadable(name, "it is truncated or damaged")


def unsupported(name: object, kind: str) -> FlawbenchError:
    return unreadable(name, f"{kind} is not supported; save it as a grey or RGB PNG or TIFF")


def several(name: object, count: int, noun: str) -> FlawbenchError:
    return unreadable(name, f"it holds {count} {noun}; save each as a file of its own")


def too_large(name: object) -> FlawbenchError:
    return FlawbenchError(
        f"{name} is too large: an image may have {MOST_PIXELS:,} pixels, {MOST_ON_A_SIDE:,} on a "
        "side, and a file of 2 GiB"
    )


def format_of(data: bytes, name: Path) -> str:
    """Empty if no signature is known. A format that is known not to be read is refused."""
    if not data:
        raise unreadable(name, "it is empty")
    kind = _matching(_READ, data)
    # Some formats that we don't read begin like these two.
    if kind in ("", "TIFF", "BMP") and (other := _matching(_NOT_READ, data)):
        raise unsupported(name, other)
    return kind


def undecodable(data: bytes, name: Path) -> FlawbenchError:
    """Why the decoder gave nothing."""
    kind = format_of(data, name)
    if kind == "JPEG" and re.search(_DEEP_JPEG_FRAME, data, re.S):
        return unsupported(name, "JPEG of more than 8 bits")
    if kind:
        return damaged(name)
    if data.endswith(b"TRUEVISION-XFILE.\0"):
        return unsupported(name, "TGA")
    if other := _BY_SUFFIX.get(name.suffix.lower()):
        return unsupported(name, other)
    if data.startswith(b"version https://git-lfs"):
        return unreadable(name, "it is not an image, but a Git LFS pointer to one")
    return unreadable(name, "it is not an image in any format that we know")
