"""A table's two CSV files: its cells, and the per-image scores that they come from."""

import csv
import dataclasses
import io
from collections.abc import Iterable, Iterator, Sequence

from benchmarks.cells import Cell, Outcomes
from benchmarks.runs import Job, Run
from data_pipelines.category import GOOD

# The leading columns. They never change, and they mark a file as ours.
CELLS_SIGNATURE = "dataset,subset,method,protocol,metric,value,low,high,n,paper,seeds,budget,"
SCORES_SIGNATURE = "dataset,method,seed,split,file,kind,half,score,map_mean"


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return " ".join(map(_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.7g}"
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return "" if value is None else str(value).replace("\r", "\n")


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(_text, row) for row in rows)
    return buffer.getvalue()


def cells_csv(cells: Iterable[Cell]) -> str:
    return _csv([field.name for field in dataclasses.fields(Cell)], map(dataclasses.astuple, cells))


def _score_rows(job: Job, run: Run) -> Iterator[tuple[object, ...]]:
    category = job.category
    identity = (category.name, job.method_name, job.seed)
    for position, score in zip(run.held_out, run.held_out_scores, strict=True):
        file = category.train[position].path.relative_to(category.root).as_posix()
        yield *identity, "calibration", file, GOOD, None, score, None
    for sample, score, map_mean in zip(category.test, run.scores, run.map_means, strict=True):
        file = sample.image.path.relative_to(category.root).as_posix()
        yield *identity, "test", file, sample.kind, sample.half, score, map_mean


def scores_csv(outcomes: Outcomes) -> str:
    rows = (row for job, run in outcomes if isinstance(run, Run) for row in _score_rows(job, run))
    return _csv(SCORES_SIGNATURE.split(","), rows)
