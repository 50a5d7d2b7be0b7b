import io
import logging
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from data_pipelines.io.images import Picture, pixels_of
from flawbench_core.errors import FlawbenchError

NOISE = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)
RGB = np.asarray(Image.fromarray(NOISE[:3, :5]).resize((40, 24), Image.Resampling.BILINEAR))
GREY = RGB[..., 0]


def written(*pages, byteorder="<", bigtiff=False, **options):
    """A page is an array, or an array and options of its own."""
    file = io.BytesIO()
    with tifffile.TiffWriter(file, byteorder=byteorder, bigtiff=bigtiff) as writer:
        for page in pages:
            array, own = page if isinstance(page, tuple) else (page, {})
            writer.write(array, **options, **own)
    return file.getvalue()


def by_pillow(image, **options):
    image.save(file := io.BytesIO(), "TIFF", **options)
    return file.getvalue()


def retagged(data, **values):
    with tifffile.TiffFile(file := io.BytesIO(data)) as tiff:
        for tag, value in values.items():
            tiff.pages[0].tags[tag].overwrite(value)
    return file.getvalue()


def read(data):
    return pixels_of(Picture(Path("photo"), data))


def assert_shows(data, expected, levels=0.01):
    pixels = read(data)
    white = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    assert pixels.shape == np.atleast_3d(expected).shape
    np.testing.assert_allclose(pixels / white * 255, np.atleast_3d(expected), atol=levels)


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    photometric=st.sampled_from(["rgb", "minisblack", "miniswhite"]),
    dtype=st.sampled_from(["u1", "u2", "f2", "f4", "f8"]),
    extra=st.sampled_from([None, "unassalpha", "assocalpha", "unspecified"]),
    is_planar=st.booleans(),
    compression=st.sampled_from([None, "lzw", "zlib", "lzma", "zstd", "packbits"]),
    layout=st.sampled_from([{}, {"rowsperstrip": 5}, {"tile": (16, 16)}, {"tile": (32, 64)}]),
    byteorder=st.sampled_from("<>"),
    bigtiff=st.booleans(),
)
def test_any_storage_gives_the_picture(photometric, dtype, extra, is_planar, layout, **options):
    picture = RGB if photometric == "rgb" else GREY
    shares = np.atleast_3d(picture) / 255
    if photometric == "miniswhite":
        shares = 1 - shares
    if extra:
        alpha = np.full(GREY.shape, 0.6)
        shares = np.dstack([shares * 0.6 if extra == "assocalpha" else shares, alpha])
        options["extrasamples"] = [extra]
    stored = (shares if "f" in dtype else np.rint(shares * np.iinfo(dtype).max)).astype(dtype)
    if stored.shape[-1] > 1:
        options["planarconfig"] = "separate" if is_planar else "contig"
    stored = (np.moveaxis(stored, -1, 0) if is_planar else stored).squeeze()
    levels = 1.01 if extra == "assocalpha" else 0.1
    assert_shows(written(stored, photometric=photometric, **layout, **options), picture, levels)


@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
@pytest.mark.parametrize("bits", [2, 4, 10, 12, 14])
def test_packed_samples_reach_white(bits, photometric):
    white = 2**bits - 1
    values = np.rint(GREY / 255 * white).astype(np.uint16 if bits > 8 else np.uint8)
    rows = np.unpackbits(values.astype(">u2")[..., None].view("B"), axis=-1)[..., -bits:]
    data = written(values, photometric=photometric)
    start = tifffile.TiffFile(io.BytesIO(data)).pages[0].dataoffsets[0]
    packed = np.packbits(rows.reshape(len(values), -1), axis=-1).tobytes()
    data = retagged(data, BitsPerSample=bits, StripByteCounts=len(packed))[:start] + packed
    shown = values / white * 255
    assert_shows(data, shown if photometric == "minisblack" else 255 - shown)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *(("1", x) for x in ("raw", "group3", "group4", "tiff_ccitt", "packbits")),
        *((x, "tiff_lzw") for x in ("P", "PA", "LA", "RGBA", "RGBX", "CMYK", "YCbCr")),
        *((x, "jpeg") for x in ("L", "RGB", "CMYK", "YCbCr")),
    ],
)
def test_it_agrees_with_pillow(mode, compression):
    data = by_pillow(Image.fromarray(RGB).convert(mode), compression=compression)
    expected = np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
    assert_shows(data, expected[..., 0] if mode in ("1", "L", "LA") else expected, 1.01)


