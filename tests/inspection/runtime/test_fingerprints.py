import functools
import importlib
import sys

import cv2
import jax
import numpy as np
import pytest

from anomaly.autoencoder import training
from inspection.runtime import imports
from inspection.runtime.fingerprints import code_fingerprint

SOURCES = {
    "lab/__init__.py": "from .layers import layer\n",
    "lab/method.py": (
        "import jax, numpy\nimport settings\nfrom lab import layer\n"
        "@jax.jit\ndef score(x):\n    from . import late\n    return layer(x) * settings.GAIN\n"
    ),
    "lab/layers.py": "from lab.deep.constants import WIDTH\ndef layer(x):\n    return x * WIDTH\n",
    "lab/deep/constants.py": "WIDTH = 1\n",
    "lab/late.py": "DEPTH = 1\n",
    "lab/unrelated.py": "HEIGHT = 1\n",
    "settings.py": "GAIN = 1\n",
}


@pytest.fixture
def lab(write_modules):
    def score(**edits):
        write_modules(SOURCES | edits)
        return importlib.import_module("lab.method").score

    return score


@pytest.mark.parametrize(
    ("edit", "matters"),
    [
        ({"lab/deep/constants.py": "WIDTH = 2\n"}, True),
        ({"lab/late.py": "DEPTH = 2\n"}, True),
        ({"settings.py": "GAIN = 2\n"}, True),
        ({"lab/method.py": SOURCES["lab/method.py"] + "STEPS = 1\n"}, True),
        ({"lab/deep/constants.py": '"""Explained."""\n\nWIDTH  =  1  # Why.\r\n'}, False),
        ({"lab/method.py": '"""Explained."""\n\n\n' + SOURCES["lab/method.py"]}, False),
        ({"lab/unrelated.py": "HEIGHT = 2\n"}, False),
    ],
)
def test_only_code_that_a_function_comes_to_import_matters(lab, edit, matters):
    assert (code_fingerprint(lab()) != code_fingerprint(lab(**edit))) == matters


def test_a_file_that_was_edited_but_not_imported_again_is_not_taken_for_the_new_code(lab, tmp_path):
    old = lab()
    (tmp_path / "modules/settings.py").write_text("GAIN = 2\n")
    assert code_fingerprint(old) != code_fingerprint(lab(**{"settings.py": "GAIN = 2\n"}))


def test_a_package_that_pip_has_copied_in_counts_once_it_is_followed(lab, tmp_path, monkeypatch):
    folders = [*imports._library_folders(), tmp_path.resolve()]
    monkeypatch.setattr(imports, "_library_folders", lambda: folders)
    edit = {"lab/late.py": "DEPTH = 2\n"}
    assert code_fingerprint(lab()) == code_fingerprint(lab(**edit))
    imports.follow("lab.method")
    assert code_fingerprint(lab()) != code_fingerprint(lab(**edit))


def in_a_notebook(text):
    namespace = {"__name__": "__main__", "np": np, "jax": jax, "functools": functools}
    exec(text, namespace)
    return namespace["score"]


@pytest.mark.parametrize(
    "text",
    [
        "score = lambda x: x * {}",
        "GAIN = [{}]\ndef score(x): return [x * GAIN[0] for _ in 'a']",
        "score = (lambda gain: jax.jit(lambda x: x * gain))({})",
        "score = functools.partial(np.multiply, {})",
        "def score(x, gain={}): return x * gain",
        "W = np.zeros(9999); W[5000] = {}\nscore = lambda x: x @ W",
        "KEY = jax.random.key({})\nscore = lambda x: KEY",
        "class A:\n def f(self, x): return x * {}\nscore = A().f",
        "class A:\n def __call__(self, x): return self.gain\nscore = A(); score.gain = {}",
        "class A:\n @classmethod\n def f(cls): return {}\nscore = lambda: A.f()",
        "class A:\n @functools.cached_property\n def f(self): return {}\nscore = A()",
        "class A:\n @jax.jit\n def __call__(self): return {}\nscore = A()",
        "class A:\n __slots__ = 'a'\n def f(self): return {}\nscore = A()",
        "import typing\nclass A(typing.NamedTuple):\n a: int\n def f(x): return {}\nscore = A(0)",
        "score = jax.custom_jvp(abs); score.defjvp(lambda x, dx: {})",
        "import collections\nscore = collections.defaultdict(lambda: {})",
        "score = dict(a={}).get",
        "import os\nos.environ['GAIN'] = '{}'\nscore = lambda: os.environ['GAIN']",
        "score = np.random.default_rng({}), object(), np.array([None, 'a'])",
        "score = {}, jax.nn.relu, jax.numpy.float32",
        "from flax import nnx\nscore = nnx.Linear(2, 2, rngs=nnx.Rngs({}))",
        "def a(x): return b(x)\ndef b(x): return a(x - {})\nscore = a",
    ],
)
def test_code_without_a_file_is_known_by_what_it_holds(text, capsys, monkeypatch):
    monkeypatch.setenv("GAIN", "0")
    first, again, other = (code_fingerprint(in_a_notebook(text.format(x))) for x in (1, 1, 2))
    assert first == again != other
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    "texts",
    [
        (
            "def score(x):\n if x:\n  x()\n x.f()\n x.g()",
            "def score(x):\n if x:\n  x()\n  x.f()\n x.g()",
        ),
        ("def score(a, b): return a - b", "def score(b, a): return a - b"),
    ],
)
def test_the_same_steps_in_another_arrangement_are_other_code(texts):
    assert len({code_fingerprint(in_a_notebook(text)) for text in texts}) == 2


@pytest.mark.parametrize("line", ["from lab import late", "importlib.import_module('lab.late')"])
def test_a_module_that_a_notebooks_function_imports_counts(write_modules, line):
    def with_gain(gain):
        write_modules({"lab/__init__.py": "", "lab/late.py": f"GAIN = {gain}"})
        return code_fingerprint(in_a_notebook(f"def score():\n {line}"))

    assert with_gain(1) != with_gain(2)


@pytest.mark.slow
def test_pytorchs_weights_count():
    text = "import torch\ntorch.manual_seed({})\nscore = torch.nn.Linear(2, 2)"
    first, again, other = (code_fingerprint(in_a_notebook(text.format(x))) for x in (1, 1, 2))
    assert first == again != other


def test_what_cannot_be_compared_is_never_reused_and_is_named(capsys):
    first, second = cv2.createCLAHE(1), cv2.createCLAHE(2)
    assert code_fingerprint(first) != code_fingerprint(second)
    assert "cv2.CLAHE, which the cache can't compare" in capsys.readouterr().err


def test_a_re_export_is_followed_to_its_own_module_only(write_modules):
    write_modules({"mine.py": "from flawbench_core import network_jit\n"})
    found = imports.imported_code(["mine"])
    assert "flawbench_core.nn.compiling" in found
    assert "flawbench_core.method" not in found
    assert "mine" not in sys.modules


def test_training_does_not_depend_on_scoring():
    found = imports.imported_code([training.__name__, "inspection.training.inputs"])
    assert "anomaly.dec" in found
    assert not {"anomaly.otsu", "anomaly.autoencoder.scoring", "inspection.calibration"} & set(
        found
    )
