import numpy as np
import pytest
from PIL import Image

from data_pipelines.io.images import read_pixels, scan_images
from data_pipelines.preprocessing import Preprocessing
from flawbench_core.errors import FlawbenchError

RGB = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)
GREY = RGB[..., :1]


def prepared(path, working_size=256):
    preprocessing = Preprocessing.for_training(scan_images([path]), working_size=working_size)
    return preprocessing(read_pixels(path))


@pytest.mark.parametrize("name", ["a.png", "A.PNG", "a.bmp", "é x.tif"])
@pytest.mark.parametrize(
    ("source", "mode"), [(RGB, "RGB"), (RGB, "RGBA"), (GREY, "L"), (GREY, "RGB"), (GREY, "P")]
)
def test_a_picture_reads_the_same_however_it_is_stored(tmp_path, name, source, mode):
    Image.fromarray(source.squeeze()).convert(mode).save(tmp_path / name)
    np.testing.assert_array_equal(read_pixels(tmp_path / name), source)


@pytest.mark.parametrize("source", [RGB, GREY])
@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_16_bit_files_are_scaled_by_the_cameras_white_level(tmp_path, write_image, source, bits):
    white = 2**bits - 1
    path = write_image(tmp_path / "a.png", np.rint(source / 255 * white).astype(np.uint16))
    np.testing.assert_allclose(prepared(path), source / 255, atol=0.51 / white)


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(RGB).save(tmp_path / "a.jpg", exif=exif)
    assert read_pixels(tmp_path / "a.jpg").shape == (20, 12, 3)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif"])
@pytest.mark.parametrize("share", [0, 0.1, 0.7])
def test_a_truncated_file_is_named(tmp_path, write_image, suffix, share):
    path = write_image(tmp_path / f"cut{suffix}", np.tile(RGB, (8, 8, 1)))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(FlawbenchError, match=f"cut{suffix} can't be read"):
        read_pixels(path)


def test_floats_must_lie_between_0_and_1(tmp_path, write_image):
    unit = (GREY / 255).astype(np.float32)
    np.testing.assert_array_equal(prepared(write_image(tmp_path / "a.tif", unit)), unit)
    with pytest.raises(FlawbenchError, match="white level"):
        read_pixels(write_image(tmp_path / "b.tif", unit * 255))


def test_masks_of_any_kind_agree(tmp_path):
    mask = GREY[..., 0] > 128
    palette = Image.fromarray(mask.astype(np.uint8))
    palette.putpalette([0, 0, 0, 90, 0, 0])
    forms = [Image.fromarray(form) for form in (mask, mask.astype("B"), mask.astype("B") * 255)]
    for form in (*forms, palette):
        form.save(tmp_path / "mask.png")
        np.testing.assert_array_equal(scan_images([tmp_path / "mask.png"])[0].marks(), mask)


def test_shrinking_averages_blocks(tmp_path, write_image):
    expected = (RGB / 255).reshape(3, 4, 5, 4, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(
        prepared(write_image(tmp_path / "a.png", RGB), 3), expected, atol=1e-6
    )


def test_later_images_take_the_training_images_scale_and_channels():
    assert Preprocessing(0.5, 3, 65535)(GREY).shape == (6, 10, 3)
    luminance = Preprocessing(1.0, 1, 65535)(RGB)[..., 0]
    np.testing.assert_allclose(
        luminance, np.array(Image.fromarray(RGB).convert("L")) / 255, atol=3e-3
    )
