"""A table's two CSV files: a row for each cell, and a row for each image that they follow from."""

import dataclasses
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.aggregate.cell import Cell
from benchmarks.aggregate.table_metrics import METRICS
from benchmarks.run.evaluation import Run
from benchmarks.run.experiment import Experiment
from benchmarks.run.jobs import Job
from benchmarks.run.plan import Plan
from benchmarks.run.schedule import Outcomes
from benchmarks.spec import Protocol
from data_pipelines.datasets.category import GOOD, Sample
from flawbench_core.errors import FlawbenchError
from inspection.metrics.pixel_metrics import AUPRO_LIMIT, Areas, Overlap, area_under_curve
from inspection.report.csv_text import csv_text, read_rows

# The leading columns. They never change, and they mark a file as ours.
CELLS_SIGNATURE = "dataset,subset,method,protocol,metric,value,low,high,n,paper,seeds,budget,"
_PLACE = ("dataset", "method", "variant", "protocol", "metric", "subset")
_KINDS = typing.get_type_hints(Cell)


def cells_csv(cells: Iterable[Cell]) -> str:
    """A cell that several panels show is written once."""
    rows = map(dataclasses.astuple, dict.fromkeys(cells))
    return csv_text([field.name for field in dataclasses.fields(Cell)], rows)


def tally(row: Mapping[str, str]) -> dict[str, int]:
    """A row's cell, and the number of seeds behind its value: 0 without one."""
    name = " ".join(filter(None, map(row.get, _PLACE)))
    return {name: max(1, len(row.get("seeds", "").split())) if row.get("value") else 0}


def _field(name: str, text: str) -> object:
    kind, *_ = typing.get_args(_KINDS[name]) or (_KINDS[name],)
    if typing.get_origin(_KINDS[name]) is tuple:
        return tuple(map(kind, text.replace("'", "").split()))
    if kind in (int, float):
        return kind(text) if text else None
    return text == "true" if kind is bool else text


def read_cells(path: Path) -> list[Cell]:
    """The reverse of `cells_csv`."""
    rows = read_rows(path, columns=("dataset", "subset", "method", "protocol", "metric", "value"))
    try:
        fields: list[dict[str, typing.Any]] = [
            {name: _field(name, text) for name, text in row.items() if name in _KINDS}
            for row in rows
        ]
    except ValueError as error:
        raise FlawbenchError(f"{path} holds a figure that is not a number: {error}") from error
    return [Cell(**own) for own in fields]


# The leading columns. They never change, and they mark a file as ours.
SCORES_SIGNATURE = "dataset,method,seed,split,file,kind,half,score,map_mean"


def _by_protocol(
    experiment: Experiment, by_rule: dict[str, np.ndarray], names: Sequence[str]
) -> Iterator[tuple[str, Sequence[object]]]:
    protocols: tuple[Protocol | None, ...] = (experiment.own_protocol, "calibrated")
    for protocol in filter(None, protocols):
        if (rows := by_rule.get(experiment.rule(protocol))) is not None:
            for name, values in zip(names, rows.T, strict=True):
                yield f"{protocol}_{name}", values.tolist()


def _pixel_columns(
    experiment: Experiment, run: Run, test: Sequence[Sample]
) -> Iterator[tuple[str, Sequence[object]]]:
    """An image's areas are those of its defects against the good pixels of all images, or half."""
    good, defective, regions = np.moveaxis(run.pixel_counts, 1, 0)
    yield "defect_pixels", defective.sum(axis=-1).tolist()
    yield "regions", np.rint(regions.sum(axis=-1)).tolist()
    is_odd = np.array([sample.half == "odd" for sample in test])[:, None]
    of_half = np.where(is_odd, good.sum(axis=0, where=is_odd), good.sum(axis=0, where=~is_odd))
    for prefix, against in (("", good.sum(axis=0)), ("half_", of_half)):
        with np.errstate(invalid="ignore"):
            whole = area_under_curve(against, defective)
            early = area_under_curve(against, regions, limit=AUPRO_LIMIT)
        yield from ((f"{prefix}pixel_auroc", whole.tolist()), (f"{prefix}aupro", early.tolist()))
    yield from _by_protocol(experiment, run.overlaps, Overlap._fields)


def _score_rows(
    experiment: Experiment, job: Job, run: Run, levels: set[str]
) -> Iterator[dict[str, object]]:
    category = job.category
    common = {
        "dataset": experiment.dataset,
        "method": experiment.row.method,
        "seed": job.seed,
        "variant": experiment.variant,
    }
    if experiment.split or len(experiment.folds) > 1:
        number = 1 + [x.category for x in experiment.folds].index(category)
        common["fold"] = (
            f"{experiment.split} {number}".strip()
            if len(experiment.folds) > 1
            else experiment.split
        )
    for index, position in enumerate(run.held_out):
        file = category.train.good[position].path.relative_to(category.root).as_posix()
        scores = {"score": run.held_out_scores[index]}
        if run.held_out_area_scores:
            scores["area_score"] = run.held_out_area_scores[index]
        yield common | {"split": "calibration", "file": file, "kind": GOOD} | scores
    columns: dict[str, Sequence[object]] = {
        "score": run.scores,
        "map_mean": run.map_means,
        "reconstruction_error": run.ssim_errors,
        "squared_error": run.squared_errors,
    }
    if run.area_scores:
        columns["area_score"] = run.area_scores
    if not category.has_masks:
        levels = {"image"}
    if "patch" in levels:
        columns["patch_scores"] = [scores.tolist() for scores in run.patch_scores]
        columns["patch_shares"] = [shares.tolist() for shares in run.patch_shares]
    if "pixel" in levels:
        columns.update(_pixel_columns(experiment, run, category.test))
    if "area" in levels:
        columns.update(_by_protocol(experiment, run.areas, Areas._fields))
    for index, sample in enumerate(category.test):
        file = sample.image.path.relative_to(category.root).as_posix()
        where = {"split": "test", "file": file, "kind": sample.kind, "half": sample.half}
        yield common | where | {name: values[index] for name, values in columns.items()}


def scores_csv(plan: Plan, outcomes: Outcomes) -> str:
    """Holds the columns from which the table's metrics can be recomputed."""
    metrics = (
        column.computed_as or column.metric
        for panel in plan.table.panels
        for column in panel.columns
    )
    levels: set[str] = {METRICS[metric].level for metric in metrics}
    rows = [
        row
        for experiment in plan.experiments
        for job in experiment.jobs
        if isinstance(run := outcomes[job], Run)
        for row in _score_rows(experiment, job, run, levels)
    ]
    names = SCORES_SIGNATURE.split(",") + [name for row in rows for name in row]
    header = list(dict.fromkeys(names))
    return csv_text(header, ([row.get(name) for name in header] for row in rows))
