from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipelines.category import TrainingFiles
from data_pipelines.images import ImageFile, MaskedImage
from inspection.calibration import MIN_GOOD_IMAGES, Verdict, calibrate, decide, hold_out


def images(digests):
    files = (ImageFile(Path(f"{i}.png"), 1, 1, 1, str(d), 0) for i, d in enumerate(digests))
    return TrainingFiles(Path(), tuple(files))


@pytest.mark.parametrize(
    ("n", "rank", "rate"),
    [(9, 9, 0.1), (48, 48, 1 / 49), (99, 99, 0.01), (198, 198, 0.01), (199, 198, 0.01)],
)
def test_threshold_is_the_conformal_rank(n, rank, rate):
    assert calibrate(list(range(n, 0, -1)), [1, 2, 90]) == ((rank, 2), rate)


@given(st.lists(st.integers(0, 255), min_size=10, max_size=320))
def test_leaving_out_each_score_in_turn_keeps_the_promised_rate(scores):
    calibrations = [calibrate(scores[:i] + scores[i + 1 :], [0]) for i in range(len(scores))]
    alarms = [score > c.thresholds.image for score, c in zip(scores, calibrations, strict=True)]
    assert np.mean(alarms) <= calibrations[0].false_alarm_rate + 1e-12


@pytest.mark.parametrize(
    ("count", "enough"), [(1, False), (MIN_GOOD_IMAGES - 1, False), (45, True)]
)
def test_the_stated_number_of_images_is_the_least_that_calibrates(count, enough):
    _, held = hold_out(images(range(count)), seed=0)
    assert (calibrate([0.0] * len(held), [0]) is not None) == enough


@given(st.lists(st.integers(0, 60), min_size=1, max_size=100), st.integers(0, 2**32 - 1))
def test_a_fifth_is_held_out_and_copies_never_straddle_the_split(digests, seed):
    fitted, held = hold_out(images(digests), seed)
    assert len(held) == len(set(digests)) // 5
    assert sorted(int(image.digest) for image in [*fitted.good, *held]) == sorted(set(digests))


@given(st.lists(st.integers(0, 14), min_size=1, max_size=60), st.integers(0, 99))
def test_a_held_out_part_gives_no_training_image_of_either_label(parts, seed):
    files = images(range(len(parts))).good
    part_of = {file.path: str(part) for file, part in zip(files, parts, strict=True)}
    defective = tuple(MaskedImage(file, file) for file in files[1::2])
    fitted, held = hold_out(TrainingFiles(Path(), files[::2], defective, part_of), seed)
    held_parts = {part_of[image.path] for image in held}
    assert len(held_parts) == len(set(parts[::2])) // 5
    assert set(fitted.images) == {file for file in files if part_of[file.path] not in held_parts}


def test_the_seed_decides_the_split():
    files = images(range(50))
    assert hold_out(files, 0) == hold_out(files, 0) != hold_out(files, 1)


def test_only_a_finite_score_at_or_below_the_threshold_is_good():
    verdicts = decide(np.array([79, 80, 81, np.nan, np.inf, -np.inf]), 80).tolist()
    assert verdicts == [Verdict.GOOD] * 2 + [Verdict.DEFECTIVE] + [Verdict.ERROR] * 3
