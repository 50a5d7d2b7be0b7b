"""Folders in another layout get the one that is needed, in one line."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks import cli
from benchmarks.regression import command as regression
from benchmarks.run import data_selection
from data_pipelines.datasets.catalogue import DATA_SETS
from data_pipelines.datasets.data_set import DataSet


@pytest.fixture
def write_folders(write_image):
    def write(root, folders):
        for folder in folders.split():
            write_image(Path(root, folder, "0.png"), np.zeros((8, 8), np.uint8))

    return write


@pytest.mark.parametrize(
    "folders", ["ok bad", "train test", "train test/good", "test/good test/cut"]
)
@pytest.mark.parametrize("arguments", ["mvtec_table14", "leaderboard", "--categories widget"])
def test_a_users_folder(benchmarks, write_folders, capsys, folders, arguments):
    write_folders("data/widget", folders)
    assert benchmarks(f"--data_dir data {arguments}") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert all(x in line for x in ("/train/good/, ", "/test/good/ and", "/ground_truth/<kind"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "carpet/train/good/"),
        ("dagm_table1", "/Train/ and"),
        ("kolektor_table6", "kos01/"),
        ("nanofiber_table1", "Anomalous/images/"),
    ],
)
def test_the_layout_is_that_of_the_tables_own_set(
    benchmarks, write_folders, capsys, arguments, words
):
    write_folders("data", "photos")
    assert benchmarks(f"--data_dir data {arguments}") == 1
    assert words in capsys.readouterr().err


def test_every_data_set_has_its_layout_spelt_out():
    assert all(x.layout != DataSet.layout for x in DATA_SETS)


def test_a_misfit_beside_sound_data_is_named(benchmarks, write_folders, write_category, capsys):
    write_category(Path("data/mvtec/carpet"))
    write_folders("data/mvtec/grid", "train test")
    assert benchmarks("grid_table3 --data_dir data") == 0
    assert "grid is in an unknown layout; the layout needed" in capsys.readouterr().out


def test_a_misfit_in_the_default_folder_is_named_before_the_demo(write_folders, capsys):
    request = cli.parse([], [])
    write_folders(request.data_dir, "photos")
    assert data_selection.select(request, []) == {}
    assert "<category>/train/good/" in capsys.readouterr().out


def test_the_regression(write_folders, capsys):
    write_folders("data", "photos")
    assert regression.main(["--data_dir", "data"]) == 1
    assert "<category>/train/good/" in capsys.readouterr().err
