"""Where a table's files go, and the checks that keep them from harming anything."""

import os
from pathlib import Path
from typing import NamedTuple

from benchmarks import csv_format, markdown
from benchmarks.flags import Request
from benchmarks.plan import Plan
from data_pipelines import atomic
from data_pipelines.errors import FlawbenchError

_DEFAULT_FOLDER = Path("results")


class Outputs(NamedTuple):
    markdown: Path
    cells: Path
    scores: Path


def _require_apart(output: Path, data: Path) -> None:
    first, second = output.resolve(), data.resolve()
    if first.is_relative_to(second) or second.is_relative_to(first):
        raise FlawbenchError(
            f"the output folder {output} overlaps the data in {data}; choose another --output_dir"
        )


def _require_ours(path: Path, signature: str) -> None:
    if not os.path.lexists(path):
        return
    if path.is_file():
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            if file.read(len(signature)) == signature:
                return
    raise FlawbenchError(
        f"{path} was not written by flawbench; move it, or choose another --output_dir"
    )


def check_folders(request: Request) -> None:
    """The checks that need no data, so that they come before a long download."""
    atomic.require_writable(request.output_dir or _DEFAULT_FOLDER, "output")
    atomic.require_writable(request.cache_dir, "cache")


def claim_outputs(plan: Plan, request: Request) -> Outputs:
    """The files to write, once it is clear that writing them is possible and safe."""
    folder = request.output_dir or (
        _DEFAULT_FOLDER / "runs" / plan.name if plan.name else _DEFAULT_FOLDER
    )
    if plan.data.synthetic:
        folder /= "demo"
    else:
        for data in (request.data_dir, *(category.root for category in plan.data.loaded.values())):
            _require_apart(folder, data)
    atomic.require_writable(folder, "output")
    outputs = Outputs(*(folder / f"{plan.table.id}{end}" for end in (".md", ".csv", "_scores.csv")))
    _require_ours(outputs.markdown, markdown.SIGNATURE)
    _require_ours(outputs.cells, csv_format.CELLS_SIGNATURE)
    _require_ours(outputs.scores, csv_format.SCORES_SIGNATURE)
    return outputs
