"""Every file is accounted for, and no failure loses a set of results."""

import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from jax.errors import JaxRuntimeError

import inspection
from data_pipelines.io.images import read_pixels
from inspection.api import results
from inspection.report import mask_files, page, pictures

PREDICT = "predict --model m --output_dir out"


@pytest.fixture(autouse=True)
def no_charts(monkeypatch):
    """They take most of a small run's time."""
    monkeypatch.setattr(page, "distribution", lambda *arguments: "")


def test_every_file_is_judged_an_error_or_skipped(model, good, flawbench, table, write_image):
    Path("new").mkdir()
    for name in ("a.png", "a_label.png", "b.jpe", "c", ".d.png"):
        shutil.copy(good[0], Path("new", name))
    write_image(Path("new/c_mask.png"), np.eye(64, dtype="B"))
    for name in ("e.CR2", "<i>.txt"):
        Path("new", name).write_text("no picture")
    Path("new/self").symlink_to("self")
    os.mkfifo("pipe")
    said = flawbench(f"{PREDICT} new absent new/*.tif pipe", status=1)
    judged = {row["path"]: row["verdict"] != "error" for row in table()}
    assert judged == dict.fromkeys(["new/a.png", "new/a_label.png", "new/b.jpe", "new/c"], True) | (
        dict.fromkeys(["new/e.CR2", "new/self", "absent", "new/*.tif", "pipe"], False)
    )
    skipped = {Path(row["path"]): row["skipped_as"] for row in table("out/skipped.csv")}
    assert {path.name for path in skipped} == {".d.png", "<i>.txt", "c_mask.png"}
    assert "Skipped 3, by reason: hidden or system file: 1 (new/.d.png);" in said
    assert "not a picture: 1 (new/&lt;i&gt;.txt)" in Path("out/report.html").read_text()

    loaded, told = inspection.load(model), {}
    assert len(list(loaded.predict_each("new", on_skip=told.__setitem__))) == 6
    assert loaded.predict("new").skipped == told == skipped
    flawbench(f"{PREDICT} good/01.png")
    assert not Path("out/skipped.csv").exists()


def test_every_mask_has_a_name_of_its_own_on_any_disk(model, flawbench, table, surface):
    deep = "/".join(["d" * 250] * 16)
    names = ["x" * 249 + ".png", "x" * 248 + "y.png", "é" * 124 + ".png", f"{deep}/{'z' * 60}.png"]
    names += ["a.png", "A.png", "a.png.png/b.png", "c.png.png/d.png", "c.png"]
    widths = {f"new/{name}": width for width, name in enumerate(names, start=60)}
    for path, width in widths.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(cv2.imencode(".png", surface(0, shape=(64, width)))[1])
    for given in (["new"], reversed(widths)):
        flawbench(PREDICT, *given)
        rows = table()
        assert {x["path"]: read_pixels(Path("out", x["mask"])).shape[1] for x in rows} == widths
        assert len({row["mask"].lower() for row in rows}) == len(names)


def failing_once(function, error):
    errors = [error]

    def fail(*arguments, **options):
        if errors:
            raise errors.pop()
        return function(*arguments, **options)

    return fail


@pytest.mark.parametrize(
    ("module", "name", "error", "reason"),
    [
        (results, "pixels_of", MemoryError(), "out of memory"),
        (results, "_judge", JaxRuntimeError("RESOURCE_EXHAUSTED: 9 GB"), "out of memory"),
        (results, "_judge", cv2.error("bad size"), "bad size"),
        (mask_files, "encode", MemoryError(), "out of memory"),
        (pictures, "shrink", MemoryError(), ""),
    ],
)
def test_an_unexpected_failure_stays_with_its_image(
    model, flawbench, table, monkeypatch, module, name, error, reason
):
    monkeypatch.setattr(module, name, failing_once(getattr(module, name), error))
    command = "evaluate --model m --output_dir out --good good/0[12].png --defective good/03.png"
    monkeypatch.setattr(page, "roc", lambda *arguments: "")
    said = flawbench(command, status=int(bool(reason)))
    assert [row["error"].rpartition(": ")[2].partition(" on the ")[0] for row in table()] == [
        reason,
        "",
        "",
    ]
    assert f"of {1 if reason else 2} good ones" in said


def published(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    found = {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
    return {name: x for name, x in found.items() if not name.startswith((".", "unpublished"))}


def test_predictions_that_are_held_open_cost_neither_set(model, flawbench, monkeypatch):
    flawbench("predict --model m --output_dir expected good/02.png")
    flawbench(f"{PREDICT} good/01.png")
    before, replace = published("out"), Path.replace

    def locked(source, target):
        if Path("out/predictions.csv") in (source, target):
            raise PermissionError(13, "Permission denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", locked)
    assert flawbench(f"{PREDICT} good/02.png", status=1) == (
        "error: [Errno 13] Permission denied: 'out/predictions.csv'. Any earlier results are "
        "unchanged, and the new ones are in out/unpublished-1\n"
    )
    assert (published("out"), published("out/unpublished-1")) == (before, published("expected"))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: f"sep=,\n{text}".encode("cp1252"),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: ('"' + text.replace(",", '","').replace("\n", '"\n"')).encode(),
        lambda text: text.partition("\n")[0].encode(),
    ],
    ids=["semicolons", "a line above", "UTF-16", "quoted", "rows deleted"],
)
def test_tables_that_a_spreadsheet_saved_again_are_replaced(model, good, flawbench, table, save):
    flawbench(PREDICT, str(shutil.copy(good[0], "é.png")))
    for path in Path("out").glob("*.csv"):
        path.write_bytes(save(path.read_text(encoding="utf-8")))
    flawbench(f"{PREDICT} good/01.png")
    assert [row["mask"] for row in table()] == ["masks/01.png.png"]


def test_a_listed_mask_is_ours_without_a_signature(model, flawbench, write_image):
    flawbench(f"{PREDICT} good/01.png")
    write_image(Path("out/masks/01.png.png"), np.zeros((64, 64), "B"))
    flawbench(f"{PREDICT} good/02.png")
    assert os.listdir("out/masks") == ["02.png.png"]