def test_black_ink_darkens():
    inks = Image.frombytes("CMYK", (40, 24), np.dstack([RGB, NOISE[..., 0]]).tobytes())
    assert_shows(by_pillow(inks), np.asarray(inks.convert("RGB")), 1.01)


def test_jpeg_with_subsampled_colour():
    data = written(RGB, compression="jpeg", subsampling=(2, 2))
    assert_shows(data, np.asarray(Image.open(io.BytesIO(data)).convert("RGB")), 1.01)


@pytest.mark.parametrize("scale", [1, 256, 257])
def test_a_palette_of_8_or_16_bits(scale):
    palette = NOISE.reshape(-1, 3)[:256]
    assert_shows(written(GREY, colormap=palette.T.astype(np.uint16) * scale), palette[GREY])


def test_plain_samples_with_an_overstated_length():
    assert_shows(retagged(written(GREY), StripByteCounts=10**6), GREY)


def test_without_a_photometric_tag_zero_is_black():
    data = written(GREY).replace(struct.pack("<HHI", 262, 3, 1), struct.pack("<HHI", 263, 3, 1))
    assert_shows(data, GREY)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_orientation_is_applied(orientation):
    image = Image.fromarray(RGB)
    image.getexif()[274] = orientation
    data = written(RGB, extratags=[(274, "H", 1, orientation)])
    assert_shows(data, np.asarray(ImageOps.exif_transpose(image)))


REDUCED = {"subfiletype": 1}


@pytest.mark.parametrize(
    "pages",
    [
        [RGB, (NOISE[:4, :4], REDUCED)],
        [(NOISE[:4, :4], REDUCED), RGB],
        [(RGB, {"subifds": 2}), (RGB[::2, ::2], REDUCED), (RGB[::4, ::4], REDUCED)],
        [RGB, RGB[1::2, 1::2], RGB[2::4, 2::4]],
        [RGB, (GREY > 9, {"subfiletype": 4, "photometric": "mask"})],
    ],
)
def test_a_thumbnail_or_a_pyramid_is_no_second_page(pages):
    assert_shows(written(*pages), RGB)


def test_a_smaller_photograph_of_the_same_part_with_a_defect_is_a_second_page():
    part = np.asarray(Image.fromarray(RGB).resize((400, 240), Image.Resampling.BILINEAR))
    defective = part[::2, ::2].copy()
    defective[50:56, 80:86] ^= 128
    with pytest.raises(FlawbenchError, match="holds 2 pages"):
        pixels_of(Picture(Path("a.tif"), written(part, defective)))


def stack(**options):
    tifffile.imwrite(file := io.BytesIO(), np.stack([GREY] * 5), **options)
    return file.getvalue()


