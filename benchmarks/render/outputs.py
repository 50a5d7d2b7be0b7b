"""Where a table's files go, and the checks that keep them from harming anything."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.render import csv_files
from benchmarks.render.figures import drawing
from benchmarks.render.keeping import CHANGED_RUNS
from benchmarks.render.text import lines_of, safe_name
from benchmarks.run.plan import Plan
from benchmarks.spec import Request, Table
from data_pipelines.io import atomic
from data_pipelines.io.safety import PAGE_SIGNATURE, is_signed, require_apart, require_ours

DEFAULT_FOLDER = Path("results")


class TableFiles(NamedTuple):
    markdown: Path
    cells: Path
    scores: Path


def table_files(folder: Path, table_id: str) -> TableFiles:
    return TableFiles(*(folder / f"{table_id}{end}" for end in (".md", ".csv", "_scores.csv")))


def check_folders(request: Request) -> None:
    """The checks that need no data, so that they come before a long download."""
    atomic.require_writable(request.output_dir or DEFAULT_FOLDER, "output")
    atomic.require_writable(request.cache_dir, "cache")


def _run_name(plans: Sequence[Plan]) -> str:
    """A folder name that tells this run from others; empty for the default run."""
    changes = [change for plan in plans for change in plan.changes]
    # `--methods` may leave each table with other rows. Together they name the run.
    named = (text.split(",") for flag, text in changes if flag == "methods")
    methods = ",".join(dict.fromkeys(itertools.chain(*sorted(named, key=len, reverse=True))))
    kept = dict.fromkeys((flag, methods if flag == "methods" else text) for flag, text in changes)
    return safe_name("+".join(f"seeds={text}" if flag == "seeds" else text for flag, text in kept))


def _figures(folder: Path, table: Table) -> list[Path]:
    below = (folder / drawing.SHARED, folder / drawing.LOCAL)
    return [path for figures in below for path in figures.glob(f"{table.id}_*")]


def earlier_files(folder: Path, table: Table) -> list[Path]:
    """Those that go with the table as the folder has it. Its page names its figures."""
    files = table_files(folder, table.id)
    page = "\n".join(lines_of(files.markdown)) if files.markdown.exists() else ""
    drawn = (path for path in _figures(folder, table) if is_signed(path, drawing.SIGNATURE))
    return [*files, *(path for path in drawn if f"/{path.name}" in page)]


def require_replaceable(folder: Path, table: Table) -> None:
    """Refuses a folder where the table's files can't be written, or would replace a user's."""
    atomic.require_writable(folder, "output")
    files = table_files(folder, table.id)
    require_ours(files.markdown, PAGE_SIGNATURE)
    require_ours(files.cells, csv_files.CELLS_SIGNATURE)
    require_ours(files.scores, csv_files.SCORES_SIGNATURE)
    if table.figures or table.plots_speed:
        for figures in (drawing.SHARED, drawing.LOCAL):
            atomic.require_writable(folder / figures, "output")
        for path in _figures(folder, table):
            require_ours(path, drawing.SIGNATURE)


def claim_folder(plans: Sequence[Plan], request: Request) -> Path:
    """The folder for all the tables, once it is clear that writing them is possible and safe."""
    name = _run_name(plans)
    folder = request.output_dir or (
        DEFAULT_FOLDER / CHANGED_RUNS / name if name else DEFAULT_FOLDER
    )
    if plans[0].data.synthetic:
        folder /= "demo"
    else:
        roots = [category.root for plan in plans for category in plan.data.loaded.values()]
        for data in (request.data_dir, *roots):
            require_apart(folder, data)
    for plan in plans:
        require_replaceable(folder, plan.table)
    return folder
