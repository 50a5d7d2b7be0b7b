import dataclasses
from pathlib import Path

import huggingface_hub
import matplotlib
import numpy as np
import pytest

from benchmarks.aggregate import table_metrics
from benchmarks.recheck import tables as recheck
from benchmarks.render.figures.drawing import STYLE
from data_pipelines.datasets import splits
from flawbench_core.method import PublishedWeights
from inspection.registry import DEFAULT_METHOD, METHODS

COMMITTED = Path(__file__).parents[3] / "results"


@pytest.mark.slow
def test_the_leaderboard_has_every_method_on_grid_and_three_on_every_set(
    benchmarks, write_category, write_kolektor, rows, fits
):
    write_category(Path("data/mvtec/grid"), train=12)
    write_category(Path("data/my own"))
    write_kolektor(Path("data/kolektor"), range(2, 8))
    assert benchmarks("leaderboard --data_dir data") == 0
    cells = rows("results/leaderboard.csv", subset="all")

    def methods(dataset):
        return {c["method"] for c in cells if c["dataset"] == dataset and c["value"]}

    assert methods("grid") == {name for name, method in METHODS.items() if not method.supervised}
    assert methods("my own") == methods("kolektor") == {"memory", "patchcore", "repair"}
    memory = {c["metric"]: c for c in cells if (c["dataset"], c["method"]) == ("grid", "memory")}
    assert float(memory["promised_fpr"]["value"]) == pytest.approx(1 / 13)
    assert (memory["fnr"]["value"], memory["fnr"]["n"]) == ("0", "4")
    assert memory["aupro"]["protocol"] == ""
    (repair,) = rows(
        "results/leaderboard.csv", dataset="grid", method="repair", metric="fpr", subset="all"
    )
    assert "needs 45" in repair["note"]
    assert not any(c["value"] and c["paper"] for c in cells)
    means = rows("results/leaderboard.csv", dataset="total")
    assert [(c["method"], c["value"]) for c in means] == [
        (x, "1") for x in ("memory", "patchcore", "repair")
    ]
    ours, published = Path("results/leaderboard.md").read_text().split("## Published figures")
    assert "Dinomaly" in published
    assert "Dinomaly" not in ours


def test_false_alarms_come_from_fresh_fits_to_training_images_alone(
    benchmarks, write_image, write_category, surface, rows, fits, monkeypatch
):
    monkeypatch.setattr(splits, "DRAWS", 4)
    grid = write_category(Path("data/mvtec/grid"), train=0)
    for number in range(40):
        write_image(
            grid / f"train/good/{number}.png", surface(number, shape=(128, 128)) // 2 + number
        )
    assert benchmarks("false_alarms --data_dir data") == 0
    assert [len(images) for _, images in fits] == [14] * 4
    shares = []
    for fold in "1234":
        scores = rows("results/false_alarms_scores.csv", fold=f"random_draws {fold}")
        assert len({x["file"] for x in scores if x["file"].startswith("train/")}) == 14 + 20
        threshold = max(float(x["score"]) for x in scores if x["split"] == "calibration")
        shares.append(np.mean([float(x["score"]) > threshold for x in scores[14:]]))
    found = {
        c["metric"]: float(c["value"]) for c in rows("results/false_alarms.csv", dataset="grid")
    }
    assert max(shares) > 0
    expected = {"promised_fpr": 1 / 15, "mean_fpr": np.mean(shares), "highest_fpr": max(shares)}
    assert found == pytest.approx(expected)


def test_stray_defects_lie_among_the_good_images_and_are_never_tested(
    benchmarks, write_category, rows, fits, monkeypatch
):
    monkeypatch.setattr(splits, "DRAWS", 2)
    write_category(Path("data/mvtec/grid"), train=34, defective=6)
    assert benchmarks("stray_defects --data_dir data") == 0
    for strays in (0, 1, 3):
        scores = rows("results/stray_defects_scores.csv", fold=f"strays_{strays} 1")
        files = [row["file"] for row in scores]
        assert len(set(files)) == len(files) == 30 + strays + 4 + 3
        cells = rows("results/stray_defects.csv", dataset="grid", subset=f"strays_{strays}")
        found = {cell["metric"]: float(cell["value"]) for cell in cells}
        assert found["promised_fpr"] == pytest.approx((strays + 1) / (31 + strays))
        assert (found["mean_tpr"], found["mean_fpr"]) == (1, 0)
    assert recheck.check(Path("results"), "stray_defects") == (12, 0, [])


def test_the_interval_of_a_share_ends_at_one(monkeypatch):
    monkeypatch.setattr(table_metrics, "_flagged_by_fold", lambda *_, **__: np.array([[0.5, 1, 1]]))
    assert table_metrics._mean_of_folds(None, defective=True).high == 1


def test_every_method_has_a_colour_of_its_own():
    with matplotlib.rc_context(STYLE):
        colours = {matplotlib.colors.to_hex(f"C{number}") for number in range(len(METHODS))}
    assert len(colours) == len(METHODS)


def test_the_default_method_leads_the_committed_leaderboard_on_the_even_files(rows):
    means = rows(COMMITTED / "leaderboard.csv", dataset="total", subset="even")
    assert max(means, key=lambda cell: float(cell["value"]))["method"] == DEFAULT_METHOD


def test_without_a_network_a_download_is_tried_once_and_other_methods_still_run(
    benchmarks, write_category, rows, fits, monkeypatch
):
    tries = []

    def refuse(repository, *arguments, **options):
        tries.append(repository)
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    method = dataclasses.replace(METHODS["memory"], weights=PublishedWeights("someone/small", ""))
    monkeypatch.setitem(METHODS, "memory", method)
    write_category(Path("data/mvtec/grid"))
    flags = "--data_dir data --methods memory,repair --seeds 0,1 --output_dir results"
    assert benchmarks(f"leaderboard {flags}") == 1
    cells = rows("results/leaderboard.csv", dataset="grid", metric="aupro", subset="all")
    assert tries == ["someone/small"]
    assert (cells[0]["method"], bool(cells[0]["value"])) == ("repair", True)
    assert "FLAWBENCH_WEIGHTS" in cells[1]["note"]


def test_images_too_small_for_one_method_stop_only_that_one(
    benchmarks, write_category, rows, fits, capsys
):
    root = write_category(Path("data/tiles").resolve(), size=120, good=1, defective=1)
    assert benchmarks(f"leaderboard --data_dir {root}") == 0
    cells = rows("results/leaderboard.csv", metric="image_auroc", subset="all")
    found = {cell["method"]: cell["value"] or cell["note"] for cell in cells}
    assert found["memory"] == found["patchcore"] == "1"
    assert found["repair"].startswith(f"not run: for repair, {Path('tiles/train/good')}")
    assert benchmarks(f"leaderboard --data_dir {root} --methods memory,repair") == 1
    assert "smaller than" in capsys.readouterr().err


def test_images_that_suit_no_method_are_an_error(benchmarks, write_category, fits, capsys):
    write_category(Path("data/tiles"), size=13)
    assert benchmarks("leaderboard --data_dir data") == 1
    assert "smaller than" in capsys.readouterr().err
