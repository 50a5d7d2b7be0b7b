"""MVTec's minimum-area rule, and the rows that it judges."""

import dataclasses
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import morphology

from benchmarks import cli, published
from benchmarks.published import minimum_area
from benchmarks.run.plan import make_plans
from benchmarks.tables.autoencoder import TABLE_14
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import PublishedWeights
from inspection.registry import METHODS

CSV, PAGE = Path("results/mvtec_table14.csv"), Path("results/mvtec_table14.md")
ONE = "--data_dir data --methods ae_l2 --output_dir results"


@given(st.integers(0, 2**32 - 1), st.integers(1, 100), st.sampled_from([2, 5, 1000]))
def test_the_rule_equals_scikit_images_area_opening(seed, area, levels):
    plane = np.random.default_rng(seed).integers(0, levels, (8, 16)).astype(np.float32)
    opened = morphology.area_opening(plane, area, connectivity=2)
    assert minimum_area.clearing_level(plane, share=area / 128) == opened.max()
    threshold = np.median(plane)
    found = minimum_area.regions(plane, threshold, share=area / 128)
    np.testing.assert_array_equal(found, opened > threshold)


@pytest.fixture
def grid(write_image):
    """0.1% of an image is 17 pixels. Training images have 20 at 50, and a speck at 100."""
    root = Path("data/mvtec/grid")

    def picture(seed, *marks):
        pixels = np.random.default_rng(seed).integers(0, 40, (128, 128), np.uint8) * (seed > 0)
        for row, length, level in marks:
            pixels[row, :length] = level
        return pixels

    for n in range(45):
        write_image(root / f"train/good/{n}.png", picture(1 + n, (9, 20, 50), (30, 3, 100)))
    write_image(root / "test/good/0.png", picture(50, (9, 16, 255)))
    write_image(root / "test/good/1.png", picture(51, (9, 99, 50)))
    write_image(root / "test/cut/0.png", picture(52, (9, 17, 51), (30, 16, 90)))
    write_image(root / "ground_truth/cut/0_mask.png", picture(0, (9, 34, 255)))


def decisions(rows, path, protocol):
    cells = rows(path, dataset="grid", method="ae_l2", subset="all", protocol=protocol)
    return [(float(cell["value"]), cell["thresholds"], cell["paper"]) for cell in cells]


def test_the_papers_protocol_judges_areas_and_calibration_peaks(grid, benchmarks, rows, fits):
    assert benchmarks(f"mvtec_table14 mvtec_table15 {ONE}") == 0
    assert decisions(rows, CSV, "paper") == [(1, "50", "0.57"), (1, "50", "0.98")]
    assert decisions(rows, CSV, "calibrated") == [(0.5, "100", ""), (0, "100", "")]
    # The second mark is too small to count as false area.
    assert decisions(rows, "results/mvtec_table15.csv", "paper") == [
        (0.5, "50", ""),
        (0.5, "50", "0.83"),
    ]
    scores = rows("results/mvtec_table14_scores.csv")
    assert [x["area_score"] for x in scores if x["split"] == "calibration"] == ["50"] * 9
    assert [x["area_score"] for x in scores[-2:]] == ["50", "51"]
    assert "`working_size` 128 (256)" in PAGE.read_text()

    assert benchmarks(f"mvtec_table14 {ONE} --budget full --set minimum_area=0.0009") == 0
    assert decisions(rows, CSV, "paper")[0][0] == 0.5
    assert "has: `minimum_area` 0.0009 (0.001)." in PAGE.read_text()


def test_the_rule_needs_a_held_out_image(benchmarks, write_category, rows, fits):
    write_category(Path("data/mvtec/grid"), train=4)
    assert benchmarks(f"mvtec_table14 {ONE}") == 0
    notes = {cell["note"] for cell in rows(CSV, dataset="grid", protocol="paper")}
    assert notes == {"too few images: MVTec's rule needs 5 different good training images"}


def test_offline_the_main_job_leaves_out_only_the_pretrained_row(
    benchmarks, write_category, rows, fits, monkeypatch
):
    def refuse(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    method = dataclasses.replace(METHODS["cnn_dict"], weights=PublishedWeights("someone/small", ""))
    monkeypatch.setitem(METHODS, "cnn_dict", method)
    write_category(Path("data/mvtec/grid"), good=1, defective=1)
    assert benchmarks("mvtec_table14 --data_dir data --seeds 0 --output_dir results") == 0
    cells = rows(CSV, dataset="grid", protocol="paper", metric="good_accuracy", subset="all")
    assert [c["method"] for c in cells if c["paper"]] == [*published.METHODS, *published.BASELINES]
    assert [(c["method"], c["note"][:8]) for c in cells if not c["value"]] == [
        ("cnn_dict", "not run:")
    ]
    assert benchmarks("mvtec_table14 --data_dir data --methods sae,cnn_dict") == 1


def test_a_setting_that_suits_only_the_papers_models_leaves_the_baselines_out(write_category):
    def refusals(*more):
        request = cli.parse(["--data_dir=grid", "--set=stride=40", *more], [TABLE_14.id])
        return {x.row.method for x in make_plans([TABLE_14], request)[0].experiments if x.refusal}

    write_category(Path("grid"))
    assert refusals() == {"anogan", "cnn_dict"}
    with pytest.raises(FlawbenchError, match="for anogan, stride"):
        refusals("--methods=anogan")


def test_nanofiber_gets_baselines_only_on_request(write_nanotwice):
    def methods(*more):
        request = cli.parse(["--data_dir=n", *more], [TABLE_14.id])
        return {line.row.method for line in make_plans([TABLE_14], request)[0].experiments}

    write_nanotwice(Path("n"))
    assert methods() == {*published.METHODS, "repair"}
    assert methods("--methods=anogan") == {"anogan"}
