"""What the table holds, with a stand-in for the models whose scores are known in advance."""

import dataclasses
import functools
import shutil
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

from benchmarks.render.csv_files import CELLS_SIGNATURE
from data_pipelines.datasets import downloads
from data_pipelines.datasets.demo import sets as demo
from data_pipelines.io.images import read_pixels
from flawbench_core.errors import FlawbenchError
from inspection.registry import METHODS
from inspection.runtime.fingerprints import library_versions

CSV, MARKDOWN = Path("results/mvtec_table14.csv"), Path("results/mvtec_table14.md")
SCORES = Path("results/mvtec_table14_scores.csv")

pytestmark = pytest.mark.usefixtures("fits")


@pytest.fixture
def grid(write_category, write_image):
    """Good images score 59, except test/good/001 at 70. Defects score 255, except 000 at 75."""
    root = write_category(Path("data/mvtec/grid"), train=50)
    write_image(root / "test/good/001.png", np.full((128, 128), 70, np.uint8))
    write_image(root / "test/cut/000.png", np.full((128, 128), 75, np.uint8))
    return root


def test_cells_follow_each_protocol(grid, table14, rows):
    assert table14("--data_dir", "data") == 0
    assert CSV.read_text().startswith(CELLS_SIGNATURE + "train_seconds,infer_ms,device,")
    cells = rows(CSV, dataset="grid", method="sae", subset="all")
    figures = {(c["protocol"], c["metric"]): (float(c["value"]), c["n"], c["paper"]) for c in cells}
    good = [read_pixels(path).mean() / 255 for path in grid.glob("test/good/*")]
    assert figures == {
        ("paper", "good_accuracy"): (1, "3", "0.95"),
        ("paper", "defect_accuracy"): (0.75, "4", "0.98"),
        ("calibrated", "good_accuracy"): (pytest.approx(2 / 3), "3", ""),
        ("calibrated", "defect_accuracy"): (1, "4", ""),
        ("", "image_auroc"): (1, "7", ""),
        ("", "reconstruction_error"): (pytest.approx(np.mean(good), rel=1e-4), "3", "0.0361"),
    }
    halves = rows(CSV, dataset="grid", method="sae", protocol="calibrated", metric="good_accuracy")
    assert [(c["subset"], c["correct"], c["n"]) for c in halves] == [
        ("all", "2", "3"),
        ("even", "2", "2"),
        ("odd", "0", "1"),
    ]
    page = MARKDOWN.read_text()
    assert "**75.0%** 3/4 (19-99)" in page
    assert "false-alarm rate: 9.1% for grid" in page
    assert "This is not the official set" in page
    assert "5 times the mean KL divergence" in page


def test_absent_data_has_no_value(grid, table14, rows):
    table14("--data_dir", "data")
    carpet = rows(CSV, dataset="carpet", method="iae")
    assert {cell["value"] for cell in carpet} == {""}
    assert all(c["note"].startswith("not run") and "--download" in c["note"] for c in carpet)


def test_training_sees_neither_calibration_nor_test_images(grid, table14, rows, fits):
    table14("--data_dir", "data")
    kept_out = {row["file"] for row in rows(SCORES)}
    assert len(kept_out) == 10 + 7
    rest = [path for path in grid.glob("train/*/*") if str(path.relative_to(grid)) not in kept_out]
    expected = {read_pixels(path).tobytes() for path in rest}
    assert len(fits) == 5
    for _, images in fits:
        assert {np.rint(image * 255).astype("B").tobytes() for image in images} == expected


def test_the_users_settings_override_the_papers(grid, table14, fits):
    table14("--data_dir", "data", "--methods", "sae_dec,iae_dec")
    table14("--data_dir", "data", "--methods", "sae,iae_dec", "--set", "ssim_weight=7")
    assert [getattr(config, "ssim_weight", None) for config, _ in fits] == [80, 100, None, 7]


def test_a_small_patch_size_suits_every_method(grid, table14, fits):
    assert table14("--data_dir", "data", "--set", "patch_size=64") == 0
    assert {config.stride for config, _ in fits} == {64}


def test_only_runs_whose_inputs_changed_are_made_again(
    grid, table14, fits, write_image, monkeypatch
):
    def new_fits(*arguments):
        fits.clear()
        assert table14("--data_dir", "data", *arguments) == 0
        return len(fits)

    assert new_fits() == 5
    first = CSV.read_bytes()
    assert new_fits() == 0
    assert CSV.read_bytes() == first
    assert new_fits("--set", "clusters=20") == 2
    assert new_fits("--seeds", "0,7", "--methods", "iae") == 1
    for path in Path("user-cache").rglob("runs/*"):
        path.write_bytes(path.read_bytes()[:-9])
    assert new_fits() == 5
    for level, file in enumerate(
        ["test/good/000.png", "train/good/000.png", "ground_truth/cut/000_mask.png"]
    ):
        write_image(grid / file, level * np.eye(128, dtype=np.uint8))
        assert new_fits("--methods", "sae") == 1
    monkeypatch.setitem(library_versions(), "jax", "next")
    assert new_fits("--methods", "sae") == 1


