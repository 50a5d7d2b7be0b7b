"""Methods and data sets from outside, in the tables, the speed benchmark and the regression."""

import csv
from pathlib import Path

import numpy as np
import pytest

from benchmarks import api
from benchmarks.recheck import command as recheck
from benchmarks.regression import command as regression
from benchmarks.speed import functions, timing
from benchmarks.torch_baselines import optional
from flawbench_core import FlawbenchError

TABLE = "mvtec_table14 --data_dir data --output_dir out --cache_dir cache"
BOTH = f"{TABLE} --methods mine:METHOD --data_sets listed:DATA_SET"
TRAINED = """
from flawbench_core import Stage
import helper

def fit(config, images, key, loop):
    step = lambda x, number: (x | {"mean": x["mean"] + config.window * helper.STEP}, {})
    return loop(Stage("s", (), 1, lambda: {"mean": jnp.zeros(2), "deviation": jnp.ones(2)}, step))

METHOD = Method("Trained", dict.fromkeys(BUDGETS, Config()), fit, score)
OTHER = dataclasses.replace(METHOD, title="Other", score=lambda c, s, x: score(c, s, x / 2))
"""


@pytest.fixture(autouse=True)
def modules(write_modules, example):
    def write(old="", new=""):
        files = {"mine.py": example("my_method.py"), "listed.py": example("my_data_set.py")}
        write_modules({name: text.replace(old, new) for name, text in files.items()})

    write()
    return write


@pytest.fixture(autouse=True)
def tiles(write_image, surface):
    root, lines = Path("data/Tiles"), [("image", "split", "kind", "mask")]
    for number in range(14):
        image = surface(number, shape=(32, 40), spot=(9, 9) if number > 11 else None)
        write_image(root / f"{number}.png", image)
        lines.append((f"{number}.png", "train" if number < 10 else "test", "good", ""))
        if number > 11:
            write_image(root / f"m{number}.png", np.uint8(image == 255) * 255)
            lines[-1] = (f"{number}.png", "test", "spot", f"m{number}.png")
    with (root / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(lines)


def test_both_give_a_leaderboard_row(benchmarks, modules, rows):
    modules("    find=find,", '    find=find, terms="By *us*.",')
    assert benchmarks(BOTH.replace("mvtec_table14", "leaderboard")) == 0
    (cell,) = rows("out/leaderboard.csv", metric="image_auroc", subset="all", dataset="Tiles")
    assert (cell["method"], cell["value"]) == ("mine:METHOD", "1")
    page = Path("out/leaderboard.md").read_text()
    assert "| Local statistics " in page
    assert "--data_sets listed:DATA_SET" in page
    assert r"By \*us\*." in page
    modules()
    assert recheck.main(["--output_dir", "out"]) == 0


def test_the_cache_follows_the_code(benchmarks, write_modules, example, rows, capsys):
    def run(step, more="", name="METHOD"):
        helper = f"STEP = {step}"
        write_modules({"mine.py": example("my_method.py") + TRAINED, "helper.py": helper})
        assert benchmarks(f"{BOTH.replace('METHOD', name)} --replace {more}") == 0
        is_cached = "1 of 1 runs are cached" in capsys.readouterr().out
        return is_cached, rows("out/mvtec_table14_scores.csv")[-1]["score"]

    cached, scores = zip(
        run(1),
        run("1  # Why."),
        run(2),
        run(2, "--set window=7"),
        run(2, name="OTHER"),
        strict=True,
    )
    assert cached == (False, True, False, False, False)
    assert len(set(scores)) == 4


def test_a_setting_counts_even_if_the_config_does_not_print_it(benchmarks, modules, capsys):
    modules("int = 9", "int = dataclasses.field(default=9, repr=False)")
    assert benchmarks(BOTH) == benchmarks(f"{BOTH} --set window=3") == 0
    assert capsys.readouterr().out.count("0 of 1 runs are cached") == 2


def test_installed_ones_are_found_and_a_broken_one_stops_nothing(
    benchmarks, install, write_modules, rows, capsys
):
    install(
        "[flawbench.methods]\nlocal = mine:METHOD\n"
        "[flawbench.data_sets]\nlisted = listed:DATA_SET\nbroken = absent:DATA_SET\n"
        "lost = lost:DATA_SET\n"
    )
    lost = "DataSet(title='', find=lambda x: list((x / 'absent').iterdir()), load=print)"
    write_modules({"lost.py": f"from data_pipelines import DataSet\nDATA_SET = {lost}"})
    assert benchmarks(f"{TABLE} --methods local --categories tiles") == 0
    assert rows("out/mvtec_table14.csv", dataset="Tiles", method="local", value="1")
    printed = capsys.readouterr().err
    assert printed.count("set broken is left out") == printed.count("set lost is left out") == 1


def test_objects_go_through_the_python_functions(rows):
    from listed import DATA_SET
    from mine import METHOD

    options = {"data_sets": [DATA_SET], "data_dir": "data", "output_dir": "out", "seeds": [1]}
    (page,) = api.make_tables("mvtec_table14", methods=[METHOD], settings={"window": 5}, **options)
    assert "--set window=5" in page.read_text()
    assert rows(page.with_suffix(".csv"), method="<local_statistics>", seeds="1", value="1")
    with pytest.raises(FlawbenchError, match="a title of its own"):
        api.make_tables("mvtec_table14", methods=[METHOD, METHOD], **options)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('rglob("labels', 'rglob("other', "holds nothing of the data set 'Images listed"),
        ("(x.resolve().parent.name,", "('Grid',", "the name 'Grid' is taken"),
        ("(x.resolve().parent.name, x.parent)", "x", "pairs of a name and a Path"),
        ('row["kind"]]', '"ok"]', "needs test images of the kind 'good'"),
        ('row["kind"]]', 'row["label"]]', "load failed (listed.py, line "),
        (
            'if row["mask"]:\n                m',
            'if "2" in row["mask"]:\n                m',
            "no mask",
        ),
        ("return read_category", "read_category", "load must return what read_category gives"),
        ("masks[image]", "masks[image.resolve()]", "has a mask or a group, but is not in train"),
        ('== "test"', '== "Test"', "10.png must be for test, or for train"),
        ("train=train, test=test, masks=masks", "train=[], test=test", "has no training images"),
        (
            "masks=masks",
            "groups={str(train[0]): 'a', test['good'][0]: 'a'}",
            "its part a is tested on",
        ),
    ],
)
def test_a_faulty_data_set_gets_one_line(benchmarks, modules, capsys, old, new, message):
    modules(old, new)
    assert benchmarks(BOTH) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.slow
