"""From saved runs to a table's cells."""

import dataclasses
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks import published
from benchmarks.data_selection import how_to_get
from benchmarks.declarations import Column, Panel, Protocol
from benchmarks.evaluation import Run
from benchmarks.measures import MEASURES, Evidence
from benchmarks.plan import Line, Plan
from benchmarks.schedule import Outcomes
from inspection.calibration import MIN_GOOD_IMAGES
from inspection.registry import METHODS

RULES: dict[Protocol, str] = {"paper": "constant", "fixed": "constant", "calibrated": "calibrated"}


@dataclasses.dataclass(frozen=True)
class Cell:
    """One row of a table's CSV. docs/tables.md explains the columns."""

    dataset: str
    subset: str
    method: str
    protocol: Protocol
    metric: str
    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int | None = None
    paper: float | None = None
    seeds: tuple[int, ...] = ()
    budget: str = ""
    train_seconds: float | None = None
    infer_ms: float | None = None
    device: str = ""
    note: str = ""
    correct: float | None = None
    seed_values: tuple[float, ...] = ()
    seed_std: float | None = None
    thresholds: tuple[float, ...] = ()
    false_alarm_rate: float | None = None
    compile_seconds: float | None = None
    resolution: str = ""
    pretrained: bool | None = None
    synthetic: bool = False
    variant: str = ""


class Entry(NamedTuple):
    """A cell and its place on the page. One without a heading is only in the CSV."""

    cell: Cell
    panel: Panel
    row: str
    heading: str


def runs_of(line: Line, outcomes: Outcomes) -> list[Run]:
    """The line's run at each seed, or none unless all of them succeeded."""
    runs = [run for job in line.jobs if isinstance(run := outcomes[job], Run)]
    return runs if len(runs) == len(line.jobs) else []


def constant_protocol(line: Line) -> Protocol | None:
    if METHODS[line.row.method].fixed_thresholds:
        return "fixed"
    return "paper" if published.threshold(line.dataset, line.row.method) else None


def described(line: Line, plan: Plan, outcomes: Outcomes) -> Cell:
    """A cell without a metric: how the line's runs were made, or why there are none."""
    cell = Cell(line.dataset, "all", line.row.method, "", "", seeds=line.seeds, budget=plan.budget)
    cell = dataclasses.replace(cell, synthetic=plan.data.synthetic, variant=line.variant)
    if not line.jobs:
        note = f"not run: no {line.dataset} data; {how_to_get(line.dataset)}"
        return dataclasses.replace(cell, note=note)
    if not (runs := runs_of(line, outcomes)):
        failure = next(why for job in line.jobs if isinstance(why := outcomes[job], str))
        return dataclasses.replace(cell, note=f"failed: {failure}")
    job = line.jobs[0]
    usual = statistics.mode((image.width, image.height) for image in job.category.train)
    return dataclasses.replace(
        cell,
        train_seconds=statistics.mean(run.train_seconds for run in runs),
        compile_seconds=max(run.compile_seconds for run in runs),
        infer_ms=statistics.mean(run.infer_ms for run in runs),
        device="; ".join(dict.fromkeys(run.device for run in runs)),
        resolution="{}x{}".format(*job.preprocessing.size(*usual)),
        pretrained=job.method.pretrained,
    )


def _with_thresholds(cell: Cell, runs: Sequence[Run]) -> Cell:
    if not runs or not cell.protocol:
        return cell
    if (rule := RULES[cell.protocol]) not in runs[0].thresholds:
        note = f"too few images: calibration needs {MIN_GOOD_IMAGES} different good training images"
        return dataclasses.replace(cell, note=note)
    return dataclasses.replace(
        cell,
        thresholds=tuple(run.thresholds[rule][0] for run in runs),
        false_alarm_rate=runs[0].false_alarm_rate if rule == "calibrated" else None,
    )


def _measured(cell: Cell, line: Line, runs: Sequence[Run], kind: str | None) -> Cell:
    """The cell over one kind of defect, or else over the half, or all, that its subset names."""
    if cell.note:
        return cell
    test, measure = line.jobs[0].category.test, MEASURES[cell.metric]
    chosen = np.array([s.kind == kind if kind else cell.subset in ("all", s.half) for s in test])
    defective = np.array([sample.defective for sample in test])
    evidence = Evidence(runs, line.config, RULES.get(cell.protocol, ""), defective, chosen)
    if not chosen.any() or not (estimate := measure.estimate(evidence)):
        return dataclasses.replace(cell, note="undefined: the test images can't give this metric")
    return dataclasses.replace(
        cell,
        value=estimate.value,
        low=estimate.low,
        high=estimate.high,
        n=estimate.n,
        correct=estimate.value * estimate.n if measure.style == "rate" else None,
        seed_values=estimate.by_seed,
        seed_std=statistics.stdev(estimate.by_seed) if len(estimate.by_seed) > 1 else None,
    )