def test_a_narrowed_run_leaves_the_main_table_alone(grid, table14, rows):
    table14("--data_dir", "data", "--methods", "sae", "--seeds", "1,0")
    assert not CSV.exists()
    cell = rows("results/runs/sae+seeds=0,1/mvtec_table14.csv", dataset="grid", method="sae")[0]
    assert (cell["seeds"], cell["seed_values"], cell["seed_std"]) == ("0 1", "1 1", "0")


def test_a_category_outside_the_paper_with_few_images(table14, write_category, rows):
    assert table14("--data_dir", write_category(Path("widget")), "--output_dir", "results") == 0
    assert not rows(CSV, protocol="paper")
    assert {cell["method"] for cell in rows(CSV, protocol="fixed")} == {"repair"}
    calibrated = {(c["value"], c["note"][:14]) for c in rows(CSV, protocol="calibrated")}
    assert calibrated == {("", "too few images")}
    assert rows(CSV, metric="image_auroc")[0]["value"] == "1"


def test_all_means_every_mvtec_category(grid, table14, rows):
    table14("--data_dir", "data", "--categories", "all", "--output_dir", "results")
    assert len({row["dataset"] for row in rows(CSV)}) == 15
    assert {row["dataset"] for row in rows(CSV) if row["value"]} == {"grid"}


def test_nanofiber_with_its_one_good_test_image(table14, write_nanotwice, rows, fits):
    assert table14("--data_dir", write_nanotwice(Path("n")), "--output_dir", "results") == 0
    assert rows(CSV, metric="defect_accuracy", protocol="paper")[0]["thresholds"] == "90"
    assert (fits[0][0].stride, fits[0][0].augmentation) == (32, "flips")
    assert fits[-1][0] == METHODS["repair"].budgets["standard"]


def test_without_data_the_demo_runs_and_is_kept_apart(table14, rows, capsys, monkeypatch):
    small = functools.partial(demo.write_demo_set, train=2, good=2, per_defect=1)
    monkeypatch.setattr(demo, "write_demo_set", small)
    assert table14() == 0
    assert [path.name for path in Path("results").iterdir()] == ["demo"]
    cells = rows("results/demo/mvtec_table14.csv")
    assert {(c["paper"], c["synthetic"], c["budget"]) for c in cells} == {("", "true", "quick")}
    page = Path("results/demo/mvtec_table14.md").read_text()
    assert "(synthetic demo set)" in page
    assert "published" not in page
    assert "--download" in capsys.readouterr().out


def test_the_data_folder_may_come_from_the_environment(grid, table14, monkeypatch):
    monkeypatch.setenv("FLAWBENCH_DATA", "data")
    assert table14() == 0
    assert CSV.exists()


def test_download_asks_only_for_what_is_missing(grid, table14, rows, monkeypatch):
    def download(data_set, categories, data_dir):
        assert (data_set.folder, categories) == ("mvtec", ["carpet"])
        shutil.copytree(grid, data_dir / "mvtec/carpet")

    monkeypatch.setattr(downloads, "download", download)
    assert table14("--data_dir", "data", "--download") == 0
    assert rows(CSV, dataset="carpet", method="sae")[0]["value"] == "1"


@pytest.mark.parametrize("error", [FlawbenchError("training diverged"), MemoryError()])
def test_one_failed_run_spares_the_others_and_earlier_results(
    grid, table14, rows, monkeypatch, error
):
    def fail(config, images, key, loop):
        raise error

    assert table14("--data_dir", "data") == 0
    earlier = CSV.read_bytes()
    monkeypatch.setitem(METHODS, "sae", dataclasses.replace(METHODS["sae"], fit=fail))
    assert table14("--data_dir", "data", "--cache_dir", "empty") == 1
    assert CSV.read_bytes() == earlier
    shutil.rmtree("results")
    assert table14("--data_dir", "data", "--cache_dir", "empty") == 1
    failed = rows(CSV, dataset="grid", method="sae")
    assert {(cell["value"], cell["note"][:6]) for cell in failed} == {("", "failed")}
    assert all(cell["value"] for cell in rows(CSV, dataset="grid", method="iae"))


def test_a_users_folder_name_stays_text(table14, write_category, rows):
    name = "=a|<b>*c*`[d](e)_f_&amp;"
    table14("--data_dir", write_category(Path(name)), "--output_dir", "results")
    assert {row["dataset"] for row in rows(CSV) + rows(SCORES)} == {"'" + name}
    html = MarkdownIt().enable("table").render(MARKDOWN.read_text())
    assert "<th>=a|&lt;b&gt;*c*`[d](e)_f_&amp;amp; good</th>" in html
    assert not any(tag in html for tag in ("<b>", "<em>", "<a "))
