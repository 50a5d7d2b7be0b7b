"""Bad input gets one line that names the cause, before any training, and harms nothing."""

import shutil
from pathlib import Path

import numpy as np
import pytest

GRID = Path("data/mvtec/grid")


def snapshot():
    return {path: path.read_bytes() for path in Path("results").rglob("*") if path.is_file()}


@pytest.fixture
def refused(table14, write_category, fits, capfd):
    """After one good run, checks that the given arguments are refused with the given words."""
    write_category(GRID)
    assert table14("--data_dir", "data", "--methods", "sae", "--output_dir", "results") == 0

    def check(arguments, words):
        before = snapshot()
        fits.clear()
        capfd.readouterr()
        assert table14("--data_dir", "data", "--cache_dir", "empty-cache", *arguments) == 1
        (line,) = capfd.readouterr().err.splitlines()
        assert words in line
        assert fits == []
        assert snapshot() == before

    return check


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--data_dir nowhere", "nowhere does not exist"),
        ("--data_dir empty", "empty holds no data"),
        ("--data_dir file", "not a tar or zip"),
        ("--data_dir=", "--data_dir is empty"),
        ("--categories gird", "unknown category 'gird'"),
        ("--categories carpet", "no data for carpet"),
        ("--categories grid,demo_mesh", "synthetic"),
        ("--methods vae", "unknown method 'vae'"),
        ("--methods ,", "--methods is empty"),
        ("--budget huge", "unknown budget 'huge'"),
        ("--seeds 1,x", "not 'x'"),
        ("--seeds=-1", "not '-1'"),
        ("--set stpes=5", "unknown --set key 'stpes'"),
        ("--set architecture=inception", "unknown --set key 'architecture'"),
        ("--methods sae --set clusters=5", "unknown --set key 'clusters'"),
        ("--set steps", "key=value"),
        ("--set steps=1.5", "whole number"),
        ("--set steps=0", "steps must be a positive"),
        ("--set loss=l1", "ssim or mse"),
        ("--colour", "colour"),
        ("table99", "unknown table 'table99'"),
        ("--output_dir file/out", "output folder file/out can't be written"),
        ("--cache_dir file", "cache folder file can't be written"),
        ("--output_dir data/out", "overlaps the data"),
        ("--output_dir .", "overlaps the data"),
    ],
)
def test_bad_flags(refused, arguments, words):
    Path("empty").mkdir()
    Path("file").write_text("text")
    refused(arguments.split(), words)


@pytest.mark.parametrize(
    "file", ["train/good/001.png", "test/cut/003.png", "ground_truth/cut/000_mask.png"]
)
@pytest.mark.parametrize("kept", [20, -30])
def test_a_truncated_image(refused, file, kept):
    (GRID / file).write_bytes((GRID / file).read_bytes()[:kept])
    refused([], f"{file} can't be read")


def test_a_missing_mask(refused):
    (GRID / "ground_truth/cut/002_mask.png").unlink()
    refused([], "cut/002.png has no mask")


def test_a_mask_of_the_wrong_size(refused, write_image):
    write_image(GRID / "ground_truth/cut/002_mask.png", np.eye(64, 128, dtype="B"))
    refused([], "002_mask.png is 128 wide and 64 high, but its image is 128 wide and 128 high")


@pytest.mark.parametrize("folder", ["train/good", "test/good"])
def test_an_image_smaller_than_a_patch(refused, write_image, folder):
    write_image(GRID / folder / "small.png", np.ones((127, 300), np.uint8))
    refused([], "small.png is 300 wide and 127 high, smaller than a 128x128 patch")


@pytest.mark.parametrize("folder", ["train/good", "test/good", "test/cut"])
def test_a_missing_or_empty_folder(refused, folder):
    shutil.rmtree(GRID / folder)
    refused([], "no folder of defective" if folder == "test/cut" else f"{folder} is missing")
    (GRID / folder).mkdir()
    refused([], f"{folder} holds no images")


@pytest.mark.parametrize("ending", [".md", ".csv", "_scores.csv"])
def test_a_users_own_file_is_never_replaced(refused, ending):
    Path(f"results/mvtec_table14{ending}").write_text("my notes")
    refused([], f"mvtec_table14{ending} was not written by flawbench")


def test_a_test_image_at_another_resolution(refused, write_image):
    write_image(GRID / "test/good/large.png", np.ones((256, 256), np.uint8))
    refused([], "large.png is 256 wide and 256 high, far from the size of the training images")


def test_a_test_image_with_another_white_level(refused, write_image):
    write_image(
        GRID / "test/good/deep.png", np.pad([[4000]], (0, 127), constant_values=1900).astype("H")
    )
    refused([], "deep.png seems to hold 12-bit data")
    write_image(GRID / "train/good/deep.png", np.full((128, 128), 1000, np.uint16))
    refused([], "deep.png seems to hold 12-bit data")


def test_one_picture_under_both_labels(refused):
    shutil.copy(GRID / "test/cut/000.png", GRID / "test/good/copy.png")
    refused([], "cut/000.png is the same picture as")
