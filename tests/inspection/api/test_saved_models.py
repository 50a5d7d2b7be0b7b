import json
import shutil
from pathlib import Path

import filelock
import jax
import numpy as np
import pytest

import inspection
from data_pipelines.io import atomic
from data_pipelines.preprocessing import Preprocessing
from inspection.api import exporting, saving
from inspection.training import array_store

NOISE = np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)


def meet_a_full_disk(*arguments):
    raise OSError("No space left on device")


def test_a_model_moves_whole_and_holds_no_path_or_pickle(good, surface, contents, tmp_path):
    fitted = inspection.fit(tmp_path / "good")
    fitted.save("m")
    shutil.move("m", "elsewhere")
    shutil.rmtree("good")
    loaded = inspection.load("elsewhere")
    assert loaded.predict(surface(50, spot=(3, 3))) == fitted.predict(surface(50, spot=(3, 3)))
    assert (loaded.summary, loaded.input_spec) == (fitted.summary, fitted.input_spec)
    files = contents("elsewhere").values()
    assert not any(bytes(tmp_path) in data or data.startswith(b"\x80\x04") for data in files)


def test_a_model_is_replaced_only_on_request(model, flawbench, contents):
    before = contents(model)
    assert "add --overwrite" in flawbench("fit --good good/0* --model m", status=1)
    assert contents(model) == before
    (model / "notes.txt").write_text("mine")
    flawbench("fit --good good/0* --model m --overwrite")
    assert inspection.load(model).false_alarm_rate == 1 / 11
    assert len(list(model.glob("arrays-*"))) == 1
    assert (model / "notes.txt").exists()


@pytest.mark.parametrize("target", ["good", "good/01.png"])
def test_what_is_not_a_model_is_never_replaced(good, flawbench, contents, target):
    before = contents("good")
    assert "not written by" in flawbench(f"fit --good good --model {target} --overwrite", status=1)
    assert contents("good") == before


@pytest.mark.parametrize("step", [(array_store, "write"), (Path, "replace")])
def test_a_failed_save_leaves_the_old_model(model, flawbench, monkeypatch, step):
    threshold = inspection.load(model).threshold
    monkeypatch.setattr(*step, meet_a_full_disk)
    flawbench("fit --good good/0* --model m --overwrite", status=1)
    assert inspection.load(model).threshold == threshold


@pytest.mark.parametrize(
    ("step", "call"),
    [
        ((array_store, "write"), lambda model: model.save("other")),
        ((atomic, "write_files"), lambda model: model.export((64, 64), "f")),
        ((array_store, "read"), lambda model: inspection.load("m")),
        ((filelock.FileLock, "acquire"), lambda model: inspection.fit("good")),
        ((np, "save"), lambda model: model.evaluate("good", NOISE, NOISE > 99)),
    ],
    ids=["save", "export", "load", "fit", "evaluate"],
)
def test_the_api_reports_a_disks_fault_as_its_own_error(model, monkeypatch, step, call):
    loaded = inspection.load(model)
    monkeypatch.setattr(*step, meet_a_full_disk)
    with pytest.raises(inspection.FlawbenchError, match="No space left on device"):
        call(loaded)


def test_a_failed_first_save_leaves_no_folder(good, flawbench, monkeypatch):
    monkeypatch.setattr(saving, "_manifest", lambda *arguments: open("absent"))  # noqa: SIM115
    flawbench("fit --good good --model m", status=1)
    assert not Path("m").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "upgrade it"),
        ({"threshold": float("nan")}, "is damaged"),
        ({"arrays": "../good"}, "is damaged"),
        ({"settings": {"colour": 1}}, "has the setting colour"),
    ],
)
def test_a_newer_or_damaged_manifest_gets_a_message(model, flawbench, change, message):
    manifest = model / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    assert message in flawbench("predict --model m --output_dir out good", status=1)


