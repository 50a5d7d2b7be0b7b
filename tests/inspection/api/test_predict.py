import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import inspection
from data_pipelines.io.images import read_pixels
from inspection.regions import enlarge

PREDICT = "predict --model m --output_dir out"
EVALUATE = "evaluate --model m --output_dir out --good ok --defective bad"


@pytest.fixture
def defective(surface):
    return surface(50, spot=(54, 20))


def test_a_defect_on_the_border_has_its_row_mask_and_box(
    model, flawbench, table, write_image, surface, defective
):
    write_image(Path("new/a/1.png"), defective)
    write_image(Path("new/b/1.png"), surface(51, shape=(60, 70)).clip(0, 140))
    assert "1 defective, 1 good" in flawbench(f"{PREDICT} new")
    bad, fine = table()
    assert [(x["path"], x["verdict"], x["mask"]) for x in (bad, fine)] == [
        ("new/a/1.png", "defective", "masks/a/1.png.png"),
        ("new/b/1.png", "good", "masks/b/1.png.png"),
    ]
    assert float(fine["score"]) <= float(bad["threshold"]) < float(bad["score"])
    mask, empty = (read_pixels(Path("out", row["mask"]))[..., 0] > 0 for row in (bad, fine))
    assert (empty.shape, empty.any()) == ((60, 70), False)
    assert (mask != (defective == 255)).sum() < 25
    (box,) = table("out/defects.csv")
    assert [int(box[x]) for x in ("x", "y", "width", "height")] == pytest.approx(
        [20, 54, 10, 10], abs=1
    )
    assert int(box["area"]) == int(bad["defect_area"]) == mask.sum()


def test_one_picture_scores_the_same_however_it_is_saved(
    model, flawbench, table, write_image, defective
):
    write_image(Path("new/sixteen.png"), defective.astype("H") * 257)
    write_image(Path("new/float.tif"), defective / np.float32(255))
    for name, mode in {
        "a.png": "L",
        "É b.PNG": "RGB",
        "c.png": "RGBA",
        "d.BMP": "L",
        "e.tiff": "RGB",
    }.items():
        Image.fromarray(defective).convert(mode).save(Path("new", name))
    for stray in ("Thumbs.db", ".DS_Store", "._a.png", "notes.txt", "__MACOSX/a.png"):
        Path("new", stray).parent.mkdir(exist_ok=True)
        Path("new", stray).write_text("stray")
    Path("new/loop").symlink_to(".")
    for paths in (
        ["new"],
        ["new/*.*"],
        ["new/Thumbs.db", *(f"new/{x}" for x in ("a.png", "d.BMP"))],
    ):
        flawbench(PREDICT, *paths)
        assert len(table()) == (7 if len(paths) == 1 else 2)
        assert len({row["score"] for row in table()}) == 1


def test_an_image_scores_the_same_alone_in_a_batch_and_as_an_array(model, good, surface):
    loaded = inspection.load(model)
    expected = loaded.predict(good[3])[0].score
    batch = np.stack([surface(number) for number in range(5)])
    forms = (good, str(good[0].parent), batch, batch[..., None], map(Image.fromarray, batch))
    assert [loaded.predict(images)[3].score for images in forms] == [expected] * 5
    assert loaded.predict(np.dstack([batch[3]] * 4))[0].score == expected


def test_12_bit_data_keeps_its_white_level_and_other_depths_keep_theirs(surface, defective):
    def twelve(image):
        return np.rint(image * (4095 / 255)).astype("H")

    inspection.fit([twelve(surface(number)) for number in range(20)]).save("m")
    plain = inspection.fit([surface(number) for number in range(20)])
    expected = plain.predict(defective)[0].score
    deep, shallow, too_deep = inspection.load("m").predict(
        [twelve(defective), defective, defective.astype("H") * 257]
    )
    assert [deep.score, shallow.score] == pytest.approx([expected] * 2, abs=1e-3)
    assert "16-bit data" in too_deep.error
    assert "12-bit data" in plain.predict(twelve(defective))[0].error


