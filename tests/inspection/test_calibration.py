from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspection.calibration import GoodScore, Verdict, calibrate, decide, scores_needed


def good(scores):
    return [GoodScore(score, 2, 0) for score in scores]


@pytest.mark.parametrize(
    ("n", "rank", "rate"),
    [(9, 9, 0.1), (48, 48, 1 / 49), (99, 99, 0.01), (198, 198, 0.01), (199, 198, 0.01)],
)
def test_threshold_is_the_conformal_rank(n, rank, rate):
    assert calibrate(good(range(n, 0, -1))) == ((rank, 2), rate)


@pytest.mark.parametrize(
    ("n", "rate", "rank"), [(19, 0.05, 19), (99, 0.07, 93), (30, 1 / 31, 30), (3, 0.25, 3)]
)
def test_a_named_rate_has_its_exact_rank(n, rate, rank):
    assert calibrate(good(range(1, n + 1)), rate).thresholds.image == rank


@pytest.mark.parametrize(("rate", "needed"), [(None, 9), (0.01, 99), (0.03, 33), (0.5, 1)])
def test_the_stated_number_of_scores_is_the_least_that_calibrates(rate, needed):
    assert scores_needed(rate) == needed
    assert calibrate(good(range(needed)), rate)
    assert not calibrate(good(range(needed - 1)), rate)


@given(
    st.lists(st.integers(0, 255), min_size=21, max_size=220),
    st.none() | st.fractions(Fraction(1, 20), Fraction(99, 100)).map(float),
)
def test_leaving_out_each_score_in_turn_keeps_the_promised_rate(scores, rate):
    all_good = good(scores)
    calibrations = [calibrate(all_good[:i] + all_good[i + 1 :], rate) for i in range(len(scores))]
    alarms = [score > c.thresholds.image for score, c in zip(scores, calibrations, strict=True)]
    assert np.mean(alarms) <= calibrations[0].false_alarm_rate + 1e-12


def test_only_a_finite_score_at_or_below_the_threshold_is_good():
    verdicts = decide(np.array([79, 80, 81, np.nan, np.inf, -np.inf]), 80).tolist()
    assert verdicts == [Verdict.GOOD] * 2 + [Verdict.DEFECTIVE] + [Verdict.ERROR] * 3