CFA = {"photometric": "cfa"}
BANDS = np.dstack([RGB] * 3)
REFUSED = {
    "pages": (lambda: written(GREY, GREY, GREY), "holds 3 pages"),
    "small page": (lambda: written(RGB, NOISE[:12, :20]), "holds 2 pages"),
    "marked pages": (lambda: written(GREY, GREY, subfiletype=1), "holds 2 pages"),
    "ImageJ": (lambda: stack(imagej=True), "holds 5 pages"),
    "ImageJ, one directory": (lambda: stack(imagej=True, truncate=True), "holds 5 pages"),
    "one directory": (lambda: stack(truncate=True), "holds 5 pages"),
    "volume": (lambda: stack(volumetric=True, tile=(16, 16)), "holds 5 pages"),
    "Lab": (lambda: by_pillow(Image.new("LAB", (4, 4))), "Lab colour"),
    "CFA": (lambda: written((GREY, CFA)), "raw format"),
    "NEF": (lambda: written((RGB, {"subifds": 1, **REDUCED}), (GREY, CFA)), "raw format"),
    "DNG": (lambda: written(RGB, extratags=[(50706, "B", 4, (1, 4, 0, 0))]), "raw format"),
    "CR2": (lambda: b"II*\0\x10\0\0\0CR\x02\0" + bytes(99), "raw format"),
    "signed": (lambda: written(GREY.astype("i2")), "int16 values"),
    "signed negative": (lambda: written(GREY.astype("i2"), photometric=0), "type int16"),
    "32 bits": (lambda: written(GREY.astype("u4")), "uint32 values"),
    "NaN": (lambda: written(GREY * np.nan), "not finite"),
    "bands": (lambda: written(RGB, photometric=1, planarconfig=1), "stack of 3 channels"),
    "RGB bands": (lambda: written(BANDS, photometric=2, planarconfig=1), "stack of 9 channels"),
    "codec": (lambda: retagged(written(GREY), Compression=32809), "compression THUNDERSCAN"),
    "missing strip": (lambda: retagged(written(GREY), StripOffsets=0), "damaged"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_cannot_be_read_rightly_is_refused_with_its_cause(case):
    make, cause = REFUSED[case]
    with pytest.raises(FlawbenchError, match=f"^photo .*{cause}"):
        read(make())


def test_the_header_decides_on_size():
    tiled = written(GREY, tile=(32, 48), compression="zlib")
    jpeg = written(GREY, compression="jpeg")
    frame = b"\xff\xc0\0\x0b\x08"
    cases = [
        (retagged(tiled, ImageWidth=20_000, ImageLength=20_000), "too large"),
        (retagged(tiled, ImageWidth=2**20 + 1), "too large"),
        (retagged(tiled, TileWidth=2**15, TileLength=2**15), "too large"),
        (retagged(tiled, ImageWidth=2**20, TileWidth=16, TileLength=2**20), "too large"),
        (jpeg.replace(frame + struct.pack(">HH", 24, 40), frame + b"\x40\0\x40\0"), "damaged"),
        (retagged(tiled, ImageWidth=2**24, ImageLength=(24, 24)), "damaged"),
    ]
    read(jpeg)
    tracemalloc.start()
    try:
        for data, cause in cases:
            with pytest.raises(FlawbenchError, match=cause):
                read(data)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def originals():
    small = RGB[:6, :8]
    return [
        written(small, rowsperstrip=2),
        written(small, compression="jpeg"),
        written(small.astype("u2"), tile=(16, 16), compression="zstd", bigtiff=True),
        written(small / np.float32(255), photometric=2, compression="zlib", predictor=True),
        by_pillow(Image.fromarray(small), compression="tiff_lzw"),
        by_pillow(Image.fromarray(small).convert("1"), compression="group4"),
        by_pillow(Image.fromarray(small).convert("P"), compression="packbits"),
    ]


def test_a_file_that_is_cut_anywhere_is_refused():
    two_pages = written(GREY[:4, :4], GREY[:4, :4])
    for data in [*originals(), two_pages]:
        for length in range(4, len(data), 1 + len(data) // 40):
            try:
                pixels = read(data[:length])
            except FlawbenchError:
                continue
            # Only padding, or a tag that changes nothing, was lost.
            np.testing.assert_array_equal(pixels, read(data))


def test_damage_gives_pixels_or_one_line_and_no_noise(capfd, caplog):
    generator, messages = np.random.default_rng(0), set()
    for original in originals():
        for _ in range(100):
            data = np.frombuffer(original, np.uint8).copy()
            data[generator.integers(4, len(data), 3)] = generator.integers(0, 256, 3)
            try:
                assert read(data.tobytes()).shape[-1] in (1, 3)
            except FlawbenchError as error:
                messages.add(str(error))
    assert "photo can't be read: it is truncated or damaged" in messages
    assert all(text.startswith("photo ") and text.isprintable() for text in messages)
    assert (capfd.readouterr(), caplog.messages) == (("", ""), [])
    logging.getLogger("tifffile").warning("a program's own")
    assert caplog.messages == ["a program's own"]
