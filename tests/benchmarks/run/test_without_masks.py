"""A set that says which images are defective, but not where."""

import shutil
from pathlib import Path

import pytest

from benchmarks.aggregate.table_metrics import METRICS
from benchmarks.recheck import command as recheck
from benchmarks.regression import retrained
from data_pipelines.datasets.loaders.mvtec import MVTEC

pytestmark = pytest.mark.usefixtures("fits")


@pytest.fixture
def screw(write_category):
    root = write_category(Path("data/screw"), train=10, good=2, defective=2)
    shutil.rmtree(root / "ground_truth")
    return root


def test_image_metrics_are_given_and_the_others_say_why_not(
    screw, benchmarks, write_category, rows
):
    write_category(Path("data/mvtec/grid"), train=10, good=2, defective=2)
    assert benchmarks("leaderboard --data_dir data --methods memory --output_dir out") == 0
    cells = rows("out/leaderboard.csv", method="memory", subset="all")
    found = {(c["dataset"], c["metric"]): c["value"] or c["note"][:8] for c in cells}
    assert (found["screw", "image_auroc"], found["screw", "fnr"]) == ("1", "0")
    assert found["screw", "aupro"] == found["screw", "pixel_auroc"] == "no masks"
    assert float(found["grid", "aupro"]) > 0.99
    assert rows("out/leaderboard.csv", dataset="total")[0]["value"] == "1"
    assert {x["defect_pixels"] for x in rows("out/leaderboard_scores.csv", dataset="screw")} == {""}
    assert (
        "screw, no masks: the set has image labels only" in Path("out/leaderboard.md").read_text()
    )
    assert recheck.main(["--output_dir", "out"]) == 0


def test_no_table_measures_against_masks_that_are_not_there(screw, benchmarks, rows):
    tables = ("grid_table10", "mvtec_table15", "sae_table4")
    flags = "--data_dir data --categories screw --methods sae --output_dir out"
    assert benchmarks(f"{' '.join(tables)} {flags}") == 0
    cells = [cell for table in tables for cell in rows(f"out/{table}.csv")]
    assert {METRICS[cell["metric"]].level for cell in cells if cell["value"]} == {"image"}
    assert {cell["note"][:8] for cell in rows("out/mvtec_table15.csv")} == {"no masks"}
    assert [path.name for path in Path("out").rglob("*.*g")] == ["mvtec_table15_screw_sae.jpg"]
    assert "patch_shares" not in rows("out/grid_table10_scores.csv")[0]


def test_all_includes_an_mvtec_category_that_lies_beside_the_others(
    screw, benchmarks, write_category, rows
):
    write_category(Path("data/mvtec/grid"))
    assert benchmarks("grid_table3 --data_dir data --categories all --output_dir out") == 0
    assert {c["dataset"] for c in rows("out/grid_table3.csv") if c["value"]} == {"grid", "screw"}


def test_the_regression_takes_it_for_other_data_and_has_no_aupro(screw):
    (case,) = retrained.cases(["memory"], MVTEC.load("screw", screw), synthetic=False)
    assert case.data == "screw 14 of 128x128 without masks"
    figures = case.measure(0)
    assert (figures["image_auroc"], "aupro" in figures) == (1, False)
