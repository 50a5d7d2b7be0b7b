import shutil
from pathlib import Path

import pytest

from benchmarks.aggregate.table_metrics import METRICS
from benchmarks.recheck import readme
from benchmarks.recheck.command import main
from benchmarks.recheck.scores import FORMULAS

ROOT = Path(__file__).parents[3]


def change(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


@pytest.fixture
def table(fits, table14, write_category):
    write_category(Path("data/grid"), train=45)
    assert table14("--data_dir", "data", "--methods", "sae", "--output_dir", "out") == 0
    return Path("out/mvtec_table14")


def test_every_metric_of_the_test_images_has_a_formula():
    of_images = {name for name, x in METRICS.items() if x.style not in ("size", "setting", "gain")}
    assert of_images <= set(FORMULAS)


@pytest.mark.parametrize(
    ("ending", "old", "new", "message"),
    [
        (".csv", "image_auroc,1,", "image_auroc,0.999,", "has value 0.999, but the scores give 1"),
        ("_scores.csv", "cut,even,255,", "cut,even,2,", "defect_accuracy has value 1.0, but"),
        ("_scores.csv", "good,,59,", "good,,300,", "calibrated defect_accuracy has value"),
        (".md", "**100.0%** 4/4", "**99.0%** 4/4", "shows **99.0%** 4/4"),
        (".md", "| SAE ", "| IAE ", "for IAE, and its CSV does not"),
        (".csv", "image_auroc,1,", "image_auroc,one,", "not a number"),
    ],
)
def test_a_changed_figure_is_named(table, capsys, ending, old, new, message):
    assert main(["--output_dir", "out"]) == 0
    change(Path(f"{table}{ending}"), old, new)
    assert main(["--output_dir", "out"]) == 1
    assert message in "".join(capsys.readouterr())


def test_an_emptied_csv_fails(table):
    path = Path(f"{table}.csv")
    path.write_text(path.read_text().splitlines()[0])
    assert main(["--output_dir", "out"]) == 1


def test_a_lost_column_of_scores_fails(benchmarks, fits, write_category, capsys):
    write_category(Path("data/grid"), train=45)
    assert benchmarks("mvtec_table15 --data_dir data --methods sae --output_dir results") == 0
    assert main(["--output_dir", "results"]) == 0
    change(Path("results/mvtec_table15_scores.csv"), "half_aupro", "other")
    assert main(["--output_dir", "results"]) == 1
    assert "aupro can't be recomputed" in "".join(capsys.readouterr())


def test_lost_scores_and_an_empty_folder_fail(table):
    Path(f"{table}_scores.csv").unlink()
    assert main(["--output_dir", "out"]) == main(["--output_dir", "data"]) == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [("| `memory` | 1.000 /", "| `memory` | 0.999 /"), ("\n\n", "\n| new | 0.9 |\n")],
)
def test_the_readme_is_held_to_the_results(old, new):
    copy = Path(shutil.copy(ROOT / "README.md", "."))
    assert not list(readme.faults(copy, ROOT / "results"))
    change(copy, old, new)
    assert list(readme.faults(copy, ROOT / "results"))
