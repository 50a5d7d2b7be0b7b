"""An outside method from fit to export, and a saved model whose method is absent or has changed."""

import json
import sys
from pathlib import Path

import jax
import pytest

import inspection

pytestmark = pytest.mark.usefixtures("photos")

FIT = "fit --good good --model m --false_alarm_rate 0.4 --method"
PREDICT = "predict --model m --output_dir out bad"
POINT = "[flawbench.methods]\nlocal = mine:METHOD\n"


@pytest.fixture(autouse=True)
def mine(write_modules, example):
    def write(old="", new=""):
        write_modules({"mine.py": example("my_method.py").replace(old, new)})

    write()
    return write


def test_a_model_imports_its_method_only_when_the_user_names_it(flawbench, mine, surface):
    flawbench(f"{FIT} mine:METHOD --set window=5")
    mine()
    assert "add --method mine:METHOD" in flawbench(PREDICT, status=1)
    assert "mine" not in sys.modules
    assert "1 defective" in flawbench(f"{PREDICT} --method mine:METHOD")

    mine()
    flawbench("export --model m --size 40x48 --output m.jax --method mine:METHOD")
    image = surface(50, shape=(40, 48), spot=(20, 20))
    exported = jax.export.deserialize(bytearray(Path("m.jax").read_bytes())).call(image[..., None])
    model = inspection.load("m", method="mine:METHOD")
    assert model.detector.config.window == 5
    assert exported["score"] == pytest.approx(model.predict(image)[0].score, rel=1e-4)


@pytest.mark.parametrize("name", ["planted:METHOD", "lazy:planted", "planted"])
def test_an_edited_model_runs_no_code(flawbench, write_modules, name):
    flawbench(f"{FIT} mine:METHOD")
    write_modules({"planted.py": "", "lazy.py": "def __getattr__(name):\n    import planted\n"})
    __import__("lazy")
    fields = json.loads(Path("m/model.json").read_text())
    Path("m/model.json").write_text(json.dumps(fields | {"method": name}))
    assert f"needs the method {name}" in flawbench(PREDICT, status=1)
    assert "planted" not in sys.modules


def test_an_installed_method_needs_no_naming_and_an_absent_one_is_named(flawbench, install, mine):
    install(POINT)
    flawbench(f"{FIT} Local")
    mine()
    assert "1 defective" in flawbench(PREDICT)
    install(None)
    mine()
    assert flawbench(PREDICT, status=1).endswith("method local; install the package lab-tools\n")


def test_an_object_is_given_again_to_load(flawbench, monkeypatch):
    from mine import METHOD

    model = inspection.fit("good", method=METHOD, false_alarm_rate=0.4)
    model.save("m")
    monkeypatch.setattr(inspection.registry, "_objects", {})
    assert "add --method module:NAME" in flawbench(PREDICT, status=1)
    assert "1 defective" in flawbench(f"{PREDICT} --method mine:METHOD")
    assert inspection.load("m", method=METHOD).predict("bad") == model.predict("bad")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("distances, axis=-1)", "distances, axis=-1) / 2", "no longer scores as it did"),
        ("window", "side", "has the setting window, and this mine:METHOD has not"),
        ("import dataclasses", "import dataclasses  # Why.", "1 defective"),
    ],
)
def test_a_threshold_is_not_used_with_other_scores(flawbench, mine, old, new, message):
    flawbench(f"{FIT} mine:METHOD")
    mine(old, new)
    status = int("defective" not in message)
    assert message in flawbench(f"{PREDICT} --method mine:METHOD", status=status)


def test_a_module_in_the_working_folder_is_found(flawbench, example, monkeypatch):
    monkeypatch.setattr(sys, "path", [x for x in sys.path if x])
    Path("beside_the_photos.py").write_text(example("my_method.py"))
    assert "Saved" in flawbench(f"{FIT} beside_the_photos:METHOD")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent:METHOD", "there is no module absent; install it"),
        ("mine:method", "the module mine has no method"),
        ("mine:Config", "mine:Config is a type, and must be a Method"),
        ("mine.py:METHOD", "not of the form module:NAME"),
        ("folder/mine:METHOD", "not of the form module:NAME"),
        ("mine:METHOD --set stride=99", "stride (99) must not exceed patch_size (32)"),
        ("mine:METHOD --set working_size=0", "working_size must be a positive whole number"),
        ("anomaly:METHOD", "a package of flawbench's own; rename your module"),
        ("mine", "unknown method 'mine'; choose from sae"),
        ("needy:METHOD", "importing needy failed (needy.py, line 2): ModuleNotFoundError"),
        ("garbled:METHOD", "importing garbled failed: SyntaxError"),
    ],
)
def test_a_wrong_name_gets_one_line(flawbench, write_modules, name, message):
    write_modules({"needy.py": "\nimport absent", "garbled.py": "def"})
    (line,) = flawbench(f"{FIT} {name}", status=1).splitlines()
    assert message in line
