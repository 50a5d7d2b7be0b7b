import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import inspection
from inspection import default_fit
from inspection.api.fitting import screening
from inspection.registry import METHODS


def test_fit_says_what_it_promises_and_leaves_no_checkpoint(flawbench, good):
    said = flawbench("fit --good good --model m")
    assert "Fitting memory on" in said
    assert "false-alarm rate of 4.8%: expect about 1 good part in 21 to be flagged" in said
    assert "under 10.9%" in said  # 1 - 0.1 ** (1 / 20)
    assert "look defective" not in said
    assert not [path for path in Path("user-cache").rglob("*") if path.suffix != ".lock"][2:]


def test_new_good_parts_pass_at_the_promised_rate_over_many_fits(surface):
    images, generator = [surface(number) for number in range(150)], np.random.default_rng(0)
    rates = []
    for _ in range(25):
        order = generator.permutation(150)
        model = inspection.fit([images[n] for n in order[:19]], false_alarm_rate=0.2)
        results = model.predict([images[n] for n in order[19:49]])
        rates.append(np.mean([result.verdict != "good" for result in results]))
    assert np.mean(rates) == pytest.approx(0.2, abs=0.06)


def test_copies_change_neither_the_threshold_nor_the_promise(model, good, flawbench):
    for path in good:
        shutil.copy(path, path.with_name(f"copy of {path.name}"))
        Image.open(path).save(path.with_name(f"resaved {path.stem}.jpg"), quality=95)
    assert "20 of the 60 images differ" in flawbench("fit --good good --model again")
    first, second = inspection.load("m"), inspection.load("again")
    assert (first.threshold, first.false_alarm_rate) == (second.threshold, second.false_alarm_rate)


