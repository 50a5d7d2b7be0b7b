"""A model judges only what it can see, and all that it was fitted to."""

import dataclasses
import json
from pathlib import Path

import cv2
import jax
import jax.extend
import numpy as np
import pytest

import inspection
from inspection import detector
from inspection.registry import METHODS


def tinted(grey, gains=(1.1, 1, 0.8)):
    return np.uint8(grey[..., None] * np.array(gains))


@pytest.mark.parametrize("depth", [np.uint8, np.uint16, np.float32])
def test_a_grey_model_refuses_a_stain_but_not_colour_noise(model, surface, depth):
    clean = np.dstack([surface(30).clip(0, 140)] * 3)
    noisy = np.uint8(clean + np.random.default_rng(0).normal(0, 3, clean.shape))
    stained = clean.copy()
    stained[20:32, 20:32] = (130, 90, 70)
    gain = {np.uint8: 1, np.uint16: 257, np.float32: 1 / 255}[depth]
    results = inspection.load(model).predict([depth(x) * depth(gain) for x in (noisy, stained)])
    assert [result.verdict for result in results] == ["good", "error"]
    assert "shows colour" in results[1].error


def test_colour_in_the_ignored_area_does_not_count(good, surface):
    image = np.dstack([surface(30).clip(0, 140)] * 3)
    image[:10] = (200, 0, 0)
    model = inspection.fit(good, ignore=np.arange(64)[:, None] < np.full(64, 10))
    assert model.predict(image)[0].verdict == "good"


def test_a_model_of_coloured_parts_refuses_a_grey_picture_as_its_export_does(surface):
    model = inspection.fit([tinted(surface(number)) for number in range(12)])
    images = [tinted(surface(20)), tinted(surface(20), (1, 1, 1))]
    assert [bool(x.error) for x in model.predict(images)] == [False, True]
    model.export((64, 64), "f")
    exported = jax.export.deserialize(bytearray(Path("f").read_bytes()))
    assert [int(exported.call(image)["verdict"]) == 2 for image in images] == [False, True]


@pytest.mark.parametrize(
    ("shape", "is_judged"),
    [
        ((50, 50), False),
        ((80, 80), False),
        ((90, 120), False),
        ((66, 63), True),
        ((64, 300), True),
        ((50, 64), True),
        ((30, 64), False),
    ],
)
def test_another_resolution_is_an_error_and_a_crop_is_judged(model, surface, shape, is_judged):
    (result,) = inspection.load(model).predict(cv2.resize(surface(30), shape[::-1]))
    assert ("their shorter side is 64 pixels" not in result.error) == is_judged
    assert (result.verdict != "error") == is_judged


@pytest.mark.parametrize("side", [59, 70])
def test_a_slightly_different_resolution_is_seen_as_the_training_images_are(model, surface, side):
    loaded, image = inspection.load(model), cv2.resize(surface(30, spot=(9, 9)), (side, side))
    (result,) = loaded.predict(image)
    assert (result.anomaly_map.shape, result.mask.shape) == ((48, 48), (side, side))
    loaded.export((side, side), "f")
    exported = jax.export.deserialize(bytearray(Path("f").read_bytes())).call(image[..., None])
    np.testing.assert_allclose(exported["anomaly_map"], result.anomaly_map, atol=1e-5)


@pytest.mark.parametrize("stretches", [False, True])
def test_any_size_within_the_training_images_range_is_judged(surface, monkeypatch, stretches):
    method = dataclasses.replace(METHODS["memory"], stretches=stretches)
    monkeypatch.setitem(METHODS, "memory", method)
    shapes = [(20, 70), (130, 120), (90, 30), *[(50, 60)] * 7]
    good = [surface(number, shape=shape) for number, shape in enumerate(shapes)]
    inspection.fit(good).save("m")
    model = inspection.load("m")
    assert not any(x.error for x in model.predict([*good[:3], surface(30, shape=(100, 100))]))
    assert "from 20 to 120 pixels" in model.predict(surface(30, shape=(200, 200)))[0].error
    assert ("proportions" in model.predict(surface(30, shape=(30, 400)))[0].error) == stretches


@pytest.mark.parametrize(
    ("others", "sides", "refused"),
    [
        ([(45, 64)], "is 64 pixels", [50, 80, 128]),
        ([(128, 128)] * 2, "is 64 or 128 pixels", [50, 80]),
    ],
    ids=["a crop", "another resolution"],
)
def test_a_few_odd_sizes_admit_no_other_resolution(surface, others, sides, refused):
    good = [surface(n, shape=shape) for n, shape in enumerate([*[(64, 64)] * 10, *others])]
    inspection.fit(good).save("m")
    model = inspection.load("m")
    assert not any(result.error for result in model.predict(good))
    errors = {x: model.predict(surface(30, shape=(x, x)))[0].error for x in (50, 80, 128)}
    assert [side for side, error in errors.items() if sides in error] == refused


def test_a_model_without_the_later_fields_opens(good, surface):
    inspection.fit(good, ignore=np.eye(64, dtype=bool)).save("m")
    fields = json.loads(Path("m/model.json").read_text())
    for name in ("proportions", "needs_colour", "resolutions"):
        del fields["admission"][name]
    del fields["preprocessing"]["frame"]
    Path("m/model.json").write_text(json.dumps(fields))
    results = inspection.load("m").predict([surface(30), surface(30, shape=(64, 200))])
    assert ["proportions" in result.error for result in results] == [False, True]


def test_either_orientation_can_be_exported_if_both_were_fitted(surface):
    model = inspection.fit([surface(n, shape=(60, 80) if n % 3 else (80, 60)) for n in range(12)])
    model.export((80, 60), "f")
    exported = jax.export.deserialize(bytearray(Path("f").read_bytes()))
    assert exported.in_avals[0].shape == (80, 60, 1)


def test_compiled_code_does_not_pile_up_with_new_sizes(model, surface, monkeypatch):
    monkeypatch.setattr(detector, "_MOST_SHAPES", 4)
    loaded, counts = inspection.load(model), []
    for width in range(64, 96, 2):
        assert not loaded.predict(surface(30, shape=(64, width)))[0].error
        counts.append(len(jax.extend.backend.get_backend().live_executables()))
    assert max(counts[-4:]) <= max(counts[4:8])
