"""The second paper's tables, with a stand-in for the network whose log-odds follow brightness."""

import dataclasses
import functools
import re
from pathlib import Path

import cv2
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import cli, published
from benchmarks.aggregate.predictions import most_accurate
from benchmarks.tables import TABLES
from classifiers.tsdnet.scoring import scores_of_windows
from classifiers.tsdnet.training import TsdnetState
from data_pipelines.datasets.demo import sets
from data_pipelines.transforms.patches import patch_origins
from flawbench_core.method import Usage
from inspection.registry import METHODS
from inspection.training.loop import TrainingLoop

RESULTS = Path("results")
ONE = "--data_dir data --methods tsdnet --seeds 0 --output_dir results"
TRAIN = [(20 + level, False) for level in range(45)] + [(200, True), (201, True)]
TEST = [(10, False), (90, False), (150, False), (80, True), (160, True), (170, True), (180, True)]


@pytest.fixture
def fits(monkeypatch):
    """A window's log-odds are its brightest pixel less 100. Lists the arguments of each fit."""
    calls = []

    def fit(config, images, key, loop):
        if isinstance(loop, TrainingLoop):
            calls.append((config, images))
        return TsdnetState({}, Usage(len(images.defective), len(images.good), 2**24 + 1, 2**25 + 2))

    def score(config, state, image):
        levels, size, stride = (
            np.rint(255 * np.asarray(image)[..., 0]),
            config.patch_size,
            config.stride,
        )
        origins = patch_origins(*levels.shape, size=size, stride=stride).reshape(-1, 2)
        peaks = np.array([levels[y : y + size, x : x + size].max() for y, x in origins])
        chunks = [jnp.asarray(peaks - 100)]
        return scores_of_windows(
            chunks, shape=levels.shape, size=size, stride=stride, rule=config.rule
        )

    for name in published.TSDNET_METHODS:
        monkeypatch.setitem(METHODS, name, dataclasses.replace(METHODS[name], fit=fit, score=score))
    return calls


@pytest.fixture
def class8(write_dagm):
    return write_dagm(Path("data/dagm/Class8"), train=TRAIN, test=TEST)


@pytest.fixture
def values(rows):
    def read(table, **wanted):
        cells = rows(RESULTS / f"{table}.csv", **{"subset": "all"} | wanted)
        return {cell["metric"]: float(cell["value"] or "nan") for cell in cells}

    return read


def test_table_3_under_each_protocol(class8, benchmarks, fits, rows, values):
    assert benchmarks("dagm_table3 --data_dir data") == 0
    table = functools.partial(values, "dagm_table3", dataset="Class8")
    # A count can't go below one window, and can't tell 150 from 160. The log-odds can.
    assert table(method="tsdnet", protocol="oracle") == pytest.approx(
        {"tpr": 3 / 4, "tnr": 2 / 3, "accuracy": 5 / 7}
    )
    assert table(method="tsdnet_fused", protocol="oracle") == pytest.approx(
        {"tpr": 3 / 4, "tnr": 1, "accuracy": 6 / 7}
    )
    assert table(method="tsdnet", protocol="calibrated") == pytest.approx(
        {"tpr": 1, "tnr": 1 / 3, "accuracy": 5 / 7}
    )
    assert table(method="tsdnet", protocol="") == pytest.approx(
        {"image_auroc": 10 / 12, "average_precision": (3 + 4 / 6) / 4}
    )
    cells = rows(RESULTS / "dagm_table3.csv", method="tsdnet", metric="tpr", subset="all")
    assert {(c["protocol"], c["paper"]) for c in cells if c["value"]} == {
        ("oracle", "0.965"),
        ("calibrated", ""),
    }
    assert {c["note"][:7] for c in cells if c["dataset"] != "Class8"} == {"not run"}
    assert {
        (c["value"], c["note"][:7]) for c in rows(RESULTS / "dagm_table3.csv", dataset="total")
    } == {("", "not run")}
    page = (RESULTS / "dagm_table3.md").read_text()
    assert re.search(r"\| Class8 +\| \*\*75.0%\*\* 3/4 \S+ +\| 100% +\| \*\*75.0%.*\| 96.5% ", page)
    assert "Racki's CNN, published only" in page
    pictures = list(RESULTS.glob("figures/local/*.jpg"))
    assert len(pictures) == 3
    assert all(cv2.imread(path).std() > 10 for path in pictures)