def test_a_defect_among_the_good_images_is_named_and_a_blank_is_left_out(
    flawbench, good, write_image, surface
):
    write_image(Path("good/line 2/odd.png"), surface(99, spot=(5, 5)))
    write_image(Path("good/dark.png"), surface(98) // 40)
    said = flawbench("fit --good good --model m")
    assert "look defective: line 2/odd.png." in said
    assert "Left out as blank frames: dark.png." in said
    assert inspection.load("m").suspects == ("line 2/odd.png",)


@pytest.mark.parametrize("masks", ["", "--masks bad"])
def test_a_good_only_fit_counts_the_defects_that_it_catches(
    flawbench, good, write_image, surface, masks
):
    for name, image in {"a": surface(50, spot=(9, 9)), "b": surface(51).clip(0, 120)}.items():
        write_image(Path(f"bad/{name}.png"), image)
        write_image(Path(f"bad/{name}_mask.png"), np.eye(64, dtype="B"))
    said = flawbench(f"fit --good good --defective bad {masks} --model m")
    assert "It catches 1 of the 2 defective images. Missed: b.png." in said


def test_a_large_folder_is_sampled_and_fit_says_so(surface, monkeypatch):
    monkeypatch.setattr(screening, "_MOST_READ", 40)
    summary = inspection.fit([surface(number) for number in range(50)]).summary
    assert "Of the 50 good images, a random sample of 40 was read" in summary
    assert "a varied sample of 30 of the 40" in summary


def test_calibrate_scores_no_more_images_than_help(model, surface, monkeypatch):
    monkeypatch.setattr(default_fit, "MOST_SCORED", 12)
    fresh, loaded = [surface(number) for number in range(30, 60)], inspection.load(model)
    assert loaded.calibrate(fresh).false_alarm_rate == 1 / 13
    assert "sample of 19 of the 30" in loaded.calibrate(fresh, false_alarm_rate=0.05).summary


def test_photographs_of_one_part_count_once_and_are_scored_without_each_other(
    write_image, surface, monkeypatch
):
    for number in range(27):
        image = surface(number).clip(0, 130) + np.uint8(90 * (number < 3))
        write_image(Path(f"good/part {number // 3}/side {number % 3}/a.png"), image)
    monkeypatch.setitem(METHODS, "memory", dataclasses.replace(METHODS["memory"], outlier_ratio=9))
    loose = inspection.fit("good", false_alarm_rate=1 / 28)
    grouped = inspection.fit("good", false_alarm_rate=1 / 10, group_by_folder=True)
    assert [len(x.detector.held_out) for x in (loose, grouped)] == [27, 9]
    assert grouped.threshold - loose.threshold == pytest.approx(90 * 2 / 26 / 255, abs=0.003)
    with pytest.raises(inspection.FlawbenchError, match=r"too few good parts.*there are 3"):
        inspection.fit("good/part [0-2]", group_by_folder=True)


def test_many_shots_of_a_few_parts_are_too_few(surface):
    generator = np.random.default_rng(0)
    shots = [surface(n % 2) + generator.integers(0, 3, (64, 64), "B") for n in range(30)]
    with pytest.raises(inspection.FlawbenchError, match="there are 2"):
        inspection.fit(shots)


def test_one_stray_size_is_named_and_admits_no_others(surface):
    model = inspection.fit([*map(surface, range(12)), surface(12, shape=(200, 200))])
    assert "Left out, 1 in all: good image 12 is 200 wide" in model.summary
    assert "far from the size" in model.predict(surface(13, shape=(200, 200)))[0].error


def test_a_supervised_method_never_learns_an_ignored_defect(surface, monkeypatch):
    seen, usual = [], METHODS["memory"]

    def fit(config, images, key, loop):
        seen.extend(images.masks)
        return usual.fit(config, images._replace(groups=[0] * len(images.good)), key, loop)

    method = dataclasses.replace(usual, fit=fit, memory_bank=None, supervised=True)
    monkeypatch.setitem(METHODS, "memory", method)
    good, ignore = [surface(n) for n in range(45)], np.arange(64)[:, None] < np.full(64, 20)
    across, inside = (surface(50, spot=(row, 9)) for row in (15, 5))
    inspection.fit(good, across, across == 255, ignore=ignore)
    assert np.flatnonzero(seen[0].any(axis=1)).tolist() == [15, 16, 17, 18]
    with pytest.raises(inspection.FlawbenchError, match="nothing outside the ignored"):
        inspection.fit(good, inside, inside == 255, ignore=ignore)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--good good/0[0-4].png", "needs 9 different ones, and there are 5. Add more, or accept"),
        ("--good good --false_alarm_rate 0.01", "of 1% needs 99 different ones"),
        ("--good good --method repair --set patch_size=64", "needs 45 different ones, a fifth"),
        ("--good good --false_alarm_rate 5", "such as 0.01 for 1%"),
        ("--good good --false_alarm_rate nan", "such as 0.01 for 1%"),
        ("--good good --method tsdnet", "needs --defective and --masks"),
        ("--good good --method best", "unknown method"),
        ("--good good --set colour=1", "unknown --set key"),
        ("--good good --seed -1", "the seed is a number"),
        ("--good good --masks good", "--masks needs --defective"),
        ("--good good --defective good/03.png", "is the same picture as"),
        ("--good good --ignore good/03.png", "would ignore everything"),
        ("--good good --white_level 70000", "the white level must be"),
        ("--good .", "overlaps the data"),
        ("--good absent", "absent does not exist"),
        ("--good good/*.tif", "no images were found"),
        ("--good good/00.png good/01.png", "in quotes"),
        ("", "fit needs --good"),
    ],
)
def test_bad_input_gets_one_line_and_no_model(flawbench, good, flags, message):
    said = flawbench(f"fit --model m {flags}", status=1)
    assert said.startswith("error: ")
    assert message in said
    assert not Path("m").exists()


def test_the_rate_that_the_message_offers_is_accepted(flawbench, good):
    offered = flawbench("fit --model m --good good/0[0-4].png", status=1).split()[-1]
    assert "16.7%" in flawbench("fit --model m --good good/0[0-4].png --false_alarm_rate", offered)


def test_calibrate_changes_the_rate_and_no_array(model, flawbench, contents):
    before, arrays = inspection.load(model), contents(next(model.glob("arrays-*")))
    assert "1 good part in 4 to" in flawbench("calibrate --model m --false_alarm_rate 0.25")
    scores = sorted(good.score for good in before.detector.held_out.values())
    assert inspection.load(model).threshold == scores[15]
    assert contents(next(model.glob("arrays-*"))) == arrays
    assert "needs 99" in flawbench("calibrate --model m --false_alarm_rate 0.01", status=1)
    assert inspection.load(model).threshold == scores[15]


def test_calibrate_takes_fresh_images_and_never_those_that_were_fitted(
    model, flawbench, write_image, surface
):
    assert "was fitted to: 20" in flawbench("calibrate --model m --good good", status=1)
    fresh = [write_image(Path(f"good/new/{n}.png"), surface(n) + 20) for n in range(30, 42)]
    assert "1 good part in 13" in flawbench("calibrate --model m --good good")
    results = inspection.load(model).predict(fresh)
    assert max(result.score for result in results) == results[0].threshold


def test_help_lists_the_commands_and_their_flags(flawbench):
    assert "flawbench export --model MODEL" in flawbench("--help")
    assert "--false_alarm_rate" in flawbench("fit --help")