def test_damaged_arrays_get_a_message_and_can_be_overwritten(model, flawbench):
    for path in model.glob("arrays-*/**/d/*"):
        path.write_bytes(path.read_bytes()[:20])
    assert "is damaged" in flawbench("predict --model m --output_dir out good", status=1)
    flawbench("fit --good good --model m --overwrite")
    flawbench("predict --model m --output_dir out good")


@pytest.mark.parametrize(
    "preprocessing",
    [
        Preprocessing(0.37, 3, 4095),
        Preprocessing(1.0, 3, 4095),
        Preprocessing(0.5, 3, 4095, 77),
        Preprocessing(1.0, 3, 4095, frame=(66, 54)),
    ],
)
def test_the_exported_preprocessing_is_that_of_the_host(preprocessing):
    pixels = np.random.default_rng(0).integers(0, 4096, (50, 61, 3), np.uint16)
    exported = jax.jit(exporting.preprocess, static_argnums=0)(preprocessing, pixels)
    np.testing.assert_allclose(exported, preprocessing(pixels), atol=1e-5)


def test_an_export_gives_the_same_verdicts(good, surface, flawbench, tmp_path):
    ignored = np.zeros((64, 64), bool)
    ignored[:16] = True
    (fitted := inspection.fit(good, ignore=ignored, false_alarm_rate=0.3)).save("m")
    assert "uint8 array of shape (64, 64, 1)" in flawbench(
        "export --model m --size 64x64 --output f"
    )
    exported = jax.export.deserialize(bytearray(Path("f").read_bytes()))
    images = [surface(n, spot=(n % 50, 9) if n % 3 == 0 else None) for n in range(45, 65)]
    images += [np.zeros((64, 64), "B"), np.full((64, 64), 99, "B")]
    outputs, results = [exported.call(x[..., None]) for x in images], fitted.predict(images)
    verdicts = [("good", "defective", "error")[x["verdict"]] for x in outputs]
    assert verdicts == [result.verdict for result in results]
    assert len(set(verdicts)) == 3
    np.testing.assert_allclose([x["score"] for x in outputs], [x.score for x in results], atol=1e-6)
    assert bytes(Path(inspection.__file__).parent) not in Path("f").read_bytes()


@pytest.mark.parametrize("name", ["m.onnx", "m.ONNX", "m.pt", "m.tflite", "m.pb", "m.engine"])
def test_an_export_never_takes_another_runtimes_suffix(surface, name):
    with pytest.raises(inspection.FlawbenchError, match=r"for jax\.export.*name it m\.jax"):
        inspection.fit([surface(number) for number in range(9)]).export((64, 64), name)
    assert not Path(name).exists()


def test_an_exports_size_is_height_first_and_a_grey_array_gets_a_channel(surface, flawbench):
    (fitted := inspection.fit([surface(n, shape=(56, 72)) for n in range(9)])).save("m")
    refusal = flawbench("export --model m --size 72x56 --output f", status=1)
    assert "images are 72 wide and 56 high; the height comes first: --size 56x72" in refusal
    assert "56 high and 72 wide" in flawbench("export --model m --size 56x72 --output f")
    grey = surface(50, spot=(9, 9), shape=(56, 72))
    found = jax.export.deserialize(bytearray(Path("f").read_bytes())).call(grey[..., None])
    assert found["score"] == pytest.approx(fitted.predict(grey)[0].score, abs=1e-6)


def test_an_export_replaces_only_an_export_and_only_on_request(model, flawbench):
    command = "export --model m --size 64x64 --output"
    flawbench(f"{command} f")
    assert "add --overwrite" in flawbench(f"{command} f", status=1)
    flawbench(f"{command} f --overwrite")
    assert "not written by" in flawbench(f"{command} good/01.png --overwrite", status=1)
    assert "far from the size" in flawbench("export --model m --size 640x640 --output g", status=1)
    assert "HEIGHTxWIDTH" in flawbench("export --model m --size 64 --output g", status=1)