def test_a_dark_picture_in_16_bits_is_not_taken_for_14_bit_data(surface):
    dark = [surface(number) // 4 for number in range(21)]
    first, second = inspection.fit(dark[1:]).predict([dark[0], dark[0].astype("H") * 257])
    assert first.score == second.score
    widened = inspection.fit([image.astype("H") * 257 for image in dark[1:]])
    assert widened.predict(dark[0])[0].score == first.score


def test_a_glint_above_a_dark_cameras_white_level_is_a_defect(surface):
    model, image = inspection.fit([surface(n).astype("H") * 4 for n in range(20)]), surface(30)
    assert "White is 1023" in model.summary
    glinting = image.astype("H") * 4
    glinting[9:14, 9:14] = 3000
    assert model.predict(glinting)[0].verdict == "defective"


def test_results_line_up_with_the_inputs_and_ambiguous_arrays_are_refused(model, good, defective):
    loaded, paths = inspection.load(model), [good[0], good[1], good[0]]
    assert [result.path for result in loaded.predict(paths)] == paths
    inverted = Image.fromarray(255 - defective).convert("P")
    inverted.putpalette([255 - level for level in range(256) for _ in "rgb"])
    assert loaded.predict(inverted)[0].score == loaded.predict(defective)[0].score
    with pytest.raises(inspection.FlawbenchError, match="channels last"):
        loaded.predict(np.stack([defective] * 3))


def test_what_cant_be_judged_is_an_error_and_stops_nothing(
    model, flawbench, table, write_image, surface, defective
):
    write_image(Path("new/fine.png"), defective)
    Path("new/cut.png").write_bytes(Path("new/fine.png").read_bytes()[:300])
    Path("new/empty.jpg").touch()
    Path("new/phone.HEIC").write_text("no decoder")
    Path("new/gone.png").symlink_to("nowhere")
    for name, level in {"black": 0, "grey": 100, "white": 255}.items():
        write_image(Path(f"new/{name}.png"), np.full((64, 64), level, "B"))
    write_image(Path("new/noisy black.png"), surface(1) // 20)
    write_image(Path("new/large.png"), surface(1, shape=(200, 200)))
    assert "9 of 10 images could not be judged" in flawbench(f"{PREDICT} new", status=1)
    rows = {Path(row["path"]).stem: row for row in table()}
    assert rows.pop("fine")["verdict"] == "defective"
    assert {(row["verdict"], row["score"]) for row in rows.values()} == {("error", "")}
    assert all("blank" in rows[x]["error"] for x in ("black", "grey", "white", "noisy black"))
    assert "200 wide and 200 high, far from the size" in rows["large"]["error"]
    assert "can't be read" in rows["cut"]["error"]


def test_nothing_in_the_ignored_area_counts(flawbench, good, write_image, surface):
    ignored = np.zeros((64, 64), "B")
    ignored[:20] = 1
    write_image(Path("ignore.png"), ignored)
    flawbench("fit --good good --model m --ignore ignore.png")
    Path("ignore.png").unlink()
    clean, inside, across = inspection.load("m").predict(
        [surface(50, spot=spot) for spot in (None, (10, 9), (15, 9))]
    )
    assert inside.score == clean.score
    assert across.verdict == "defective"
    assert across.mask[20:25, 10:18].all()
    assert not across.mask[:20].any()


def test_file_names_stay_text(model, flawbench, table, write_image, defective, monkeypatch):
    names = [
        "=SUM(1).png",
        '<img src=x onerror="a">{{7*7}}.png',
        "a,b\n.png",
        os.fsdecode(b"\xff.png"),
    ]
    for name in names:
        write_image(Path("new", name), defective)
    monkeypatch.chdir("new")
    for _ in range(2):
        flawbench("predict --model ../m --output_dir ../out .")
    paths = [row["path"] for row in table("../out/predictions.csv")]
    assert sorted(paths) == sorted(["./=SUM(1).png", *names[1:3], "\\udcff.png"])
    page = Path("../out/report.html").read_text()
    assert "&lt;img src=x onerror=&#34;a&#34;&gt;{{7*7}}.png" in page
    assert "<img src=x" not in page


def test_a_second_run_replaces_all_of_the_first_and_nothing_else(model, flawbench, contents):
    flawbench(f"{PREDICT} good")
    Path("out/mine.txt").write_text("mine")
    flawbench(f"{PREDICT} good/01.png")
    names = {path.name for path in contents("out") if not path.name.startswith(".")}
    assert names == {"predictions.csv", "defects.csv", "report.html", "01.png.png", "mine.txt"}


@pytest.mark.parametrize("name", ["predictions.csv", "report.html", "metrics.json", "masks/a.png"])
def test_a_users_file_in_the_output_is_never_replaced(model, flawbench, contents, name):
    Path("out/masks").mkdir(parents=True)
    Path("out", name).write_text("mine")
    assert "not written by flawbench" in flawbench(f"{PREDICT} good", status=1)
    assert contents("out") == {Path("out", name): b"mine"}


@pytest.mark.parametrize("output", ["good", "good/out", ".", "m/out"])
def test_an_output_that_overlaps_an_input_is_refused(model, flawbench, contents, output):
    before = contents(".")
    assert "choose another" in flawbench(f"predict --model m --output_dir {output} good", status=1)
    assert contents(".") == before


@pytest.fixture
def labelled(model, write_image, surface):
    truths = []
    for number in range(6):
        write_image(Path(f"ok/{number}.png"), surface(30 + number))
        image = surface(40 + number, spot=(8 * number, 9))
        truths.append((image == 255).astype("B"))
        write_image(Path(f"bad/{number}.png"), image.clip(0, 120 if number == 0 else 255))
        write_image(Path(f"ones/{number}_mask.png"), truths[-1])
        write_image(Path(f"bad/full/{number}.BMP"), 255 * truths[-1])
    return truths


def test_evaluate_agrees_with_scikit_learn_and_with_either_kind_of_mask(labelled, flawbench, table):
    found = []
    for masks in ("ones", "bad/full"):
        images = "bad/*.png" if masks == "ones" else "bad"
        said = flawbench(f"{EVALUATE.removesuffix('bad')} {images} --masks {masks}")
        found.append(json.loads(Path("out/metrics.json").read_text()))
    model = inspection.load("m")
    assert found[0] == found[1] == model.evaluate("ok", "bad/*.png", labelled)
    assert "Found 5 of 6" in said
    assert (found[0]["tp"], found[0]["fn"], found[0]["defect_accuracy"]) == (5, 1, 5 / 6)
    labels, scores = zip(*((x["label"] != "good", float(x["score"])) for x in table()), strict=True)
    assert found[0]["image_auroc"] == roc_auc_score(labels, scores)
    maps = [enlarge(x.anomaly_map, (64, 64)) for x in model.predict(["ok", "bad/*.png"])]
    truth = np.ravel([*np.zeros((6, 64, 64)), *labelled])
    assert found[0]["pixel_auroc"] == pytest.approx(roc_auc_score(truth, np.ravel(maps)), abs=1e-3)
    assert 'data-outcome="missed"' in Path("out/report.html").read_text()
    flawbench(f"{PREDICT} ok")
    assert not Path("out/metrics.json").exists()


def test_evaluate_says_when_it_is_given_training_images(labelled, flawbench):
    said = flawbench(f"{EVALUATE} --good good/0[35].png --masks bad/full")
    note = "fitted to 2 of these images, so the figures flatter it: good/03.png, good/05.png."
    assert note in said
    assert note in Path("out/report.html").read_text()
    found = json.loads(Path("out/metrics.json").read_text())
    assert found["seen_in_fitting"] == 2
    assert found["seen_in_fitting_names"] == ["good/03.png", "good/05.png"]


def test_evaluate_accounts_for_every_file(labelled, flawbench, table, write_image):
    for name in ("ok/raw.CR2", "ok/notes.txt", "bad/0.CR2", "bad/3.png", "bad/full/1.xcf"):
        Path(name).write_text("no picture")
    said = flawbench(f"{EVALUATE} --defective absent --masks bad/full", status=1)
    errors = {row["path"] for row in table() if row["verdict"] == "error"}
    assert errors == {"ok/raw.CR2", "bad/0.CR2", "bad/3.png", "bad/full/1.xcf", "absent"}
    found = json.loads(Path("out/metrics.json").read_text())
    assert (found["tp"], found["fn"], found["errors"], found["skipped"]) == (4, 1, 5, 2)
    assert found["skipped_by_reason"] == {"mask of no readable image": 1, "not a picture": 1}
    assert "aupro" in said


def test_the_report_names_suspects_and_gives_sizes_in_words(
    model, flawbench, write_image, defective
):
    manifest = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps(manifest | {"suspects": ["<b>.png"]}))
    defective[54:, 30:40] = 255
    flawbench(PREDICT, str(write_image(Path("new.png"), defective)))
    page, box = Path("out/report.html").read_text(), inspection.load(model).predict(defective)[0]
    assert "These training images looked defective: &lt;b&gt;.png." in page
    assert f"{box.defects[0].width} wide and {box.defects[0].height} high at x " in page


def test_evaluate_refuses_wrong_masks_before_any_work(labelled, flawbench, write_image):
    command = f"{EVALUATE}/*.png --masks ones"
    write_image(Path("ones/3_mask.png"), np.eye(9, dtype="B"))
    assert "is 9 wide and 9 high, but its image is 64 wide" in flawbench(command, status=1)
    Path("ones/3_mask.png").unlink()
    assert "3.png has no mask" in flawbench(command, status=1)
    write_image(Path("bad/0.bmp"), labelled[0])
    assert "could be the mask" in flawbench(f"{EVALUATE}/0.* --masks bad/0.*", status=1)
    assert not Path("out").exists()
