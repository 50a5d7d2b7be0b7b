"""Methods that are not built in, and give no more than the contract asks for."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

from benchmarks.recheck import command as recheck
from benchmarks.tables import TABLES

TITLE = "_a|*b* <i> $\\x$"
ODD, TWIN, SUPERVISED = "my.pkg:ODD", "my.pkg:Twin", "my.pkg:Labelled"
REPLACEABLE = [x for x in TABLES if x.rows and not any(row.change for row in x.rows)]
MODULE = f"""
import dataclasses

import jax.numpy as jnp

from data_pipelines.transforms.patches import patch_peaks
from flawbench_core.config import BUDGETS
from flawbench_core.method import Method, Scores, Stage, Windows


@dataclasses.dataclass(frozen=True, slots=True)
class Config:
    working_size: int = 256
    patch_size: int = 128
    stride: int = 128


def untrained(config, images, key, loop):
    return dict()


def trained(config, images, key, loop):
    def step(state, number):
        return state, dict(accuracy=jnp.ones(()), mse=jnp.ones(()))

    return loop(Stage("only", (), 1, lambda: dict(a=jnp.zeros(1)), step))


def brightest(config, state, image):
    peaks = patch_peaks(image[..., 0], size=config.patch_size, stride=config.stride)
    return Scores.of_patches(peaks, image[..., 0])


def by_window(config, state, image):
    scores = brightest(config, state, image)
    return scores._replace(windows=Windows(scores.patches, scores.anomaly_map))


ODD = Method({TITLE!r}, dict.fromkeys(BUDGETS, Config()), untrained, brightest)
Twin = dataclasses.replace(ODD, fit=trained)
Labelled = Method("TSDNet", ODD.budgets, trained, by_window, supervised=True)
"""


@pytest.fixture
def run(benchmarks, write_modules):
    """Makes tables with the named methods, and rechecks them without those."""

    def make(tables, *names):
        write_modules({"my/__init__.py": "", "my/pkg.py": MODULE})
        flags = f"--methods {','.join(names)} --data_dir data --seeds 0 --output_dir out"
        assert benchmarks(f"{tables} {flags}") == 0
        write_modules({})
        assert recheck.main(["--output_dir", "out"]) == 0
        assert "my.pkg" not in sys.modules

    return make


def first_column(page):
    html = MarkdownIt().enable("table").render(Path(page).read_text())
    assert not any(tag in html for tag in ("<i>", "<em>"))
    return list(dict.fromkeys(re.findall(r"<tr>\n<td>(.*)</td>", html)))


def figures_in(page):
    return re.findall(r"figures/[^`)]+", Path(page).read_text())


def test_outside_rows_follow_the_built_in_ones_under_titles_of_their_own(
    run, fits, write_category, rows
):
    write_category(Path("data/mvtec/grid"), good=1, defective=1)
    run("grid_table10 grid_table13 mvtec_table14", TWIN, ODD, "sae")
    shown = TITLE.replace("<i>", "&lt;i&gt;")
    titles = first_column("out/grid_table13.md")[:3]
    assert titles == ["SAE", f"{shown} ({TWIN})", f"{shown} ({ODD})"]

    def said(table, metric):
        cells = rows(f"out/{table}.csv", dataset="grid", subset="all", metric=metric)
        return {cell["method"]: cell["value"] or cell["note"][:9] for cell in cells}

    assert said("grid_table13", "image_auroc") == {"sae": "1", TWIN: "1", ODD: "1"}
    assert said("grid_table10", "patch_auroc") == {"sae": "1", TWIN: "1", ODD: "1"}
    assert said("mvtec_table14", "reconstruction_error")[ODD] == "undefined"


def test_the_leaderboard_and_the_pictures_of_one_outside_method(run, write_category):
    write_category(Path("data/mvtec/grid"), train=45, good=1, defective=1)
    run("leaderboard mvtec_table15", ODD)
    assert first_column("out/leaderboard.md")[0] == TITLE.replace("<i>", "&lt;i&gt;")
    (picture,) = Path("out").rglob("*.jpg")
    assert re.fullmatch(r"mvtec_table15_grid_my\.pkg_ODD\+\w{8}\.jpg", picture.name)
    pages = figures_in("out/mvtec_table15.md") + figures_in("out/leaderboard.md")
    assert (len(pages), figures_in("out/README.md")) == (2, pages)

    page = Path("out/leaderboard.md")
    page.write_text(page.read_text().replace("**1.000**", "**0.999**", 1))
    assert recheck.main(["--output_dir", "out"]) == 1


def test_a_supervised_method_with_a_built_in_title_and_no_threshold(run, write_dagm, rows):
    specks = [(9, False), (200, True)]
    write_dagm(Path("data/dagm/Class8"), train=specks, test=[(8, False), (199, True)])
    run("dagm_table2 dagm_table3", SUPERVISED)
    assert f"| TSDNet ({SUPERVISED})" in Path("out/dagm_table3.md").read_text()
    assert {x["note"][:9] for x in rows("out/dagm_table2.csv", dataset="Class8")} == {"undefined"}
    pictures = figures_in("out/dagm_table3.md")
    assert (len(pictures), figures_in("out/README.md")) == (2, pictures)


@pytest.mark.slow
@pytest.mark.parametrize("table", REPLACEABLE, ids=lambda table: table.id)
def test_every_table_whose_rows_can_be_replaced_takes_outside_methods(
    table, run, write_category, write_nanotwice, write_dagm, write_kolektor, rows
):
    for name in ("carpet", "grid"):
        write_category(Path("data/mvtec", name), train=45, good=2, defective=2)
    write_nanotwice(Path("data/nanotwice"))
    specks = [(level, bool(level > 99)) for level in np.r_[10:56, 200:204]]
    write_dagm(Path("data/dagm/Class8"), train=specks[1:-1], test=[specks[0], specks[-1]])
    write_kolektor(Path("data/kolektor"), range(2, 8))
    names = (ODD, TWIN, SUPERVISED) if table.labelled else (ODD, TWIN)
    run(table.id, *names)
    cells = [cell for cell in rows(f"out/{table.id}.csv") if cell["budget"]]
    assert {cell["method"] for cell in cells} == set(names)
    assert all(cell["value"] or cell["note"] for cell in cells)
    assert figures_in("out/README.md") == figures_in(f"out/{table.id}.md")
