import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.recheck.scores import by_default
from inspection import calibration, outliers
from inspection.api.false_alarm_rate import suspects_note
from inspection.calibration import GoodScore
from inspection.detector import Detector

SEEDS = st.integers(0, 10_000)


def good(scores):
    return [GoodScore(float(score), 0, 0) for score in scores]


def calibrated(scores, rate=None, ratio=0):
    found = outliers.calibrate(good(scores), rate, ratio)
    return found.thresholds.image, found.false_alarm_rate


@given(SEEDS, st.sampled_from([9, 14, 33, 120, 299]), st.sampled_from([0, 1.6]))
def test_the_threshold_and_rate_equal_those_of_plain_loops(seed, count, ratio):
    scores = 10 + np.random.default_rng(seed).standard_t(2, count)
    assert calibrated(scores, ratio=ratio) == pytest.approx(by_default(scores, ratio))


@pytest.mark.parametrize("strays", [1, 3, 9])
def test_strays_leave_the_threshold_alone_and_count_in_the_rate(strays):
    clean = np.linspace(1, 2, 30)
    assert calibrated(clean) == (2, 1 / 31)
    assert calibrated([*clean, *[3.5] * strays]) == (2, (strays + 1) / (31 + strays))


def test_a_large_folder_passes_over_one_in_a_hundred_besides_its_outliers():
    assert calibrated(range(299)) == (296, 0.01)
    assert calibrated([*range(298), 9000]) == (295, 4 / 300)


@given(SEEDS, st.floats(0.04, 0.5))
def test_a_named_rate_takes_every_score(seed, rate):
    scores = good([*np.random.default_rng(seed).normal(size=30), 99])
    assert outliers.calibrate(scores, rate) == calibration.calibrate(scores, rate)


@given(SEEDS, st.floats(0.01, 100), st.floats(-50, 50))
def test_the_fence_moves_with_the_scores_scale_and_origin(seed, scale, origin):
    scores = np.random.default_rng(seed).lognormal(size=20)
    moved = outliers.fence(scale * scores + origin)
    assert moved == pytest.approx(scale * outliers.fence(scores) + origin, abs=1e-6)


@pytest.mark.parametrize(
    "draw",
    [
        lambda generator, size: generator.normal(size=size),
        lambda generator, size: generator.lognormal(size=size),
        lambda generator, size: generator.normal(size=size) + 9 * (generator.random(size) < 0.05),
    ],
    ids=["normal", "long tail", "a rare good variant"],
)
def test_the_stated_rate_holds_on_average_when_all_images_are_good(draw):
    generator = np.random.default_rng(0)
    fresh = draw(generator, 100_000)
    thresholds, stated = np.transpose([calibrated(x) for x in draw(generator, (400, 30))])
    excess = np.array([np.mean(fresh > threshold) for threshold in thresholds]) - stated
    assert excess.mean() < 2 * excess.std() / math.sqrt(len(excess))


def test_equal_scores_and_too_few_have_no_outlier():
    assert calibrated([0.1] * 20) == (0.1, 1 / 21)
    assert calibrated([1, 2, 99], rate=0.25) == (99, 0.25)
    assert outliers.fence([1, 2, 99]) == math.inf
    assert outliers.calibrate(good(range(8))) is None


def test_an_outlier_must_reach_the_methods_ratio():
    scores = [*np.linspace(1, 1.01, 30), 1.3]
    assert [calibrated(scores, ratio=ratio)[0] for ratio in (0, 1.6)] == [1.01, 1.3]


def test_a_rate_that_is_raised_without_a_suspect_is_explained():
    def notes(highest, asked_rate=None):
        scores = [*np.linspace(1, 2, 29), highest]
        good = {Path(str(n)): GoodScore(x, 0, 0) for n, x in enumerate(scores)}
        found = outliers.calibrate(list(good.values()), asked_rate)
        detector = Detector(None, None, None, None, good, found)
        return found.false_alarm_rate, suspects_note([], detector, asked_rate)

    outcomes = [notes(highest) for highest in np.linspace(2, 2.9, 40)]
    assert {(round(31 * rate), len(said)) for rate, said in outcomes} == {(1, 0), (2, 1)}
    assert notes(2.9, 0.1) == (0.1, [])
