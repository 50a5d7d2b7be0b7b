"""Each way to break the contract gets one line, from a fit or from `check_method`."""

import dataclasses
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import inspection
from data_pipelines import patch_peaks
from flawbench_core import BUDGETS, FlawbenchError, MemoryBank, Method, Scores, Stage


@dataclasses.dataclass(frozen=True)
class Config:
    working_size: int = 20
    patch_size: int = 8
    stride: int = 8
    rate: float = 0.5
    widths: tuple[int, ...] = (1, 2)
    label: str = "a"


def fit(config, images, key, loop):
    def step(level, number):
        return level + config.rate * (images.good[0].mean() - level), {}

    return {"level": loop(Stage("level", (), 2, lambda: jnp.zeros(()), step))}


def of_map(plane):
    return Scores.of_patches(patch_peaks(plane, size=8, stride=8), plane)


def score(config, state, image):
    return of_map(image.mean(axis=-1) - state["level"])


METHOD = Method("Level", dict.fromkeys(BUDGETS, Config()), fit, score)


def but(**changes):
    return dataclasses.replace(METHOD, **changes)


def returning(state, **changes):
    return but(fit=lambda *_: state, score=lambda c, s, image: of_map(image[..., 0]), **changes)


def with_stage(*stage):
    return but(fit=lambda config, images, key, loop: loop(Stage("s", (), *stage)))


def with_config(config):
    return but(budgets=dict.fromkeys(BUDGETS, config))


class Pair(NamedTuple):
    a: float
    b: float


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (but(budgets={"quick": Config()}), "budgets needs a config for each"),
        (with_config(Config), "an instance of a frozen dataclass"),
        (with_config(Config(stride=0)), "stride must be a positive whole number, not 0"),
        (with_config(Config(stride=9)), r"stride \(9\) must not exceed patch_size"),
        (with_config(Config(widths=[1])), "the setting widths is a list"),
        (but(weights="x"), "its weights must be a PublishedWeights"),
        (but(memory_bank=MemoryBank(100, score)), "its capacity must be a function"),
        (but(summary=lambda state: state["absent"]), "summary failed .*KeyError"),
        (returning({"a": np.zeros(0)}), "is empty, so it can't be saved"),
        (but(score=None), "its score must be a function"),
        (but(fit=lambda config, images: {}), "fit failed.*TypeError: .* takes 2 positional"),
        (but(fit=lambda *_: 1 / 0), r"fit failed \(test_contract.py, line \d+\): ZeroDivision"),
        (returning({"a": "text"}), r"only arrays of numbers, but state\['a'\] is a str"),
        (returning({"a": jax.random.key(0)}), r"state\['a'\] is key<fry>"),
        (returning(Pair(1.0, 2.0)), "give a restore"),
        (returning({1: 1.0}), "dictionaries with text keys"),
        (with_stage(1, {}, print), "start must be a function"),
        (with_stage(1, dict, lambda x, _: (x, {"mse": np.ones(2)})), "'mse' must be one number"),
        (with_stage(0, dict, print), "at least one step"),
        (with_stage(1, dict, lambda state, number: state), r"must return \(state, losses\)"),
        (but(score=lambda config, state, image: image), "score must return Scores, not ArrayImpl"),
        (but(score=lambda c, s, x: of_map(x[..., 0].T)), r"anomaly_map must have shape \(20, 24\)"),
        (but(score=lambda c, s, x: Scores(1.0, None, x[..., 0])), "patches must .* not NoneType"),
        (but(score=lambda c, s, x: Scores(x, x, x)), "Scores.image must have shape .., one number"),
        (but(score=lambda c, s, x: of_map(x[..., 0] * np.nan)), "not a finite number"),
    ],
)
def test_a_fit_ends_in_one_line(photos, method, message):
    with pytest.raises(FlawbenchError, match=message) as caught:
        inspection.fit("good", method=method, false_alarm_rate=0.4)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "method",
    [
        returning(None),
        returning({}),
        returning(np.ones(2)),
        returning({"on": True, "count": 3, "none": None, "inner": {}}),
        returning(Pair(1.0, 2.0), restore=lambda saved: Pair(**saved)),
    ],
)
def test_any_state_of_arrays_is_saved(photos, method):
    model = inspection.fit("good", method=method, false_alarm_rate=0.4)
    model.save("m")
    loaded = inspection.load("m", method=method)
    assert loaded.detector.config == Config()
    assert loaded.predict("bad") == model.predict("bad")


def in_numpy(config, state, image):
    plane = np.asarray(image, float).mean(axis=-1)
    return Scores(plane.max(), patch_peaks(plane, size=8, stride=8), plane)


CALLS = itertools.count()


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (but(score=lambda c, s, x: of_map(0 * x[..., 0] - x.max())), "a defect must score higher"),
        (but(score=lambda c, s, x: of_map(x[..., 0] + next(CALLS))), "depend only on the config"),
        (but(fit=lambda *_: {"level": next(CALLS)}), "all its randomness from its key"),
        (but(score=in_numpy), "compiling <level>'s score failed .*TracerArrayConversionError"),
        (but(score=lambda c, s, x: of_map(x.squeeze(-1))), "score failed .*squeeze"),
        (but(restore=lambda saved: {"level": saved["level"] + 1}), "no longer scores as it did"),
        (
            but(memory_bank=MemoryBank(lambda *_: 9, lambda c, s, x, group: score(c, s, x))),
            "use nothing of the group",
        ),
    ],
)
def test_the_check_finds_what_a_fit_would_not(method, message):
    with pytest.raises(FlawbenchError, match=message):
        inspection.check_method(method)


def test_the_check_passes_methods_that_keep_the_contract():
    assert inspection.check_method(METHOD) is None
    assert inspection.check_method(but(score=in_numpy), exports=False) is None


def test_text_settings_keep_their_letter_case(photos):
    options = {"settings": {"label": "Weights/A.npz"}, "false_alarm_rate": 0.4}
    assert inspection.fit("good", method=METHOD, **options).detector.config.label == "Weights/A.npz"


@pytest.mark.parametrize(
    "edited",
    [
        lambda x: jnp.tanh(40 * jnp.abs(x.mean(axis=-1) - 0.39)),
        lambda x: jnp.tanh(30 * jnp.abs(x.mean(axis=-1) - 0.39)) + jnp.abs(x[..., 0] - x[..., 2]),
    ],
    ids=["where it does not saturate", "only in colour"],
)
def test_a_saved_model_notices_an_edit(surface, edited):
    good = [np.dstack([surface(3 * n + c, shape=(20, 24)) for c in range(3)]) for n in range(10)]
    first = but(score=lambda c, s, x: of_map(jnp.tanh(30 * jnp.abs(x.mean(axis=-1) - 0.39))))
    inspection.fit(good, method=first, false_alarm_rate=0.4).save("m")
    with pytest.raises(FlawbenchError, match="no longer scores as it did"):
        inspection.load("m", method=but(score=lambda c, s, x: of_map(edited(x))))
