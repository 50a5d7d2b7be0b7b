import io
import os
import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from data_pipelines.io.images import Picture, pixels_of, read_pixels, scan_each, scan_images
from flawbench_core.errors import FlawbenchError

RGB = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)
IMAGE = Image.fromarray(RGB)
FRAMES = {"save_all": True, "append_images": [Image.fromarray(RGB // n) for n in (2, 3)]}


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def read(data, name="photo"):
    return pixels_of(Picture(Path(name), data))


def bitfields_bmp(masks, header_size):
    words = sum(RGB[::-1, :, n].astype("<u4") * (mask // 255) for n, mask in enumerate(masks))
    header = struct.pack("<IiiHHI20x3I", header_size, 20, 12, 1, 32, 3, *masks)
    header = header.ljust(header_size, b"\0")
    return b"BM" + struct.pack("<8xI", 14 + len(header)) + header + words.tobytes()


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "PPM"])
def test_bytes_and_a_file_of_any_name_read_as_pillow_reads_them(kind):
    data = saved(IMAGE, kind)
    paths = [Path(name) for name in ("bare", "wrong.tif", "wrong.png")]
    for path in paths:
        path.write_bytes(data)
    files = scan_images([*paths, Picture(Path("bytes"), data)])
    assert len({file.digest for file in files}) == 1
    expected = np.asarray(Image.open(paths[0]).convert("RGB"), int)
    np.testing.assert_allclose(files[-1].pixels(), expected, atol=1)


@pytest.mark.parametrize("is_text", [False, True])
@pytest.mark.parametrize("maxval", [1, 100, 255, 1000, 1023, 4095, 65535])
def test_the_maxval_of_a_ppm_is_white(maxval, is_text):
    values = np.rint(RGB / 255 * maxval).astype(">u2" if maxval > 255 else "B")
    body = " ".join(map(str, values.ravel())).encode() + b"\n" if is_text else values.tobytes()
    pixels = read(b"P%d\n# 7 8\n20 12\n%d\n" % (3 if is_text else 6, maxval) + body)
    white = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    np.testing.assert_allclose(
        pixels / white, values / maxval, atol=1e-6 if maxval > 255 else 1 / 255
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 3])
def test_alpha_leaves_a_png_alone(dtype, channels):
    stored = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (5, 7, channels + 1), dtype)
    np.testing.assert_array_equal(read(bytes(imagecodecs.png_encode(stored))), stored[..., :-1])


def test_a_cmyk_jpeg():
    inks = Image.new("CMYK", (16, 16), (30, 100, 200, 90))
    expected = np.asarray(inks.convert("RGB"), int)
    np.testing.assert_allclose(read(saved(inks, "JPEG", quality=100)), expected, atol=2)


def test_32_bit_bmps():
    np.testing.assert_array_equal(read(saved(IMAGE.convert("RGBA"), "BMP")), RGB)
    np.testing.assert_array_equal(read(bitfields_bmp((0xFF0000, 0xFF00, 0xFF), 40)), RGB)
    np.testing.assert_array_equal(read(bitfields_bmp((0xFF, 0xFF00, 0xFF0000), 124)), RGB)


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "AVIF"])
def test_exif_turns_other_formats_too(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = saved(IMAGE, kind, exif=exif, lossless=True, quality=100, subsampling="4:4:4")
    np.testing.assert_allclose(read(data), np.rot90(RGB, -1).astype(int), atol=3)


def test_a_jpeg_with_a_preview_is_one_picture():
    data = saved(IMAGE, "MPO", save_all=True, append_images=[IMAGE.resize((5, 3))])
    np.testing.assert_array_equal(read(data), read(saved(IMAGE, "JPEG")))


REFUSED = {
    "empty.png": (lambda: b"", "it is empty"),
    "text.png": (lambda: b"<html>Not found</html>", "not an image"),
    "BMW.bmp": (lambda: b"BMW parts, second shift, line 4", "not an image"),
    "pointer.png": (lambda: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    "cut.webp": (lambda: saved(IMAGE, "WEBP")[:60], "truncated or damaged"),
    "cut.ppm": (lambda: saved(IMAGE, "PPM")[:60], "truncated or damaged"),
    "heic.jpg": (lambda: b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC is not.*PNG or TIFF"),
    "exr": (lambda: b"v/1\x01\x02\0\0\0", "OpenEXR is not"),
    "tga": (lambda: saved(IMAGE, "TGA"), "TGA is not"),
    "old.TGA": (lambda: saved(IMAGE, "TGA")[:-26], "TGA is not"),
    "a.dib": (lambda: saved(IMAGE, "DIB"), "without its file header"),
    "dump.raw": (RGB.tobytes, "raw format is not"),
    "a.pam": (lambda: b"P7\nWIDTH 20\n", "PAM is not"),
    "rgba.bmp": (lambda: bitfields_bmp((0xFF, 0xFF00, 0xFF0000), 40), "unusual order"),
    "deep.jpg": (
        lambda: bytes(imagecodecs.jpeg8_encode(RGB.astype("u2") * 16, bitspersample=12)),
        "more than 8 bits",
    ),
    "film.gif": (lambda: saved(IMAGE, "GIF", **FRAMES), "holds 3 frames"),
    "film.png": (lambda: saved(IMAGE, "PNG", **FRAMES), "holds 3 frames"),
    "film.webp": (lambda: saved(IMAGE, "WEBP", **FRAMES), "holds 3 frames"),
    "profile.webp": (lambda: saved(IMAGE, "WEBP", icc_profile=b"ab", **FRAMES), "holds 3 frames"),
    "film.avif": (lambda: saved(IMAGE, "AVIF", **FRAMES), "holds 3 frames"),
    "film.ppm": (lambda: saved(IMAGE, "PPM") * 3, "holds 3 frames"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_error_names_the_true_cause(name, capfd):
    make, cause = REFUSED[name]
    Path(name).write_bytes(make())
    capfd.readouterr()
    with pytest.raises(FlawbenchError, match=f"^{name} can't be read: .*{cause}"):
        read_pixels(Path(name))
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(os.name != "posix", reason="needs links and named pipes")
def test_each_bad_file_gets_its_own_error_and_stops_no_other(monkeypatch):
    IMAGE.save("good.png")
    IMAGE.save("locked.png")
    os.mkfifo("pipe.png")
    os.mkdir("folder.png")
    os.symlink("gone.png", "link.png")
    os.symlink("loop.png", "loop.png")

    # Root may read any file, so the refusal is played.
    def read_bytes(path, original=Path.read_bytes):
        if path.name == "locked.png":
            raise PermissionError
        return original(path)

    monkeypatch.setattr(Path, "read_bytes", read_bytes)
    causes = {
        "pipe.png": "it is a pipe or a device, not a file",
        "folder.png": "it is a folder",
        "link.png": "it is a broken link",
        "loop.png": "it is a broken link",
        "gone.png": "it does not exist",
        "locked.png": "there is no permission to read it",
    }
    *errors, good = scan_each([Path(name) for name in (*causes, "good.png")])
    assert list(map(str, errors)) == [f"{x} can't be read: {why}" for x, why in causes.items()]
    assert (good,) == scan_images([Path("good.png")])


def test_a_png_chunk_longer_than_its_file_never_reaches_opencv(monkeypatch):
    data = saved(IMAGE.convert("P"), "PNG")
    monkeypatch.delattr("cv2.imdecode")
    with pytest.raises(FlawbenchError, match="damaged"):
        read(data[:33] + b"\xff" + data[34:])


def test_a_decoder_is_silenced_and_stderr_comes_back(capfd):
    data, chunk = saved(IMAGE, "PNG"), b"iCCPbad\0\0"
    profile = struct.pack(">I", 5) + chunk + struct.pack(">I", zlib.crc32(chunk))
    Path("a.png").write_bytes(data[:33] + profile + data[33:])
    np.testing.assert_array_equal(scan_images([Path("a.png")] * 8)[0].pixels(), RGB)
    os.write(2, b"ours")
    assert capfd.readouterr().err == "ours"