def test_the_regression_guards_them(modules, rows, capsys, monkeypatch):
    monkeypatch.setattr(regression, "SEEDS", range(2))
    line = ["--methods", "mine:METHOD", "--data_sets", "listed:DATA_SET", "--data_dir", "data"]
    assert regression.main([*line, "--update"]) == 1
    assert "add --expectations" in capsys.readouterr().err
    line += ["--expectations", "mine.csv"]
    assert regression.main([*line, "--update"]) == regression.main(line) == 0
    assert rows("mine.csv", data="Tiles 14 of 40x32", method="mine:METHOD", figure="aupro")
    modules("jnp.linalg.norm(", "-jnp.linalg.norm(")
    assert regression.main(line) == 1
    assert "figures moved" in capsys.readouterr().err


@pytest.mark.slow
def test_the_speed_benchmark_times_a_step_without_a_loss(write_modules, example, rows, monkeypatch):
    trained = TRAINED.replace('"s", (), 1', '"s", (), 2')
    write_modules({"mine.py": example("my_method.py") + trained, "helper.py": "STEP = 1"})
    monkeypatch.setattr(optional, "version", str)
    monkeypatch.setattr(timing, "_TURN_SECONDS", 0)
    monkeypatch.setattr(functions, "threshold_multiotsu", lambda *_, **__: None)
    api.measure_speed(methods=["mine:METHOD"], rounds=1, output_dir="out")
    timed = {row["workload"] for row in rows("out/speed.csv") if row["jax_ms"]}
    assert {"mine:METHOD_inspect", "mine:METHOD_train_step"} <= timed
