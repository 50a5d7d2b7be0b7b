import dataclasses
from pathlib import Path

import pytest

from benchmarks.torch_baselines import optional
from benchmarks.torch_baselines.optional import twin_method
from inspection.registry import METHODS

LINE = "sae_dec_parity --data_dir data --seeds 0 --output_dir out"


@pytest.fixture(autouse=True)
def grid(write_category, fits):
    write_category(Path("data/mvtec/grid"))


def score_backwards(config, state, image):
    found = METHODS["sae_dec"].score(config, state, image)
    return found._replace(image=-found.image)


def test_pytorchs_row_is_the_twins_and_its_gain_is_over_jax(benchmarks, rows, monkeypatch):
    twin = dataclasses.replace(METHODS["sae_dec"], score=score_backwards)
    monkeypatch.setattr(optional, "twin_method", lambda name: twin)
    monkeypatch.setattr(optional, "version", lambda: "2.0")
    assert benchmarks(LINE) == 0
    found = rows("out/sae_dec_parity.csv", subset="all")
    values = {
        (x["variant"], x["metric"]): x["value"] for x in found if "image_auroc" in x["metric"]
    }
    assert values == {
        ("", "image_auroc"): "1",
        ("pytorch", "image_auroc"): "0",
        ("pytorch", "image_auroc_gain"): "-1",
    }
    assert "torch 2.0" in Path("out/sae_dec_parity.md").read_text()


def test_without_pytorch_its_row_says_how_to_get_it(benchmarks, rows, monkeypatch):
    monkeypatch.setattr(optional, "twin_method", twin_method)
    monkeypatch.setattr(optional, "version", str)
    assert benchmarks(LINE) == 0
    ours, theirs = rows("out/sae_dec_parity.csv", subset="all", metric="image_auroc")
    assert (ours["value"], theirs["value"], theirs["variant"]) == ("1", "", "pytorch")
    assert "PyTorch is not installed" in theirs["note"]