def test_counts_and_totals_over_the_chosen_classes(
    class8, write_dagm, benchmarks, fits, rows, values
):
    write_dagm(Path("data/dagm/Class1"), train=TRAIN[-6:], test=TEST[:1] + TEST[-2:])
    assert benchmarks(f"dagm_table1 dagm_table2 dagm_table4 --categories class1,CLASS8 {ONE}") == 0
    assert len(fits) == 2
    assert (
        "| Train            | **2 / 4** | **2 / 45** | **4 / 49** |"
        in (RESULTS / "dagm_table1.md").read_text()
    )
    assert values("dagm_table2", dataset="total") == {
        "defective_windows": 4,
        "good_windows": 4 + 36,
    }
    pixels = values("dagm_table4", dataset="Class8", method="tsdnet", protocol="")
    assert pixels == {"training_pixels": 2**24 + 1, "source_pixels": 2**25 + 2, "pixel_ratio": 2}
    (total,) = rows(RESULTS / "dagm_table4.csv", dataset="total")
    assert (total["value"], total["n"], total["paper"]) == ("0.8", "10", "")


def test_each_fold_is_judged_by_its_own_model_and_threshold(
    write_kolektor, benchmarks, fits, rows, values
):
    write_kolektor(Path("data/kolektor"), range(2, 26), images=4)
    small = "--set working_height=128"
    assert benchmarks(f"kolektor_table6 {ONE} {small}") == 0
    assert [len(images.defective) for _, images in fits] == [13, 13, 13, 14]
    assert {(config.symmetries, images.masks[0].shape) for config, images in fits} == {
        (4, (128, 128))
    }
    scores = rows(RESULTS / "kolektor_table6_scores.csv")
    files, false_alarms = [], 0
    for fold in "123":
        held, test = (
            [r for r in scores if (r["fold"], r["split"]) == (fold, split)]
            for split in ("calibration", "test")
        )
        assert not {r["file"][:5] for r in held} & {r["file"][:5] for r in test}
        threshold = max(float(row["score"]) for row in held)
        false_alarms += sum(float(r["score"]) > threshold for r in test if r["kind"] == "good")
        files += [row["file"] for row in test]
    assert len(files) == len(set(files)) == 96
    calibrated = values("kolektor_table6", protocol="calibrated")
    assert (calibrated["tp"], calibrated["fn"], calibrated["fp"]) == (24, 0, false_alarms)
    assert calibrated["precision"] == pytest.approx(24 / (24 + false_alarms))
    cells = rows(RESULTS / "kolektor_table6.csv", protocol="paper", metric="fp")
    assert [(c["subset"], c["value"], c["paper"]) for c in cells] == [
        *((subset, "0", "") for subset in ("all", "even", "odd")),
        ("paper_split", "0", "0"),
    ]


def test_table_5_counts_areas_of_more_than_three_windows(
    write_image, benchmarks, fits, rows, values
):
    """A speck in a corner lies in one window. One further in lies in 16."""
    for number in range(3):
        image, mask = np.full((2, 256, 640), number, np.uint8) * np.uint8([[[1]], [[0]]])
        image[0, 0] = image[128, 250] = image[128, 530] = 255
        mask[0, 0] = mask[128, 250] = 255
        write_image(Path(f"data/SDI/{number}.bmp"), image)
        write_image(Path(f"data/SDI/{number}.png"), mask)
    assert benchmarks(f"micro_surface_table5 {ONE}") == 0
    table = values("micro_surface_table5", dataset="SDI", protocol="paper")
    assert table == {"tp": 3, "fp": 3, "fn": 3, "recall": 0.5, "precision": 0.5}
    notes = {
        c["note"][:7] for c in rows(RESULTS / "micro_surface_table5.csv", protocol="calibrated")
    }
    assert notes == {"too few", "not run"}


def test_the_ablation_changes_one_setting_a_row(class8, benchmarks, fits, rows):
    assert benchmarks("tsdnet_ablation --data_dir data") == 0
    cells = rows(
        RESULTS / "tsdnet_ablation.csv", dataset="Class8", metric="image_auroc", subset="all"
    )
    assert [cell["variant"].partition("=")[0] for cell in cells] == [
        *(
            "",
            "bands",
            "mining_rounds",
            "defect_windows",
            "head",
            "rule",
            "learning_rate",
            "wavelet",
        ),
        *("", "defective_images", "defective_images", "defective_images"),
    ]
    assert len({config for config, _ in fits}) == 12


def test_an_absent_set_reads_not_run_beside_other_data(class8, benchmarks, fits, rows):
    assert benchmarks("micro_surface_table5 kolektor_table6 --data_dir data") == 0
    (note,) = {c["note"] for c in rows(RESULTS / "micro_surface_table5.csv", dataset="SDI")}
    assert note.startswith("not run")
    assert "--download" not in note


