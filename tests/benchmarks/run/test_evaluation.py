"""The way from a file to a cell: each step is taken once, and in one direction."""

import ast
import collections
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from benchmarks.published import rules
from benchmarks.render.index import write_index
from benchmarks.run import evaluation
from benchmarks.run.examples import Examples
from benchmarks.run.jobs import Job, prepare_category
from data_pipelines.datasets.loaders.mvtec import MVTEC
from data_pipelines.io import images, masks
from data_pipelines.preprocessing import Preprocessing
from inspection.registry import METHODS

ROOT = Path(__file__).parents[3]
METHOD_PACKAGES = ("anomaly", "classifiers")


def imports_of(folder):
    files = list((ROOT / "benchmarks" / folder).rglob("*.py"))
    assert files
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    ("folder", "above"),
    [
        ("run", ("aggregate", "render")),
        ("aggregate", ("render",)),
        ("render", ("aggregate.cells",)),
    ],
)
def test_the_harness_imports_no_method_and_no_later_step(folder, above):
    banned = tuple(f"{x}." for x in (*METHOD_PACKAGES, *(f"benchmarks.{y}" for y in above)))
    assert [name for name in imports_of(folder) if f"{name}.".startswith(banned)] == []


def test_a_run_decodes_and_preprocesses_each_test_file_once(fits, write_category, monkeypatch):
    category = MVTEC.load("grid", write_category(Path("grid"), good=2, defective=3))
    method = METHODS["sae_dec"]
    job = Job("", category, prepare_category(method, method.budgets["quick"], category, seed=0))
    tested = {sample.image.pixels().tobytes(): sample.image.path for sample in category.test}
    decoded, preprocessed = collections.Counter(), collections.Counter()
    decode, preprocess = images.decode, Preprocessing.__call__

    def counted_decode(data, name, **options):
        decoded[name] += 1
        return decode(data, name, **options)

    def slow_preprocess(self, pixels):
        if path := tested.get(pixels.tobytes()):
            preprocessed[path] += 1
            time.sleep(0.03)
        return preprocess(self, pixels)

    monkeypatch.setattr(images, "decode", counted_decode)
    monkeypatch.setattr(masks, "decode", counted_decode)
    monkeypatch.setattr(Preprocessing, "__call__", slow_preprocess)
    run = evaluation.evaluate(job, Path("cache"))
    files = [file.path for x in category.test for file in (x.image, x.mask) if file]
    assert [decoded[path] for path in files] == [1] * 8
    assert preprocessed == dict.fromkeys(tested.values(), 1)
    assert run.infer_ms >= 30
    assert (len(run.examples), len(run.clusters["vectors"]), len(run.pixel_counts)) == (3, 40, 5)


def test_examples_are_the_median_and_lowest_defects_and_the_highest_good_image(tmp_path):
    Sample = collections.namedtuple("Sample", "kind defective")
    examples = Examples([Sample("good", False)] * 4 + [Sample("cut", True)] * 3, tmp_path)
    for score in (2, 5, 1, 5, 9, 7, 8):
        examples.add(score, lambda score=score: {"image": np.array(score)})
    assert [(x["index"], x["image"]) for x in examples.chosen()] == [(6, 8), (5, 7), (3, 5)]
    assert not (tmp_path / "2.npz").exists()


def test_only_the_papers_methods_have_the_papers_rules():
    def having(rule):
        return {name for name, method in METHODS.items() if rule(method.budgets["quick"])}

    assert having(rules.minimum_area) == {"ae_ssim", "ae_l2", "anogan", "cnn_dict"}
    assert having(rules.counts_windows) == {"tsdnet", "tsdnet_raw"}
    assert having(rules.wavelet) == {"tsdnet", "tsdnet_fused"}
    assert having(rules.loss_ratio) == {"sae_dec", "iae_dec"}


@pytest.mark.parametrize("below", ["", "colour", "demo"])
def test_the_committed_index_follows_without_reading_the_pages(below):
    folder = Path(shutil.copytree(ROOT / "results" / below, "copy"))
    committed = (folder / "README.md").read_bytes()
    for page in folder.rglob("*.md"):
        page.write_bytes(page.read_bytes().splitlines()[0])
    assert write_index(folder).read_bytes() == committed


def test_a_damaged_table_does_not_stop_the_index():
    folder = Path(shutil.copytree(ROOT / "results/demo", "copy"))
    (folder / "mvtec_table14.csv").write_text("mine")
    assert "images](mvtec_table14.md), [CSV]" in write_index(folder).read_text()
