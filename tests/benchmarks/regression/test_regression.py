import math
import statistics
from pathlib import Path

import pytest

from benchmarks.regression import command, expectations, fixed, memoriser
from benchmarks.regression.expectations import Case, Expectation
from data_pipelines.datasets.loaders.mvtec import MVTEC
from inspection.registry import METHODS
from inspection.training import preparation


@pytest.fixture
def regression(monkeypatch, capsys):
    """Runs the command on one case, whose figure is a function of the seed."""

    def run(figure, *arguments, method="sae"):
        case = Case("retrained", "demo", method, lambda seed: {"aupro": figure(seed)})
        monkeypatch.setattr(command, "on_demo_sets", lambda *_: [case])
        status = command.main(["--expectations", "expected.csv", *arguments])
        return status, " ".join("".join(capsys.readouterr()).split())

    return run


def test_the_tolerance_is_six_deviations_over_the_seeds(regression, rows):
    assert regression(lambda seed: 0.5 + seed / 100, "--update")[0] == 0
    (row,) = rows("expected.csv")
    assert float(row["expected"]) == 0.52
    assert float(row["tolerance"]) == pytest.approx(6 * statistics.stdev(range(5)) / 100, rel=1e-3)
    assert regression(lambda seed: 0.61)[0] == 0
    status, printed = regression(lambda seed: 0.62)
    assert status == 1
    assert "aupro 0.52 0.62 0.09487 MOVED" in printed


@pytest.mark.parametrize("figure", [lambda seed: math.nan, lambda seed: 1 / 0])
def test_a_failure_is_no_pass_and_never_an_expectation(regression, figure):
    regression(lambda seed: 0.5, "--update")
    before = Path("expected.csv").read_text()
    assert regression(figure)[0] == regression(figure, "--update")[0] == 1
    assert Path("expected.csv").read_text() == before


def test_an_update_keeps_the_cases_that_did_not_run(regression, rows):
    regression(lambda seed: 0.5, "--update")
    status, printed = regression(lambda seed: 0.5, method="iae")
    assert (status, "expects nothing of iae" in printed) == (1, True)
    regression(lambda seed: 0.7, "--update", method="iae")
    assert [row["expected"] for row in rows("expected.csv")] == ["0.7", "0.5"]


def test_an_update_names_a_figure_that_is_no_longer_measured(regression):
    regression(lambda seed: 0.5, "--update")
    path = Path("expected.csv")
    path.write_text(path.read_text().replace("aupro", "gone"))
    assert "sae gone 0.5" in regression(lambda seed: 0.5, "--update")[1]


def test_a_users_own_file_is_not_taken_for_expectations(regression):
    Path("expected.csv").write_text("mine\n")
    assert regression(lambda seed: 0.5, "--update")[0] == 1
    assert Path("expected.csv").read_text() == "mine\n"


def test_every_method_has_committed_expectations():
    keys = expectations.read(expectations.COMMITTED)
    assert {key.method for key in keys if key.kind == "retrained"} == set(METHODS)
    assert {key.method for key in keys if key.kind == "fixed"} == set(fixed.MODELS)


def test_the_memoriser_notices_calibration_on_fitted_images(write_category, monkeypatch):
    holding_out, _ = memoriser.cases(MVTEC.load("grid", write_category(Path("grid"), train=45)))
    assert holding_out.measure(0)["of_them_memorised"] == 0
    hold_out = preparation.hold_out
    monkeypatch.setattr(
        preparation, "hold_out", lambda files, seed: hold_out(files, seed)._replace(train=files)
    )
    assert not Expectation(0, 0, 0).holds(holding_out.measure(0)["of_them_memorised"])
