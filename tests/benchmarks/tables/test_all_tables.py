"""Every table, on generated trees, with a stand-in for the models that scores by brightness."""

import dataclasses
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from benchmarks import cli, published
from benchmarks.aggregate.cell import Cell
from benchmarks.render.csv_files import cells_csv
from benchmarks.render.footer import describe_stats
from benchmarks.tables import TABLES
from benchmarks.tables.experiments import DEC_ABLATION
from data_pipelines.datasets.category import DatasetStats
from inspection.registry import METHODS

pytestmark = pytest.mark.usefixtures("fits")

RESULTS = Path("results")
ONE = "--data_dir data --methods sae --output_dir results"


@pytest.fixture
def carpet(write_image):
    """Three patches side by side, at x = 0, 64 and 128. The paper's threshold is 90.

    Good test image 1 has a speck at 95 in its last patch. Both cuts have a true region in the
    first patch alone, of which half is bright; cut 1 has a second, invisible, in the last. The
    hole is bright at 80, and lies in the first two patches.
    """
    root = Path("data/mvtec/carpet")

    def picture(level, *marks):
        pixels = np.full((128, 256), level, np.uint8)
        for left, right, value in marks:
            pixels[10:20, left:right] = value
        return pixels

    for index in range(45):
        grain = np.random.default_rng(index).integers(0, 40, (128, 256), np.uint8)
        write_image(root / f"train/good/{index:03}.png", np.maximum(grain, picture(5, (0, 1, 50))))
    write_image(root / "test/good/000.png", picture(10))
    write_image(root / "test/good/001.png", picture(10, (240, 241, 95)))
    for name, level, bright, true in (
        ("cut/000", 1, (10, 20, 200), [(10, 30, 255)]),
        ("cut/001", 2, (10, 20, 200), [(10, 30, 255), (200, 220, 255)]),
        ("hole/000", 3, (70, 80, 80), [(70, 80, 255)]),
    ):
        write_image(root / f"test/{name}.png", picture(level, bright))
        write_image(root / f"ground_truth/{name}_mask.png", picture(0, *true))
    return root


def figures(rows, table, **wanted):
    cells = rows(RESULTS / f"{table}.csv", dataset="carpet", **wanted)
    return {(c["metric"], c["subset"]): (float(c["value"]), c["n"], c["paper"]) for c in cells}


def test_counts_are_read_from_the_files(carpet, benchmarks, rows, fits, capsys):
    assert benchmarks("carpet_table2 --data_dir data") == 0
    cells = rows(RESULTS / "carpet_table2.csv", metric="images")
    assert [(c["subset"], c["value"], c["paper"]) for c in cells] == [
        ("train", "45", "277"),
        ("good", "2", "28"),
        ("cut", "2", "17"),
        ("hole", "1", "17"),
    ]
    page = (RESULTS / "carpet_table2.md").read_text()
    assert "**256x128**" in page
    assert page.count("width x height") == 1
    assert "256x128\n  Sizes are width x height." in capsys.readouterr().out
    assert fits == []


def test_a_range_of_sizes_spans_both_sides():
    sizes = frozenset({(10, 50), (20, 90), (30, 40), (40, 60)})
    assert describe_stats(DatasetStats(0, 3, 1, sizes)).endswith("of 10x40 to 40x90")


def test_patches_and_images_by_kind(carpet, benchmarks, rows, fits):
    assert benchmarks(f"carpet_table9 carpet_table12 thresholds_table7 {ONE}") == 0
    assert len(fits) == 1
    patches = figures(rows, "carpet_table9", protocol="paper")
    assert patches["patch_good_accuracy", "all"] == (pytest.approx(5 / 6), "6", "1")
    assert patches["patch_defect_accuracy", "cut"] == (pytest.approx(2 / 3), "3", "0.925")
    assert patches["patch_defect_accuracy", "hole"] == (0, "2", "0.9014")
    assert patches["patch_defect_accuracy", "all"] == (0.4, "5", "")
    assert (
        figures(rows, "carpet_table9", protocol="calibrated")["patch_defect_accuracy", "hole"][0]
        == 1
    )
    # Of the 30 pairs, the two cuts beat 6 good patches each and the hole's two patches beat 5.
    assert figures(rows, "carpet_table9", protocol="")["patch_auroc", "all"][0] == pytest.approx(
        22 / 30
    )
    images = figures(rows, "carpet_table12", protocol="paper")
    assert images["defect_accuracy", "cut"] == (1, "2", "1")
    assert images["defect_accuracy", "hole"] == (0, "1", "0.9411")
    assert figures(rows, "thresholds_table7") == {("threshold", "all"): (50, "9", "90")}


