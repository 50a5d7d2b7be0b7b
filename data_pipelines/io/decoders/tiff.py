"""TIFF. tifffile gives the samples as they are stored, and the tags say what they show."""

import contextvars
import io
import json
import logging
import math
import struct
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from data_pipelines import MOST_PIXELS
from data_pipelines.io.decoders import formats
from data_pipelines.io.decoders.formats import Decoded, upright, with_white
from flawbench_core.errors import FlawbenchError

_CHANNELS: dict[int, int] = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_LABS = (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB, PHOTOMETRIC.ITULAB)
_LOSSY = (COMPRESSION.JPEG, COMPRESSION.WEBP)
# The other codecs take a size from their own stream, which the limit would not hold.
_COMPRESSIONS = (
    *_LOSSY,
    COMPRESSION.NONE,
    COMPRESSION.CCITTRLE,
    COMPRESSION.CCITTFAX3,
    COMPRESSION.CCITTFAX4,
    COMPRESSION.LZW,
    COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.DEFLATE,
    COMPRESSION.PACKBITS,
    COMPRESSION.LZMA,
    COMPRESSION.ZSTD,
)
# The tags that say how the samples lie and what they mean.
_VITAL_TAGS = {*range(256, 260), 262, 266, 273, 274, 277, 278, 279, 284, 317, 320, 338, 339, 347}
_VITAL_TAGS |= {*range(322, 326), 330, 529, 530, 532}
_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_LARGEST_SPARE_TILE = 2048**2
_LEAST_THUMBNAIL_CORRELATION = 0.9
# Of the picture's range. Another photograph of the same part correlates too, apart from its defect.
_LARGEST_THUMBNAIL_GAP = 0.08

# tifffile logs what our error says better. A program's own use of it is still logged.
_is_reading = contextvars.ContextVar("is_reading", default=False)
logging.getLogger("tifffile").addFilter(lambda _: not _is_reading.get())


def _require_whole_tags(page: TiffPage, data: bytes, name: Path) -> None:
    """tifffile passes over a tag or a next page that is cut off, and goes on without it."""
    layout = page.parent.tiff
    (count,) = struct.unpack_from(layout.tagnoformat, data, page.offset)
    start = page.offset + layout.tagnosize
    end = start + count * layout.tagsize
    codes = {
        struct.unpack_from(layout.byteorder + "H", data, at)[0]
        for at in range(start, end, layout.tagsize)
    }
    (next_page,) = struct.unpack_from(layout.offsetformat, data, end)
    if next_page >= len(data) or any(code not in page.tags for code in codes & _VITAL_TAGS):
        raise formats.damaged(name)


def _pages(file: TiffFile, data: bytes, name: Path) -> Iterator[TiffPage]:
    seen = set()
    for top in file.pages:
        for page in (top.aspage(), *(below.aspage() for below in top.pages or ())):
            if page.offset in seen:
                raise formats.damaged(name)
            seen.add(page.offset)
            if page.is_dng or page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW):
                raise formats.unsupported(name, formats.RAW)
            _require_whole_tags(page, data, name)
            if not page.is_mask:
                yield page


def _area(page: TiffPage) -> int:
    # A damaged tag may hold a tuple, which `*` would repeat billions of times.
    return int(page.imagelength) * int(page.imagewidth)