def test_with_no_id_each_table_takes_only_its_kind_of_data_and_method(
    class8, write_category, benchmarks, fits
):
    write_category(Path("data/mvtec/grid"))
    assert (
        benchmarks("--data_dir data --categories grid,class8 --methods tsdnet_raw --output_dir o")
        == 0
    )
    made = {path.stem for path in Path("o").glob("*table?.md")}
    assert made == {"grid_table3", *(f"dagm_table{number}" for number in (1, 2, 3, 4))}


def test_with_no_data_the_tables_run_on_the_labelled_demo_sets(benchmarks, fits, rows, monkeypatch):
    monkeypatch.setattr(
        sets,
        "write_halves",
        functools.partial(sets.write_halves, train=(2, 2), test=(2, 2)),
    )
    monkeypatch.setattr(sets, "write_parts", functools.partial(sets.write_parts, parts=3))
    assert (
        benchmarks("dagm_table1 dagm_table4 kolektor_table6 --methods tsdnet --output_dir o") == 0
    )
    for table, name in (
        ("dagm_table1", "labelled"),
        ("dagm_table4", "labelled"),
        ("kolektor_table6", "parts"),
    ):
        cells = rows(f"o/demo/{table}.csv")
        assert {(c["dataset"], c["paper"], c["synthetic"]) for c in cells} == {
            (f"demo_{name}", "", "true")
        }
        assert "published" not in Path(f"o/demo/{table}.md").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--categories class8 --set wavelet=db99", "unknown wavelet 'db99'"),
        ("--categories grid", r"defective images with masks, and data.mvtec.grid has none"),
        ("--categories class1", r"defective images with masks, and data.dagm.Class1 has none"),
        ("--categories class2", r"Class2.Train.Label.0002_label.PNG is empty"),
        ("--categories class3", r"Class3.Train.0002.PNG is defective, but has no mask"),
    ],
)
def test_bad_input_is_refused_before_training(
    write_dagm, write_category, write_image, benchmarks, fits, capsys, arguments, words
):
    write_category(Path("data/mvtec/grid"))
    for number, train in ((1, TRAIN[:2]), (2, TRAIN[-3:]), (3, TRAIN[-3:]), (8, TRAIN[-3:])):
        write_dagm(Path(f"data/dagm/Class{number}"), train=train, test=TEST[2:4])
    write_image(Path("data/dagm/Class2/Train/Label/0002_label.PNG"), np.zeros((128, 128), "B"))
    Path("data/dagm/Class3/Train/Label/0002_label.PNG").unlink()
    assert benchmarks(f"dagm_table3 --data_dir data {arguments}") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(words, line)
    assert (fits, RESULTS.exists()) == ([], False)


@given(st.lists(st.tuples(st.integers(-6, 12), st.booleans()), min_size=1), st.booleans())
def test_no_threshold_beats_the_oracles(images, whole):
    scores, defective = np.array([s / 2 for s, _ in images]), np.array([d for _, d in images])
    best = most_accurate(scores, defective, whole=whole)
    candidates = np.arange(8) if whole else np.arange(-4, 8, 0.25)
    assert ((scores > best) == defective).sum() == max(
        ((scores > c) == defective).sum() for c in candidates
    )
    assert not whole or best in candidates


def test_faults_in_other_sets_stop_only_the_tables_that_name_them(
    write_category, write_kolektor, write_image, benchmarks, fits, rows, capsys
):
    write_category(Path("data/mvtec/grid"))
    write_image(Path("data/micro_surface/SDI/1.bmp"), np.eye(8, dtype="B"))
    assert (
        benchmarks("--data_dir data --methods tsdnet --set batch_size=2 --output_dir results") == 0
    )
    assert rows(RESULTS / "micro_surface_table5.csv")[0]["note"].startswith("not run")
    assert benchmarks("micro_surface_table5 --data_dir data") == 1
    for name in ("KolektorSDD", "KolektorSDD-boxes"):
        write_kolektor(Path("data", name), range(3))
    assert benchmarks("grid_table3 --data_dir data") == 0
    assert benchmarks("kolektor_table6 --data_dir data") == 1
    first, second = capsys.readouterr().err.splitlines()
    assert "1.bmp has no mask" in first
    assert "hold kolektor; keep one" in second


def test_a_runs_folder_names_the_methods_of_both_papers(class8, fits):
    arguments = "--data_dir data --methods sae,tsdnet_raw --categories class8,carpet"
    assert cli.main([table for table in TABLES if not table.takes_any], arguments.split()) == 0
    (folder,) = RESULTS.glob("runs/*")
    assert "sae,tsdnet_raw" in folder.name