def _published(plan: Plan, panel: Panel, line: Line, metric: str, kind: str | None) -> float | None:
    row = line.row
    if metric == "threshold":
        return published.threshold(line.dataset, row.method)
    if metric == "ssim_weight":
        return published.ssim_weight(line.dataset, row.method) if panel.best_only else None
    # The paper has no calibrated figures; its own belong beside its own protocol.
    if panel.protocol == "calibrated" or panel.subset != "all":
        return None
    key = row.published_as if row.change else row.method
    return published.figure(plan.table.id, metric, line.dataset, key, kind)


def _subsets(
    plan: Plan, panel: Panel, column: Column, dataset: str
) -> Iterator[tuple[str, str | None, str]]:
    """Each subset that a column is measured on: its name, its kind of defect and its heading."""
    category = plan.data.loaded.get(dataset)
    kinds = category.defect_kinds if category else published.defect_kinds(dataset)
    heading = column.heading
    if column.by_kind and len(kinds) > 1:
        yield from ((kind, kind, kind) for kind in kinds)
        heading = "all defects"
    if MEASURES[column.metric].style == "setting":
        yield "all", None, heading
    else:
        yield from ((s, None, heading if s == panel.subset else "") for s in ("all", "even", "odd"))


def _line_entries(plan: Plan, panel: Panel, line: Line, outcomes: Outcomes) -> Iterator[Entry]:
    protocol = constant_protocol(line) if panel.protocol == "paper" else panel.protocol
    if protocol is None:
        return
    runs = runs_of(line, outcomes)
    blank = dataclasses.replace(described(line, plan, outcomes), protocol=protocol)
    blank = _with_thresholds(blank, runs)
    for column in panel.columns:
        for subset, kind, heading in _subsets(plan, panel, column, line.dataset):
            is_half = not kind and subset != "all"
            paper = None if is_half else _published(plan, panel, line, column.metric, kind)
            cell = dataclasses.replace(blank, metric=column.metric, subset=subset, paper=paper)
            cell = _measured(cell, line, runs, kind)
            if heading or cell.value is not None:
                yield Entry(cell, panel, line.title, heading)


def _best_entries(
    plan: Plan, panel: Panel, lines: Sequence[Line], outcomes: Outcomes
) -> Iterator[Entry]:
    """The entries of the best of one method's lines. A sweep with a gap has none: it shows why."""
    merits = {}
    for line in lines:
        cell = described(line, plan, outcomes)
        cell = dataclasses.replace(cell, metric=panel.best_only, subset="even")
        merits[line] = _measured(cell, line, runs_of(line, outcomes), None)
    gap = next((cell.note for cell in merits.values() if cell.note), "")
    best = max(lines, key=lambda line: merits[line].value or 0)
    for entry in _line_entries(plan, panel, best, outcomes):
        cell = dataclasses.replace(entry.cell, variant="best")
        if gap:
            cell = dataclasses.replace(cell, value=None, n=None, seed_values=(), note=gap)
        yield entry._replace(cell=cell, row=METHODS[best.row.method].title)


def _quoted_entries(plan: Plan, panel: Panel, dataset: str, method: str) -> Iterator[Entry]:
    figures = [
        published.figure(plan.table.id, column.metric, dataset, method, None)
        for column in panel.columns
    ]
    if panel.protocol == "paper" and any(figures):
        note = "not run: only the published figure is given"
        for column, paper in zip(panel.columns, figures, strict=True):
            cell = Cell(dataset, "all", method, "paper", column.metric, paper=paper, note=note)
            title = f"{published.baseline_title(method)}, published only"
            yield Entry(cell, panel, title, column.heading)


def compute_entries(plan: Plan, outcomes: Outcomes) -> list[Entry]:
    entries: list[Entry] = []
    for dataset in plan.data.names:
        lines = [line for line in plan.lines if line.dataset == dataset]
        for panel in plan.table.panels:
            if panel.best_only:
                for method in dict.fromkeys(line.row.method for line in lines):
                    own = [line for line in lines if line.row.method == method]
                    entries += _best_entries(plan, panel, own, outcomes)
            else:
                for line in lines:
                    entries += _line_entries(plan, panel, line, outcomes)
            for method in plan.table.quoted:
                entries += _quoted_entries(plan, panel, dataset, method)
    return entries
