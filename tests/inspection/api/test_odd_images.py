"""One odd image among the good ones must not decide for all."""

import dataclasses
from pathlib import Path

import cv2
import jax.numpy as jnp
import numpy as np
import pytest

import inspection
from anomaly.bank import NO_GROUP
from flawbench_core.method import Scores
from inspection.registry import METHODS


def scored_by(score, **changes):
    bank = dataclasses.replace(METHODS["memory"].memory_bank, score_without=score, **changes)
    return dataclasses.replace(METHODS["memory"], score=score, memory_bank=bank)


def stored(model):
    return int((model.detector.state["parts"] != NO_GROUP).sum())


def ten_bit(image):
    return image.astype("H") * 4


@pytest.mark.parametrize("strays", [1, 3])
def test_defective_images_among_the_good_change_only_the_stated_rate(surface, strays):
    good = [surface(number) for number in range(24)]
    defective = [surface(50 + number, spot=(9, 9)) for number in range(strays)]
    clean, mixed = inspection.fit(good), inspection.fit(good + defective)
    assert mixed.threshold == pytest.approx(clean.threshold, abs=1e-6)
    assert mixed.false_alarm_rate == (strays + 1) / (25 + strays)
    assert sorted(mixed.suspects) == [f"good image {24 + n}" for n in range(strays)]
    assert stored(mixed) == 24
    assert f"The threshold passes over {strays} of them" in mixed.summary
    assert mixed.predict(surface(60, spot=(30, 30)))[0].verdict == "defective"


def test_like_defects_do_not_hide_each_other(surface, monkeypatch):
    def fit(config, images, key, loop):
        peaks = jnp.array([image.max() for image in images.good])
        return {"peaks": peaks, "parts": jnp.array(images.groups)}

    def score(config, state, image, without=NO_GROUP):
        used = ~np.isin(state["parts"], [without, NO_GROUP])
        gap = 0.1 + np.abs(np.max(image) - np.asarray(state["peaks"])[used]).min()
        return Scores(jnp.float32(gap), None, image[..., 0])

    nearest = dataclasses.replace(scored_by(score), fit=fit)
    monkeypatch.setitem(METHODS, "memory", nearest)
    good = [surface(n).clip(0, 100 + n) for n in range(24)]
    defective = [surface(50 + n, spot=(9, 9)).clip(0, level) for n, level in enumerate((250, 254))]
    model = inspection.fit(good + defective)
    assert model.suspects == ("good image 25", "good image 24")
    assert model.predict(surface(60, spot=(9, 9)))[0].verdict == "defective"


@pytest.mark.parametrize("strays", [0, 1])
def test_the_gaps_that_images_leave_in_the_store_change_no_score(surface, monkeypatch, strays):
    """As in a greedy bank, only the first image stores what they all have in common."""

    def score(config, state, image, without=NO_GROUP):
        return Scores(image.max() + (state["parts"][0] == NO_GROUP), None, image[..., 0])

    def forget(state, parts):
        return state | {"parts": state["parts"].at[0].set(NO_GROUP)}

    greedy = scored_by(score, forget=forget)
    monkeypatch.setitem(METHODS, "memory", greedy)
    good = [surface(n).clip(0, 100 + n) for n in range(20)]
    model = inspection.fit(good + [surface(50, spot=(9, 9))] * strays)
    assert model.suspects == ("good image 20",) * strays
    assert stored(model) == 20
    assert model.threshold == pytest.approx(119 / 255, abs=0.01)


def test_a_large_folder_stores_no_suspect_either(surface):
    images = [surface(n, spot=(9, 9) if n % 10 == 0 else None) for n in range(80)]
    model = inspection.fit(images)
    assert sorted(int(name.split()[-1]) for name in model.suspects) == list(range(0, 80, 10))
    parts = set(np.asarray(model.detector.state["parts"]).tolist())
    assert len(parts) < 30
    assert not parts & set(range(0, 80, 10))


def test_a_named_rate_is_honoured_and_its_cost_is_stated(surface):
    images = [*map(surface, range(24)), surface(50, spot=(9, 9))]
    model = inspection.fit(images, false_alarm_rate=0.04)
    assert model.false_alarm_rate == 0.04
    assert model.threshold == max(x.score for x in model.detector.held_out.values())
    assert "one of them sets the threshold" in model.summary
    looser = model.calibrate(false_alarm_rate=0.1)
    assert looser.threshold == inspection.fit(images, false_alarm_rate=0.1).threshold
    assert "look defective: good image 24. Remove any" in looser.summary


def test_a_stray_sets_no_threshold_in_calibrate_or_for_a_method_that_trains(surface, monkeypatch):
    fresh = [*map(surface, range(30, 50)), surface(50, spot=(9, 9))]
    model = inspection.fit([surface(number) for number in range(12)])
    assert model.calibrate(fresh).threshold == model.calibrate(fresh[:-1]).threshold
    assert model.calibrate(fresh).suspects == ("good image 20",)

    usual = METHODS["memory"]

    def fit(config, images, key, loop):
        return usual.fit(config, images._replace(groups=[0] * len(images.good)), key, loop)

    trains = dataclasses.replace(usual, fit=fit, memory_bank=None)
    monkeypatch.setitem(METHODS, "memory", trains)
    model = inspection.fit([surface(n, spot=(9, 9) if n % 10 == 1 else None) for n in range(100)])
    held_out = [good.score for good in model.detector.held_out.values()]
    assert max(held_out) > model.threshold
    assert len(model.suspects) == 10
    assert "that look defective" in model.summary


