"""No run loses a computed cell unless it is told to, and none loses its own work."""

import dataclasses
import shutil
from pathlib import Path

import pytest

from benchmarks.torch_baselines import optional
from flawbench_core.errors import FlawbenchError
from inspection.registry import METHODS

pytestmark = pytest.mark.usefixtures("fits")

PARTIAL = Path("results/runs/partial")
TABLE = "mvtec_table14 --data_dir data --output_dir results"


def files_in(folder):
    below = (
        path for path in Path(folder).rglob("*.*") if path.relative_to(folder).parts[0] != "runs"
    )
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in below}


@pytest.fixture
def computed(rows):
    return lambda path, column: {cell[column] for cell in rows(path) if cell["value"]}


@pytest.fixture
def data(write_category):
    for name in ("carpet", "grid"):
        write_category(Path("data/mvtec", name), good=1, defective=1)


def test_other_classes_go_elsewhere_and_lose_nothing_there(
    benchmarks, write_dagm, computed, capsys
):
    specks = [(9, False), (200, True)]

    def run_with_only(name):
        shutil.rmtree("data", ignore_errors=True)
        write_dagm(Path("data/dagm", name), train=specks, test=specks, size=16)
        assert benchmarks("dagm_table1 --data_dir data") == 0
        return capsys.readouterr().out

    assert "Kept" not in run_with_only("Class8")
    earlier = files_in("results")
    said = run_with_only("Class2")
    assert all(x in said for x in (str(PARTIAL / "dagm_table1.md"), "no Class8 data", "--replace"))
    run_with_only("Class3")
    run_with_only("Class2")
    assert files_in("results") == earlier
    assert {x.parent.name: computed(x, "dataset") for x in PARTIAL.parent.glob("*/*.csv")} == {
        "partial": {"Class2"},
        "partial-2": {"Class3"},
    }
    assert "(dagm_table1.md)" in (PARTIAL / "README.md").read_text()


@pytest.mark.parametrize("narrower", ["--methods sae", "--categories grid", "--seeds 0"])
def test_a_narrower_run_spares_a_fuller_table(data, benchmarks, narrower):
    fuller = f"{TABLE} --methods sae,iae --seeds 0,1"
    assert benchmarks(fuller) == 0
    earlier = files_in("results")
    assert benchmarks(f"{fuller} {narrower}") == 0
    assert files_in("results") == earlier
    assert files_in(PARTIAL).keys() == earlier.keys()


def test_a_fuller_run_replaces_a_narrower_table(data, benchmarks, computed):
    for methods in ("sae", "sae,iae"):
        assert benchmarks(f"{TABLE} --methods {methods} --seeds 0") == 0
    assert computed("results/mvtec_table14.csv", "method") == {"sae", "iae"}
    assert not PARTIAL.exists()


def test_a_row_that_fails_leaves_the_others_written(data, benchmarks, computed, monkeypatch):
    def fail(*arguments):
        raise FlawbenchError("training diverged")

    command = f"{TABLE} --categories grid --methods sae,iae --seeds 0"
    assert benchmarks(command) == 0
    monkeypatch.setitem(METHODS, "sae", dataclasses.replace(METHODS["sae"], fit=fail))
    assert benchmarks(f"{command} --cache_dir empty") == 1
    assert computed("results/mvtec_table14.csv", "method") == {"sae", "iae"}
    assert computed(PARTIAL / "mvtec_table14.csv", "method") == {"iae"}


def test_parity_without_pytorch(benchmarks, write_dagm, computed, monkeypatch, capsys):
    def missing(name):
        raise FlawbenchError(optional.MISSING)

    specks = [(9, False), (200, True)]
    write_dagm(Path("data/dagm/Class8"), train=specks, test=[(8, False), (199, True)])
    command = "tsdnet_parity --data_dir data --seeds 0 --output_dir results"
    assert benchmarks(command) == 0
    monkeypatch.setattr(optional, "twin_method", missing)
    assert benchmarks(command) == 0
    assert "PyTorch is not installed" in capsys.readouterr().out.partition("would lose")[2]
    assert computed("results/tsdnet_parity.csv", "variant") == {"", "pytorch"}
    assert computed(PARTIAL / "tsdnet_parity.csv", "variant") == {""}


def test_replacing_on_purpose_takes_the_earlier_scores_and_figures_too(data, benchmarks):
    command = "carpet_table9 --data_dir data --methods sae --output_dir results"
    assert benchmarks(command) == 0
    shutil.copy(
        "results/figures/carpet_table9_carpet_roc.png", "results/figures/carpet_table9_kept.png"
    )
    shutil.rmtree("data/mvtec/carpet")
    assert benchmarks(f"{command} --replace") == 0
    names = {"README.md", "carpet_table9.md", "carpet_table9.csv", "figures/carpet_table9_kept.png"}
    assert files_in("results").keys() == names
    assert "not run" in Path("results/README.md").read_text()


def test_a_users_file_in_the_other_folder_is_passed_by(data, benchmarks):
    assert benchmarks("carpet_table2 --data_dir data") == 0
    PARTIAL.mkdir(parents=True)
    (PARTIAL / "carpet_table2.md").write_text("mine")
    shutil.rmtree("data/mvtec/carpet")
    assert benchmarks("carpet_table2 --data_dir data") == 0
    assert files_in(PARTIAL) == {"carpet_table2.md": b"mine"}
    assert Path("results/runs/partial-2/carpet_table2.md").exists()