def test_regions_by_both_measures_and_their_scores(carpet, benchmarks, rows):
    assert benchmarks(f"mvtec_table15 {ONE}") == 0
    cells = figures(rows, "mvtec_table15", method="sae", protocol="paper")
    assert cells["iou", "all"] == (pytest.approx((1 / 2 + 1 / 4 + 0) / 3), "3", "0.56")
    assert cells["overlap", "all"] == (pytest.approx((1 / 2 + 1 / 2 + 0 + 0) / 4), "3", "")

    scores = rows(RESULTS / "mvtec_table15_scores.csv", split="test")[2:]
    areas = figures(rows, "mvtec_table15", protocol="")
    for metric, weight in (("pixel_auroc", "defect_pixels"), ("aupro", "regions")):
        values, weights = ([float(row[name]) for row in scores] for name in (metric, weight))
        assert np.average(values, weights=weights) == pytest.approx(areas[metric, "all"][0], 1e-5)
    assert [(row["paper_intersection"], row["paper_union"]) for row in scores] == [
        ("100", "200"),
        ("100", "400"),
        ("0", "100"),
    ]


def test_each_training_loss_has_its_row(carpet, benchmarks, rows, fits):
    assert benchmarks("sae_table4 --data_dir data") == 0
    assert [config.loss for config, _ in fits] == ["ssim", "mse"]
    errors = figures(rows, "sae_table4", variant="loss=mse", subset="all")
    squared = 100 + (95**2 - 100) * 10 / (2 * 128 * 256)
    assert errors["squared_error", "all"] == (pytest.approx(squared), "2", "177.62")
    assert figures(rows, "sae_table4", variant="")["reconstruction_error", "all"][2] == "0.1171"


def test_the_best_ratio_is_chosen_on_the_even_files(carpet, benchmarks, rows, monkeypatch):
    method = METHODS["sae_dec"]

    def score(config, state, image):
        # 28 is perfect on the odd files and 700 on the even ones; each is inverted on the rest.
        scores = method.score(config, state, image)
        level = round(255 * float(image[0, 0, 0]))
        is_odd = level == 2 or (level == 10 and scores.image > 10)
        merit = {28: 1 if is_odd else -1, 700: -1 if is_odd else 1}.get(config.ssim_weight, 0)
        return scores._replace(patches=0 * scores.patches + merit * (1 if level < 5 else -1))

    monkeypatch.setitem(METHODS, "sae_dec", dataclasses.replace(method, score=score))
    assert benchmarks("weights_table6 --data_dir data --methods sae_dec --output_dir results") == 0
    ratios = rows(RESULTS / "weights_table6.csv", dataset="carpet", metric="ssim_weight")
    assert [(c["variant"], c["value"], c["paper"]) for c in ratios] == [
        ("best", "700", "140"),
        ("dec_steps=500", "140", ""),
        ("dec_steps=500 ssim_weight=28.0", "28", ""),
        ("dec_steps=500 ssim_weight=700.0", "700", ""),
    ]


@pytest.mark.slow
def test_one_command_makes_every_table_from_shared_runs(
    write_category, write_nanotwice, rows, fits
):
    write_category(Path("data/mvtec/grid"), good=2, defective=2)
    write_nanotwice(Path("data/nanotwice"))
    rows_at_one_seed = tuple(dataclasses.replace(row, seeds={}) for row in DEC_ABLATION.rows)
    shorter = dataclasses.replace(DEC_ABLATION, rows=rows_at_one_seed)
    assert cli.main([shorter if x is DEC_ABLATION else x for x in TABLES], ["--data_dir=data"]) == 0
    # Five methods, two MSE models and six ratios on each; six further seeds and 14 experiments.
    # The leaderboard adds its two pretrained methods on each, and grid has the four baselines.
    # Of the ablation's 12 rows on grid and 9 on nanofiber, 9 and 2 are among those.
    assert len(fits) == 2 * (5 + 2 + 6 + 2) + 6 + 14 + 4 + (12 - 9) + (9 - 2)
    index = (RESULTS / "README.md").read_text()
    assert re.findall(r"\((\w+)\.md\)", index) == [table.id for table in TABLES]
    assert index.count(": not run") == 3 + 7 + 3
    links = re.findall(r"\]\(([^)]+)\)", index) + re.findall(r"`(figures/local/[^`]+)`", index)
    assert {RESULTS / link for link in [*links, "README.md"]} == set(RESULTS.rglob("*.*"))
    assert all(cv2.imread(path).std() > 10 for path in RESULTS.rglob("*.*g"))
    assert len(list(RESULTS.glob("figures/local/*.jpg"))) == 2 + 6
    for table in TABLES:
        cells = rows(RESULTS / f"{table.id}.csv")
        assert all(
            not c["value"] and "not run" in c["note"] for c in cells if c["dataset"] == "carpet"
        )
        assert any(c["method"] == "repair" for c in cells) == (
            7 <= TABLES.index(table) <= 14 or table.id == "leaderboard"
        )
        keys = [(*list(cell.values())[:5], cell["variant"]) for cell in cells]
        assert len(set(keys)) == len(keys)
    seeds = {c["method"]: c["seeds"] for c in rows(RESULTS / "grid_table13.csv")}
    assert seeds == {
        "sae": "0 1 2",
        "sae_dec": "0 1 2",
        "iae": "0",
        "iae_dec": "0",
        "repair": "0 1 2",
    }
    assert "42.1%" in (RESULTS / "carpet_table12.md").read_text()


