import os
from pathlib import Path, PureWindowsPath

import cv2
import numpy as np
import pytest

from data_pipelines.io import folders
from data_pipelines.io.search import looks_like_mask
from data_pipelines.io.sources import common_folder, find, gather, skipped_note, with_masks
from flawbench_core.errors import FlawbenchError

DISC = cv2.circle(np.zeros((64, 64), "B"), (30, 30), 12, 255, -1)


def names(paths):
    return [path.name for path in paths]


@pytest.fixture
def photograph(write_image, surface):
    def write(name):
        return write_image(Path(name).with_name("draft.png"), surface(0)).rename(name)

    return write


@pytest.mark.parametrize(
    ("suffix", "mask"),
    [
        (".png", DISC // 255),
        (".png", 255 - DISC),
        (".png", 0 * DISC),
        (".png", DISC.astype("H") * 257),
        (".png", np.dstack([DISC // 2, DISC.T[::-1], 0 * DISC])),
        (".png", cv2.GaussianBlur(DISC, (0, 0), 1)),
        (".tif", DISC / np.float32(255)),
        (".jpg", np.pad(DISC, 32)),
    ],
)
def test_masks_of_every_kind_look_like_masks(write_image, suffix, mask):
    assert looks_like_mask(write_image(Path(f"mask{suffix}"), mask))


def test_no_photograph_looks_like_a_mask(write_image, surface):
    glinting = surface(0).astype("H")
    glinting[0, 0] = 65535
    for pixels in (surface(0), surface(0) // 8 | DISC, surface(0) & DISC, glinting):
        assert not looks_like_mask(write_image(Path("a.png"), pixels))


def test_a_mask_needs_both_its_name_and_its_pixels(photograph, write_image):
    images = [photograph("d/a.png"), photograph("d/a_label.png")]
    masks = [write_image(Path(f"d/{name}_mask.png"), DISC) for name in ("a", "a_label")]
    assert folders.require_images(Path("d")) == images
    found = gather("d")
    assert (found.images, set(found.skipped)) == (images, set(masks))
    pairs = with_masks(found, gather("d", are_masks=True))
    assert [names(pair) for pair in pairs] == [names(x) for x in zip(images, masks, strict=True)]
    assert len(find([*images, *masks], judges_named=True).images) == 4
    assert gather(write_image(Path("e/b_mask.png"), DISC).parent).files == [Path("e/b_mask.png")]


def test_a_data_set_has_photographs_under_any_suffix(photograph):
    images = [photograph(f"d/{name}") for name in ("a", "b.jpe")]
    Path("d/c.xyz").write_text("notes")
    assert folders.require_images(Path("d")) == images


@pytest.mark.parametrize("given", ["d", "d/*", "d/**", "d/**/*"])
def test_all_in_a_folder_is_an_image_an_error_or_skipped(photograph, monkeypatch, given):
    for name in ("a", "b.CR2", "in/c.png", ".old/d.png", "shut/e.png", ".f.png"):
        photograph(f"d/{name}")
    for name in ("README", "g.JSON", "Thumbs.db"):
        Path("d", name).touch()
    os.mkfifo("d/pipe.png")
    Path("d/in/up").symlink_to("..")
    listing = Path.iterdir
    # Permissions don't hold for a superuser.
    monkeypatch.setattr(Path, "iterdir", lambda x: listing(Path("gone") if x.name == "shut" else x))
    found = find(given)
    assert sorted(names(found.images)) == ["a", "b.CR2", "c.png", "shut"]
    assert "can't be opened" in found.errors[Path("d/shut")]
    assert {path.name: reason for path, reason in found.skipped.items()} == {
        ".old": "hidden or system folder",
        ".f.png": "hidden or system file",
        "Thumbs.db": "hidden or system file",
        "README": "not a picture",
        "g.JSON": "not a picture",
        "pipe.png": "pipe or device",
        "up": "link to a folder above it",
    }


def test_a_named_file_is_never_dropped_for_its_name(photograph):
    paths = [photograph(f"d/{name}") for name in ("a.txt", "._b.png", ".c.png", "Thumbs.db")]
    assert gather(paths).images == paths


def test_fitting_skips_what_proves_to_be_no_image_and_says_so(photograph):
    kept = photograph("d/a.dib")
    for name in "bcde":
        Path(f"d/{name}.CR2").write_text("no decoder")
    found = gather(find(["d", "absent"], forgiving=True))
    assert found.images == [kept]
    assert skipped_note(found) == [
        "Skipped 5, by reason: can't be read as an image: 4 (b.CR2, c.CR2, d.CR2, ...); "
        "no such file or folder: 1 (absent)."
    ]
    with pytest.raises(FlawbenchError, match="no image can be read"):
        gather("d/*.CR2")


def test_paths_on_two_drives_have_the_first_ones_root():
    paths = [PureWindowsPath(x) for x in ("C:/parts/a", "D:/b", "//host/share/c", "c:/PARTS/b")]
    assert common_folder(paths) == PureWindowsPath("C:/parts")