def _planes(page: TiffPage) -> int:
    """Several programs store a whole stack behind one page."""
    if page.is_imagej:
        return int((page.parent.imagej_metadata or {}).get("images", 1))
    if page.is_stk:
        return page.tags["UIC2tag"].count
    if page.is_shaped and '"truncated": true' in page.description:
        return int(math.prod(json.loads(page.description)["shape"]) // page.size)
    return page.imagedepth


def _photometric(page: TiffPage) -> int:
    if "PhotometricInterpretation" in page.tags or page.bitspersample == 1:
        return page.photometric
    # Some cameras leave the tag out, and tifffile would then take zero for white.
    return PHOTOMETRIC.RGB if page.samplesperpixel in (3, 4) else PHOTOMETRIC.MINISBLACK


def _unsupported_kind(page: TiffPage) -> str:
    photometric = _photometric(page)
    if photometric in _LABS:
        return "Lab colour"
    if photometric not in _CHANNELS:
        return f"the TIFF colour space {getattr(photometric, 'name', photometric)}"
    if page.compression not in _COMPRESSIONS:
        return f"the TIFF compression {getattr(page.compression, 'name', page.compression)}"
    if photometric == PHOTOMETRIC.SEPARATED and page.tags.valueof("InkSet", 1) != 1:
        return "a set of inks other than CMYK"
    if page.is_subsampled and page.compression != COMPRESSION.JPEG:
        return "subsampled YCbCr without JPEG compression"
    # An editor may save a few selections beside the colours. Beside grey, they would be bands.
    if page.samplesperpixel > (2 if _CHANNELS[photometric] == 1 else 6):
        return f"a stack of {page.samplesperpixel} channels"
    if page.dtype is None or not isinstance(page.bitspersample, int):
        return f"a sample format of {page.bitspersample} bits"
    is_plain = photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
    return "" if is_plain or page.dtype.kind in "buf" else f"the sample type {page.dtype}"


def _jpeg_area(data: bytes, at: int) -> int:
    at += 2
    while (marker := data[at + 1]) not in _JPEG_FRAME_MARKERS:
        at += 1 if marker == 0xFF else 2 + int.from_bytes(data[at + 2 : at + 4])
    return int(math.prod(struct.unpack_from(">HH", data, at + 5)))


def _require_decodable(page: TiffPage, data: bytes, name: Path) -> None:
    tile = int(page.tiledepth) * int(page.tilelength) * int(page.tilewidth)
    longest = max(page.imagelength, page.imagewidth)
    if max(_area(page), tile) > MOST_PIXELS or longest > formats.MOST_ON_A_SIDE:
        raise formats.too_large(name)
    if kind := _unsupported_kind(page):
        raise formats.unsupported(name, kind)
    # Tiles overhang the picture, and all of each is decoded.
    count, planes = math.prod(page.chunked), page.shaped[0]
    if tile * count // planes > max(MOST_PIXELS, 2 * _area(page) + _LARGEST_SPARE_TILE):
        raise formats.too_large(name)
    # tifffile would fill a missing strip with black, and the JPEG decoder a cut one with grey.
    parts = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    # Some cameras overstate the length of plain samples, and tifffile notices if those are short.
    end = math.inf if page.compression == COMPRESSION.NONE else len(data)
    if len(parts) < count or not all(0 < at < at + size <= end for at, size in parts):
        raise formats.damaged(name)
    if page.samplesperpixel < _CHANNELS[_photometric(page)] or not _area(page):
        raise formats.damaged(name)
    if page.compression == COMPRESSION.JPEG:
        most = tile or int(page.rowsperstrip) * page.imagewidth
        if any(_jpeg_area(data, at) > 2 * most + 16 * page.imagewidth for at, _ in parts):
            raise formats.damaged(name)


def _from_palette(page: TiffPage, indices: np.ndarray) -> np.ndarray:
    palette = np.asarray(page.colormap).T
    if page.bitspersample <= 8:
        # The standard asks for 16 bits, and some programs write 8.
        palette = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
    return np.asarray(palette[indices])


def _from_ycbcr(page: TiffPage, samples: np.ndarray, white: float) -> np.ndarray:
    def ratios(tag: str, default: tuple[float, ...]) -> np.ndarray:
        stored = page.tags.valueof(tag)
        return np.array(default) if stored is None else np.divide(stored[::2], stored[1::2])

    middle = (white + 1) // 2
    red, green, blue = ratios("YCbCrCoefficients", (0.299, 0.587, 0.114))
    limits = ratios("ReferenceBlackWhite", (0, white, middle, white, middle, white)).astype("f")
    spans = np.array([white, middle - 1, middle - 1], "f") / (limits[1::2] - limits[::2])
    luma, cb, cr = np.moveaxis((samples - limits[::2]) * spans, -1, 0)
    r, b = luma + float(2 - 2 * red) * cr, luma + float(2 - 2 * blue) * cb
    return np.dstack([r, (luma - float(red) * r - float(blue) * b) / float(green), b])


def _rounded(values: np.ndarray, dtype: np.dtype, white: float) -> np.ndarray:
    clipped = np.clip(values, 0, white)
    return np.asarray(clipped if dtype.kind == "f" else np.rint(clipped), dtype)


def _decode(page: TiffPage, data: bytes, name: Path) -> Decoded:
    _require_decodable(page, data, name)
    stored = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    samples = np.moveaxis(stored, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
    samples = upright(samples, page.tags.valueof("Orientation", 1))
    if samples.dtype == bool:
        samples = samples.astype(np.uint8)
    dtype, photometric = samples.dtype, _photometric(page)
    white = 1 if dtype.kind == "f" else 2**page.bitspersample - 1
    colours, extras = np.split(samples, [_CHANNELS[photometric]], axis=-1)
    alpha = None
    for kind, plane in zip(page.extrasamples, np.moveaxis(extras, -1, 0), strict=False):
        if alpha is None and kind != EXTRASAMPLE.UNSPECIFIED:
            alpha = plane
            if kind == EXTRASAMPLE.ASSOCALPHA and photometric != PHOTOMETRIC.PALETTE:
                shares = np.where(plane > 0, plane / np.float32(white), 1)[..., None]
                colours = _rounded(colours / shares, dtype, white)
    if photometric == PHOTOMETRIC.PALETTE:
        return Decoded(_from_palette(page, colours[..., 0]), alpha, colours[..., 0])
    # The JPEG decoder has already converted three interleaved channels.
    is_converted = page.compression == COMPRESSION.JPEG and page.shaped[-1] == 3
    if photometric == PHOTOMETRIC.MINISWHITE:
        colours = white - colours
    elif photometric == PHOTOMETRIC.SEPARATED:
        light = white - colours.astype(np.float32)
        colours = _rounded(light[..., :3] * light[..., 3:] / white, dtype, white)
    elif photometric == PHOTOMETRIC.YCBCR and not is_converted:
        colours = _rounded(_from_ycbcr(page, colours, white), dtype, white)
    if dtype.kind == "u":
        colours = with_white(colours, white)
    return Decoded(colours, alpha, is_lossy=page.compression in _LOSSY)


def _is_thumbnail(small: np.ndarray, picture: np.ndarray) -> bool:
    small, picture = (x.mean(axis=-1, dtype=np.float32) for x in (small, picture))
    shrunk = cv2.resize(picture, small.shape[::-1], interpolation=cv2.INTER_AREA)
    if not np.corrcoef(small.ravel(), shrunk.ravel())[0, 1] > _LEAST_THUMBNAIL_CORRELATION:
        return False
    # A thumbnail may have another bit depth, and another resampling.
    small, shrunk = ((x - x.mean()) / x.std() for x in (small, shrunk))
    gaps = np.abs(cv2.GaussianBlur(small - shrunk, (0, 0), 1.5))
    return bool(gaps.max() < _LARGEST_THUMBNAIL_GAP * np.ptp(shrunk))


def _only_picture(pages: list[TiffPage], data: bytes, name: Path) -> Decoded:
    main = max(pages, key=_area)
    # A page as large as the picture is no thumbnail, whatever it is marked as.
    others = [x for x in pages if x is not main and (not x.is_reduced or _area(x) == _area(main))]
    count = max(1 + len(others), _planes(main))
    # Not every program marks its thumbnails. A whole pyramid adds a third to the picture.
    if _planes(main) > 1 or 2 * sum(map(_area, others)) > _area(main):
        raise formats.several(name, count, "pages")
    picture = _decode(main, data, name)
    if not all(_is_thumbnail(_decode(x, data, name).colours, picture.colours) for x in others):
        raise formats.several(name, count, "pages")
    return picture


def decode_tiff(data: bytes, name: Path) -> Decoded:
    token = _is_reading.set(True)
    try:
        # For these three kinds, tifffile would load every page as it opens the file.
        with (
            np.errstate(all="ignore"),
            TiffFile(io.BytesIO(data), is_lsm=False, is_ndpi=False, is_scanimage=False) as file,
        ):
            return _only_picture(list(_pages(file, data, name)), data, name)
    except (FlawbenchError, MemoryError, ImportError):
        raise
    except Exception as error:
        # A damaged tag can hold any type, and each codec has an exception of its own.
        raise formats.damaged(name) from error
    finally:
        _is_reading.reset(token)