def test_absent_data_never_replaces_a_computed_table(carpet, benchmarks, write_category):
    write_category(Path("data/mvtec/grid"))
    assert benchmarks("carpet_table2 --data_dir data") == 0
    computed = (RESULTS / "carpet_table2.md").read_bytes()
    shutil.rmtree(carpet)
    assert benchmarks("carpet_table2 --data_dir data") == 0
    assert (RESULTS / "carpet_table2.md").read_bytes() == computed


def test_narrowing_every_table_skips_those_of_other_categories_and_methods(
    benchmarks, write_category
):
    write_category(Path("data/mvtec/grid"), good=1, defective=1)
    assert benchmarks("--data_dir data --categories grid --methods iae_dec") == 0
    assert {path.parent.name for path in RESULTS.rglob("*.md")} == {"grid+iae_dec"}
    numbers = {int(path.stem.rpartition("table")[2]) for path in RESULTS.rglob("*table*.md")}
    assert numbers == {3, 6, 7, 10, 13, 14, 15}


def test_a_users_own_readme_and_figures_are_never_replaced(carpet, benchmarks, capsys):
    (RESULTS / "figures").mkdir(parents=True)
    (RESULTS / "README.md").write_text("mine")
    for _ in range(2):
        assert benchmarks(f"carpet_table9 mvtec_table15 {ONE}") == 0
    assert (RESULTS / "README.md").read_text() == "mine"
    (RESULTS / "figures/carpet_table9_carpet_roc.png").write_text("mine")
    assert benchmarks(f"carpet_table9 {ONE}") == 1
    assert "roc.png was not written by flawbench" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["$\\frac$](x)部\udce9", "toothbrush"])
def test_pictures_of_a_users_own_parts_stay_local_whatever_their_name(
    benchmarks, write_category, name
):
    root = write_category(Path("data", name), good=1, defective=1)
    (root / "test/good/000.png").rename(root / f"test/good/{name}.png")
    assert benchmarks(f"mvtec_table15 {ONE}") == 0
    (picture,) = RESULTS.rglob("*.jpg")
    assert picture.parent == RESULTS / "figures/local"
    assert re.fullmatch(r"[\w+.]+", picture.name, re.ASCII)


def test_pictures_of_an_official_test_set_are_shown(benchmarks, write_category):
    write_category(Path("data/toothbrush"), good=12, defective=30)
    assert benchmarks(f"mvtec_table15 {ONE}") == 0
    assert "](figures/mvtec_table15_toothbrush_sae.jpg)" in (RESULTS / "README.md").read_text()


def test_empty_masks_give_no_best_ratio_and_no_regions(carpet, benchmarks, write_image, rows):
    for mask in carpet.glob("ground_truth/*/*"):
        write_image(mask, np.zeros((128, 256), np.uint8))
    tables = "weights_table6 mvtec_table15 carpet_table9"
    assert benchmarks(f"{tables} --data_dir data --methods sae_dec --output_dir results") == 0
    cells = rows(RESULTS / "weights_table6.csv", dataset="carpet", variant="best")
    cells += rows(RESULTS / "mvtec_table15.csv", dataset="carpet", method="sae_dec")
    assert {(cell["value"], cell["note"][:9]) for cell in cells} == {("", "undefined")}


def test_a_list_that_starts_with_a_minus_is_no_formula():
    cell = Cell("a", "all", "b", "", "c", thresholds=(-1.5, -2.0), seed_values=(-3.0,))
    assert ",-3,,'-1.5 -2," in cells_csv([cell])


def test_a_table_without_the_chosen_methods_says_so(carpet, benchmarks, capsys):
    assert benchmarks("sae_table4 --data_dir data --methods repair") == 1
    assert "sae_table4 has rows only for sae" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("category", "table"), [("carpet", "carpet_table12"), ("grid", "grid_table13")]
)
@pytest.mark.parametrize("method", published.METHODS)
def test_the_published_figures_by_kind_add_up_to_table_14s(category, table, method):
    kinds, counts = published.defect_kinds(category), published.counts(category)
    rates = [published.figure(table, "defect_accuracy", category, method, kind) for kind in kinds]
    overall = published.figure("mvtec_table14", "defect_accuracy", category, method, None)
    assert np.average(rates, weights=[counts[k] for k in kinds]) == pytest.approx(
        overall, abs=0.012
    )
