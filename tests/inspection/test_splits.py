from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipelines.datasets.category import TrainingFiles
from data_pipelines.duplicates import originals, varied
from data_pipelines.io.images import MaskedImage, Picture, scan_images
from inspection.splits import hold_out, leave_one_out


def described(arrays):
    return scan_images([Picture(Path(f"{index}.png"), array) for index, array in enumerate(arrays)])


@pytest.fixture(scope="module")
def images(surface):
    return described(surface(number) for number in range(61))


@given(st.lists(st.integers(0, 60), min_size=1, max_size=100), st.integers(0, 2**32 - 1))
def test_a_fifth_is_held_out_and_copies_never_straddle_the_split(images, numbers, seed):
    fitted, held, _ = hold_out(TrainingFiles(Path(), tuple(images[n] for n in numbers)), seed)
    assert len(held) == len(set(numbers)) // 5
    assert sorted(int(image.path.stem) for image in [*fitted.good, *held]) == sorted(set(numbers))


@given(st.lists(st.integers(0, 14), min_size=1, max_size=60), st.integers(0, 99))
def test_a_held_out_part_gives_no_training_image_of_either_label(images, groups, seed):
    files = images[: len(groups)]
    part_of = {file.path: str(group) for file, group in zip(files, groups, strict=True)}
    defective = tuple(MaskedImage(file, file) for file in files[1::2])
    fitted, held, _ = hold_out(TrainingFiles(Path(), files[::2], defective, part_of), seed)
    held_parts = {part_of[image.path] for image in held}
    assert len(held_parts) == len(set(groups[::2])) // 5
    assert set(fitted.images) == {file for file in files if part_of[file.path] not in held_parts}


def test_the_seed_decides_the_split(images):
    files = TrainingFiles(Path(), images)
    assert hold_out(files, 0) == hold_out(files, 0) != hold_out(files, 1)


NEAR_COPIES = {
    "jpeg": lambda x: cv2.imdecode(cv2.imencode(".jpg", x, [1, 80])[1], 0),
    "noise": lambda x: (x + np.random.default_rng(0).normal(0, 2, x.shape)).astype("B"),
    "exposure": lambda x: (1.1 * x).astype("B"),
    "shift": lambda x: np.roll(x, (2, 1), (0, 1)),
    "16 bits": lambda x: x.astype("H") * 257,
}


@pytest.mark.parametrize("change", NEAR_COPIES)
def test_a_near_copy_stays_with_its_original_and_calibrates_once(surface, change):
    arrays = [surface(number, shape=(128, 128)) for number in range(20)]
    files = TrainingFiles(Path(), described([*arrays, *map(NEAR_COPIES[change], arrays)]))
    assert list(originals(files.good).values()) == 2 * list(files.good[:20])
    fitted, held, _ = hold_out(files, 0)
    assert len(held) == 4
    assert not {int(x.path.stem) % 20 for x in fitted.good} & {int(x.path.stem) for x in held}
    assert leave_one_out(files, 0, stored=99, scored=99).calibration == list(files.good[:20])


def test_parts_that_differ_only_by_noise_are_not_taken_for_copies(surface):
    generator, group = np.random.default_rng(0), surface(0, shape=(128, 128))
    files = described((group + generator.normal(0, 1, group.shape)).astype("B") for _ in range(30))
    assert len(set(originals(files).values())) == 30


def test_one_part_alone_has_nothing_to_be_scored_against(images):
    files = TrainingFiles(Path(), images, groups={image.path: "one" for image in images})
    assert leave_one_out(files, 0, stored=8, scored=99).calibration == []


def test_a_varied_sample_finds_a_rare_kind_that_a_random_one_would_often_miss(surface):
    files = described(surface(n) // (4 if n == 30 else 1) for n in range(40))
    samples = [varied(files, 8, seed) for seed in range(20)]
    assert all(len(set(sample)) == 8 for sample in samples)
    assert sum(files[30] in sample for sample in samples) >= 12  # At random, 4.
