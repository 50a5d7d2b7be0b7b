import io
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from data_pipelines.datasets.category import read_masked
from data_pipelines.io.images import Picture, scan_masks
from data_pipelines.io.masks import marks_of
from flawbench_core.errors import FlawbenchError
from inspection.api.fitting.scanning import ignored_area

DOWN, ACROSS = np.mgrid[:64, :96]
DISC = np.hypot(DOWN - 20, ACROSS - 25) < 11
BAR = (abs(DOWN - 47) < 5) & (abs(ACROSS - 70) < 12)
TRUTH = DISC | BAR


def painted(mark, background, dtype=np.uint8, where=TRUTH):
    return np.where(where[..., None], mark, background).astype(dtype).squeeze()


def saved(pixels, kind="PNG", **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def tiff(pixels, **options):
    tifffile.imwrite(file := io.BytesIO(), pixels, **options)
    return file.getvalue()


def palette(colours, indices=TRUTH):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.ravel(colours).tolist())
    return image


def resaved(data):
    return saved(Image.open(io.BytesIO(data)))


def turned(pixels):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(np.rot90(pixels), exif=exif)


def read(content):
    return scan_masks([Picture(Path("m"), content)])[0].marks()


CLEAN = painted(255, 0)
LABELS = DISC * 1 + BAR * 2
BLACK, WHITE, RED, PURPLE = (0, 0, 0), (255, 255, 255), (255, 0, 0), (68, 1, 84)
CLEAR = (0, 0, 0, 0)
SPECKLE = np.random.default_rng(0).integers(0, 7, TRUTH.shape, np.uint8)
FORMS = {
    "1 bit": lambda: saved(TRUTH),
    "0 and 1": lambda: saved(painted(1, 0)),
    "labels": lambda: saved(LABELS.astype("B")),
    "labels far apart": lambda: saved((DISC * 1 + BAR * 255).astype("B")),
    "16 bits": lambda: saved(painted(65535, 0, np.uint16)),
    "16-bit labels": lambda: saved(LABELS.astype(np.uint16)),
    "32-bit labels": lambda: tiff(LABELS.astype(np.int32)),
    "floats to 255": lambda: tiff(CLEAN.astype(np.float32)),
    "blue": lambda: saved(painted((0, 0, 1), BLACK)),
    "near black": lambda: saved(painted(255, 3)),
    "near black, tinted": lambda: saved(painted(RED, (12, 10, 16))),
    "near black, 16 bits": lambda: saved(painted(65535, 300, np.uint16)),
    "near black, noisy": lambda: saved(np.maximum(CLEAN, SPECKLE)),
    "JPEG": lambda: saved(CLEAN, "JPEG"),
    "JPEG of grey": lambda: saved(painted(100, 0), "JPEG", quality=90),
    "JPEG of red": lambda: saved(painted(RED, BLACK), "JPEG", quality=90),
    "JPEG in TIFF": lambda: tiff(CLEAN, compression="jpeg"),
    "WebP": lambda: saved(CLEAN, "WEBP"),
    "lossless WebP labels": lambda: saved(LABELS.astype("B"), "WEBP", lossless=True),
    "JPEG, then PNG": lambda: resaved(saved(CLEAN, "JPEG")),
    "best JPEG, then PNG": lambda: resaved(saved(CLEAN, "JPEG", quality=100)),
    "WebP, then PNG": lambda: resaved(saved(CLEAN, "WEBP")),
    "black layer": lambda: saved(painted((*BLACK, 255), CLEAR)),
    "white layer": lambda: saved(painted((*WHITE, 255), (*WHITE, 0))),
    "translucent layer": lambda: saved(painted((*RED, 90), (*WHITE, 0))),
    "grey layer": lambda: saved(painted((0, 255), (0, 0))),
    "turned layer": lambda: turned(painted((*BLACK, 255), CLEAR)),
    "TIFF layer": lambda: saved(painted((*BLACK, 255), CLEAR), "TIFF"),
    "WebP layer": lambda: saved(painted((*BLACK, 255), CLEAR), "WEBP"),
    "palette layer": lambda: saved(palette([WHITE, BLACK]), transparency=0),
    "GIF layer": lambda: saved(palette([WHITE, BLACK]), "GIF", transparency=0),
    "colour key": lambda: saved(painted(0, 255), transparency=255),
    "opaque": lambda: saved(painted((*WHITE, 255), (*BLACK, 255))),
    "evenly translucent": lambda: saved(painted((*WHITE, 99), (*BLACK, 99))),
    "unused alpha": lambda: saved(painted((*WHITE, 0), CLEAR)),
    "transparent margin": lambda: saved(np.dstack([CLEAN, painted(255, 0, where=DOWN > 3)])),
    "tinted palette": lambda: saved(palette([PURPLE, RED, WHITE], LABELS)),
    "tinted TIFF palette": lambda: saved(palette([PURPLE, RED, WHITE], LABELS), "TIFF"),
    "palette with black last": lambda: saved(palette([WHITE, BLACK], ~TRUTH)),
    "booleans": lambda: TRUTH,
    "integers": lambda: LABELS,
    "negative labels": lambda: -LABELS,
    "floats": lambda: LABELS[..., None] / 2,
    "array layer": lambda: painted((*BLACK, 255), CLEAR),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_mask_marks_the_same_however_it_was_saved(form):
    np.testing.assert_array_equal(read(FORMS[form]()), TRUTH)


OUTLINED = painted((*WHITE, 255), painted((*BLACK, 255), CLEAR, where=BAR), where=DISC)
REFUSED = {
    "inverted": (lambda: saved(255 - CLEAN), "looks inverted"),
    "inverted JPEG": (lambda: saved(255 - CLEAN, "JPEG"), "looks inverted"),
    "inverted array": (lambda: ~TRUTH, "looks inverted"),
    "inverted half": (lambda: np.hypot(DOWN - 32, ACROSS - 48) > 31, "looks inverted"),
    "red on white": (lambda: saved(painted(RED, WHITE)), "background is not black"),
    "red on white JPEG": (lambda: saved(painted(RED, WHITE), "JPEG"), "background is not black"),
    "colour map": (lambda: saved(painted((253, 231, 36), PURPLE)), "background is not black"),
    "labels from 1": (lambda: LABELS + 1, "background is not black"),
    "JPEG of 0 and 4": (lambda: saved(painted(4, 0), "JPEG"), "lossy compression"),
    "JPEG of blue": (lambda: saved(painted((0, 0, 255), BLACK), "JPEG"), "lossy"),
    "JPEG of labels": (lambda: saved((DISC * 60 + BAR * 255).astype("B"), "JPEG"), "lossy"),
    "JPEG of white and blue": (
        lambda: saved(painted(WHITE, painted((0, 0, 255), BLACK), where=DISC), "JPEG"),
        "lossy",
    ),
    "black and white layer": (lambda: saved(OUTLINED), "transparent layer"),
    "NaN": (lambda: np.where(TRUTH, np.nan, 0), "not finite"),
    "a row": (lambda: TRUTH[0], "has the shape"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_a_doubtful_mask_is_refused_with_its_cause(form):
    make, cause = REFUSED[form]
    with pytest.raises(FlawbenchError, match=cause):
        read(make())


@pytest.mark.parametrize("truth", [np.hypot(DOWN - 32, ACROSS - 48) < 34, DOWN > 24])
def test_a_defect_may_cover_over_half_of_the_image(truth):
    assert truth.mean() > 0.55
    np.testing.assert_array_equal(read(saved(truth)), truth)


@pytest.mark.parametrize("sigma", [0.5, 1, 4])
def test_all_of_a_soft_edge_counts(sigma):
    soft = cv2.GaussianBlur(CLEAN, (0, 0), sigma)
    np.testing.assert_array_equal(read(saved(soft)), soft > 0)


@pytest.mark.parametrize(
    "content",
    [
        saved(CLEAN * 0, "JPEG"),
        saved(painted((*WHITE, 0), (*WHITE, 0))),
        saved(painted((*BLACK, 255), (*BLACK, 255))),
        saved(palette([PURPLE, RED], TRUTH * 0)),
    ],
    ids=["JPEG", "blank layer", "opaque", "tinted palette"],
)
def test_an_empty_mask_is_known_as_empty(content):
    assert scan_masks([Picture(Path("m"), content)])[0].is_black


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    drawn=arrays(bool, (6, 9)),
    colour=st.tuples(*[st.integers(0, 255)] * 3),
    hidden=st.tuples(*[st.integers(0, 255)] * 3),
    opacity=st.integers(1, 255),
)
def test_a_transparent_layer_marks_what_was_drawn(drawn, colour, hidden, opacity):
    drawn[0, :2] = True, False
    layer = painted((*colour, opacity), (*hidden, 0), where=drawn)
    np.testing.assert_array_equal(marks_of(saved(layer), Path("m")), drawn)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.integers(1, 255), min_size=1, max_size=3), arrays("B", (9, 9), fill=st.nothing())
)
def test_every_label_counts_in_any_arrangement(labels, choices):
    mask = np.array([0, *labels], np.uint8)[choices % (1 + len(labels))]
    mask[0, 0] = 0
    np.testing.assert_array_equal(marks_of(saved(mask), Path("m")), mask > 0)


def test_a_data_set_reads_its_masks_as_masks():
    Path("a.png").write_bytes(saved(SPECKLE))
    Path("m.png").write_bytes(FORMS["black layer"]())
    [(_, mask)] = read_masked({Path("a.png"): Path("m.png")})
    assert not mask.is_black
    np.testing.assert_array_equal(mask.marks(), TRUTH)
    Path("m.png").write_bytes(saved(~TRUTH))
    with pytest.raises(FlawbenchError, match=r"m\.png looks inverted"):
        read_masked({Path("a.png"): Path("m.png")})


@pytest.mark.parametrize(
    ("pixels", "kind"), [(255 - CLEAN, "JPEG"), (painted(CLEAR, (*BLACK, 255)), "PNG")]
)
def test_an_ignored_area_may_cover_most_of_the_frame(pixels, kind):
    Path("ignore.png").write_bytes(saved(pixels, kind))
    np.testing.assert_array_equal(ignored_area("ignore.png").mask(), ~TRUTH)