def test_the_report_names_the_suspects(flawbench, good, write_image, surface):
    write_image(Path("good/<odd>.png"), surface(99, spot=(5, 5)))
    flawbench("fit --good good --model m")
    flawbench("predict --model m --output_dir out good/00.png")
    assert "looked defective: &lt;odd&gt;.png" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("images", "place", "level"),
    [
        (slice(1), np.s_[5, 5], 65535),
        (slice(None), np.s_[5, 5], 65535),
        (slice(None), np.s_[5:8, 5:8], 40000),
        (slice(1), np.s_[:20, :20], 4000),
        (slice(None), np.s_[5:10, 5:10], 65520),
    ],
    ids=["one hot pixel", "a stuck pixel", "a stuck cluster", "one glint", "many stuck"],
)
def test_hot_pixels_do_not_set_the_white_level(surface, images, place, level):
    good = [ten_bit(surface(number)) for number in range(12)]
    for image in good[images]:
        image[place] = level
    model = inspection.fit(good)
    assert "White is 1023" in model.summary
    assert len(model.detector.held_out) == 12
    assert "White is 1023" in inspection.fit(good, white_level=1023).summary
    assert model.predict(ten_bit(surface(20)))[0].verdict != "error"


def test_a_few_images_of_another_depth_do_not_set_it(surface):
    good = [surface(number).astype("H") * (4 if number > 1 else 256) for number in range(12)]
    summary = inspection.fit(good).summary
    assert "White is 1023" in summary
    assert "Left out, 2 in all" in summary


def test_highlights_in_every_image_do_set_it(surface):
    good = [ten_bit(surface(number)) for number in range(12)]
    for number, image in enumerate(good):
        image[number, :40] = 3000
    assert "White is 4095" in inspection.fit(good).summary


def views(image):
    zoomed = cv2.resize(image[6:-6, 6:-6], image.shape)
    turned = cv2.warpAffine(image, cv2.getRotationMatrix2D((64, 64), 25, 1), image.shape)
    flips = [image, image[::-1], image[:, ::-1], image.T, np.rot90(image), np.rot90(image, 2)]
    return [*flips, zoomed, turned]


def test_flipped_turned_and_zoomed_copies_are_no_new_parts(surface):
    parts = [views(surface(number, shape=(128, 128))) for number in range(12)]
    with pytest.raises(inspection.FlawbenchError, match=r"there are 5\..*40 images show 5 parts"):
        inspection.fit([view for own in parts[:5] for view in own])
    model = inspection.fit([view for own in parts for view in own], false_alarm_rate=0.1)
    assert len(model.detector.held_out) == 12


def test_a_saved_model_knows_its_images_again_when_they_are_turned(surface):
    parts = [views(surface(number, shape=(128, 128))) for number in range(24)]
    inspection.fit([own[0] for own in parts[:12]]).save("m")
    model = inspection.load("m")
    with pytest.raises(inspection.FlawbenchError, match="was fitted to: 12"):
        model.calibrate([own[-1] for own in parts[:12]])
    fresh = model.calibrate([view for own in parts[12:] for view in own[::3]])
    assert len(fresh.detector.held_out) == 12


def test_bad_files_and_strays_are_named_and_stop_no_fit(
    flawbench, good, write_image, surface, tmp_path
):
    Path("good/cut.png").write_bytes(good[0].read_bytes()[:300])
    Path("good/notes.txt").write_text("lot 7")
    write_image(Path("good/small.png"), surface(30, shape=(48, 48)))
    write_image(Path("good/red.png"), np.dstack([surface(31) + 50, surface(31), surface(31)]))
    write_image(Path("bad/a.png"), surface(32, spot=(9, 9)))
    Path("bad/empty.png").touch()
    said = flawbench(f"fit --good {tmp_path}/good --defective bad --model m")
    for words in (
        "not a picture: 1 (notes.txt)",
        "cut.png can't be read",
        "small.png is 48 wide",
        "red.png shows colour",
        "empty.png can't be read",
        "all 20 good images",
        "catches 1 of the 1",
    ):
        assert words in said
    assert str(tmp_path) not in Path("m/model.json").read_text()
    assert inspection.load("m").detector.preprocessing.channels == 1


@pytest.mark.parametrize(
    ("count", "level", "words"),
    [
        (15, 255, ["catches 3 of the 3 held-out", "AUROC is 1.00"]),
        (7, 110, ["catches 0 of the 2 held-out", "don't show that it is better than chance"]),
        (3, 255, ["3 of the 3 defective images that it trained on", "nothing shows"]),
    ],
)
def test_a_supervised_fit_says_what_unseen_defects_show(surface, monkeypatch, count, level, words):
    usual, learned = METHODS["memory"], []

    def fit(config, images, key, loop):
        learned.extend(images.defective)
        return usual.fit(config, images._replace(groups=[0] * len(images.good)), key, loop)

    method = dataclasses.replace(usual, fit=fit, memory_bank=None, supervised=True)
    monkeypatch.setitem(METHODS, "memory", method)
    defective = [surface(100 + number, spot=(9, 9)) for number in range(count)]
    masks, defective = [x == 255 for x in defective], [x.clip(0, level) for x in defective]
    defective, masks = [*defective, defective[0][4:14, 9:14]], [*masks, masks[0][4:14, 9:14]]
    summary = inspection.fit([surface(n) for n in range(45)], defective, masks).summary
    assert "smaller than a 8x8 patch" in summary
    assert all(text in summary for text in words)
    assert ("chance" in summary) == (level < 255)
    assert len(learned) == {15: 12, 7: 5, 3: 3}[count]
