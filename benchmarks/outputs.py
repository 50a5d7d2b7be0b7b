"""Where a table's files go, and the checks that keep them from harming anything."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import csv_format, markdown
from benchmarks.figures import drawing
from benchmarks.file_names import safe_name
from benchmarks.flags import Request
from benchmarks.plan import Plan
from data_pipelines import atomic
from data_pipelines.errors import FlawbenchError

_DEFAULT_FOLDER = Path("results")
CHANGED_RUNS = "runs"
# A figure's signature follows its format's own header.
_HEADER_BYTES = 256


class TableFiles(NamedTuple):
    markdown: Path
    cells: Path
    scores: Path


def table_files(folder: Path, table_id: str) -> TableFiles:
    return TableFiles(*(folder / f"{table_id}{end}" for end in (".md", ".csv", "_scores.csv")))


def is_signed(path: Path, signature: str) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return signature.encode() in file.read(_HEADER_BYTES)


def _require_apart(output: Path, data: Path) -> None:
    first, second = output.resolve(), data.resolve()
    if first.is_relative_to(second) or second.is_relative_to(first):
        raise FlawbenchError(
            f"the output folder {output} overlaps the data in {data}; choose another --output_dir"
        )


def _require_ours(path: Path, signature: str) -> None:
    if os.path.lexists(path) and not is_signed(path, signature):
        raise FlawbenchError(
            f"{path} was not written by flawbench; move it, or choose another --output_dir"
        )


def check_folders(request: Request) -> None:
    """The checks that need no data, so that they come before a long download."""
    atomic.require_writable(request.output_dir or _DEFAULT_FOLDER, "output")
    atomic.require_writable(request.cache_dir, "cache")


def _run_name(plans: Sequence[Plan]) -> str:
    """A folder name that tells this run from others; empty for the default run."""
    changes = [change for plan in plans for change in plan.changes]
    # `--methods` may leave each table with other rows. Together they name the run.
    named = (text.split(",") for flag, text in changes if flag == "methods")
    methods = ",".join(dict.fromkeys(itertools.chain(*sorted(named, key=len, reverse=True))))
    kept = dict.fromkeys((flag, methods if flag == "methods" else text) for flag, text in changes)
    return safe_name("+".join(f"seeds={text}" if flag == "seeds" else text for flag, text in kept))


def claim_folder(plans: Sequence[Plan], request: Request) -> Path:
    """The folder for all the tables, once it is clear that writing them is possible and safe."""
    name = _run_name(plans)
    folder = request.output_dir or (
        _DEFAULT_FOLDER / CHANGED_RUNS / name if name else _DEFAULT_FOLDER
    )
    if plans[0].data.synthetic:
        folder /= "demo"
    else:
        roots = [category.root for plan in plans for category in plan.data.loaded.values()]
        for data in (request.data_dir, *roots):
            _require_apart(folder, data)
    atomic.require_writable(folder, "output")
    for plan in plans:
        files = table_files(folder, plan.table.id)
        _require_ours(files.markdown, markdown.SIGNATURE)
        _require_ours(files.cells, csv_format.CELLS_SIGNATURE)
        _require_ours(files.scores, csv_format.SCORES_SIGNATURE)
        for figures in (drawing.SHARED, drawing.LOCAL) if plan.table.figures else ():
            atomic.require_writable(folder / figures, "output")
            for path in (folder / figures).glob(f"{plan.table.id}_*"):
                _require_ours(path, drawing.SIGNATURE)
    return folder
