"""From saved scores to a table's cells. Nothing here trains or scores."""

import dataclasses
import statistics
from collections.abc import Iterator, Sequence

import numpy as np

from anomaly.otsu import LEVELS
from benchmarks import published
from benchmarks.data_selection import how_to_get
from benchmarks.declarations import Protocol
from benchmarks.plan import Plan
from benchmarks.runs import Job, Run
from inspection import metrics
from inspection.calibration import MIN_GOOD_IMAGES, Verdict, decide

# Each job with its run, or with the reason why it failed.
Outcomes = Sequence[tuple[Job, Run | str]]

_SUBSETS = {"all": ("even", "odd"), "even": ("even",), "odd": ("odd",)}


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


def _estimate(
    cell: Cell, runs: Sequence[Run], defective: np.ndarray, chosen: np.ndarray
) -> metrics.Estimate | None:
    """The cell's metric over the chosen test images, or None if they can't give it."""
    scores = np.array([run.scores for run in runs])
    if cell.metric == "image_auroc":
        has_both = len(set(defective[chosen])) == 2
        return metrics.auroc(scores[:, chosen], defective[chosen]) if has_both else None
    chosen = chosen & (defective if cell.metric == "defect_accuracy" else ~defective)
    if not chosen.any():
        return None
    if cell.metric == "reconstruction_error":
        return metrics.mean(np.array([run.map_means for run in runs])[:, chosen] / (LEVELS - 1))
    verdicts = np.asarray(decide(scores, np.array(cell.thresholds, float)[:, None]))
    right = verdicts == np.where(defective, Verdict.DEFECTIVE, Verdict.GOOD)
    return metrics.accuracy(right[:, chosen])


def _with_runs(cell: Cell, job: Job, runs: Sequence[Run]) -> Cell:
    """Adds what holds for every subset of the test images."""
    usual = statistics.mode((image.width, image.height) for image in job.category.train)
    cell = dataclasses.replace(
        cell,
        train_seconds=statistics.mean(run.train_seconds for run in runs),
        compile_seconds=max(run.compile_seconds for run in runs),
        infer_ms=statistics.mean(run.infer_ms for run in runs),
        device="; ".join(dict.fromkeys(run.device for run in runs)),
        resolution="{}x{}".format(*job.preprocessing.size(*usual)),
        pretrained=job.method.pretrained,
    )
    if cell.protocol == "paper" and (constant := published.threshold(cell.dataset)):
        return dataclasses.replace(cell, thresholds=(constant,) * len(runs))
    if cell.protocol == "calibrated":
        thresholds = tuple(run.threshold for run in runs if run.threshold is not None)
        note = f"too few images: calibration needs {MIN_GOOD_IMAGES} different good training images"
        return dataclasses.replace(
            cell,
            thresholds=thresholds,
            false_alarm_rate=runs[0].false_alarm_rate,
            note="" if thresholds else note,
        )
    return cell


def _measure(cell: Cell, outcomes: Outcomes) -> Iterator[Cell]:
    """The cell over all test images, then over each half; or the cell with why it is empty."""
    if not outcomes:
        note = f"not run: no {cell.dataset} data; {how_to_get(cell.dataset)}"
        yield dataclasses.replace(cell, note=note)
        return
    if failures := [outcome for _, outcome in outcomes if isinstance(outcome, str)]:
        yield dataclasses.replace(cell, note=f"failed: {failures[0]}")
        return
    job, runs = outcomes[0][0], [run for _, run in outcomes if isinstance(run, Run)]
    cell = _with_runs(cell, job, runs)
    if cell.note:
        yield cell
        return
    defective = np.array([sample.defective for sample in job.category.test])
    halves = np.array([sample.half for sample in job.category.test])
    for subset, included in _SUBSETS.items():
        if estimate := _estimate(cell, runs, defective, np.isin(halves, included)):
            yield dataclasses.replace(
                cell,
                subset=subset,
                value=estimate.value,
                low=estimate.low,
                high=estimate.high,
                n=estimate.n,
                paper=cell.paper if subset == "all" else None,
                correct=estimate.value * estimate.n if cell.protocol else None,
                seed_values=estimate.by_seed,
                seed_std=statistics.stdev(estimate.by_seed) if len(runs) > 1 else None,
            )


def _blank_cells(plan: Plan, dataset: str, method: str) -> Iterator[Cell]:
    for panel in plan.table.panels:
        if panel.protocol == "paper" and published.threshold(dataset) is None:
            continue
        for column in panel.columns:
            # The paper has no calibrated figures; its own belong beside its own protocol.
            comparable = panel.protocol != "calibrated"
            paper = published.figure(column.metric, dataset, method) if comparable else None
            yield Cell(dataset, "all", method, panel.protocol, column.metric, paper=paper)


def compute_cells(plan: Plan, outcomes: Outcomes) -> list[Cell]:
    cells: list[Cell] = []
    for dataset in plan.data.names:
        for method in plan.table.methods:
            own = [
                (job, outcome)
                for job, outcome in outcomes
                if (job.category.name, job.method_name) == (dataset, method)
            ]
            for blank in _blank_cells(plan, dataset, method):
                cell = dataclasses.replace(
                    blank, seeds=plan.table.seeds, budget=plan.budget, synthetic=plan.data.synthetic
                )
                cells += _measure(cell, own)
        cells += [
            dataclasses.replace(blank, note="not run: only the published figure is given")
            for method in plan.table.quoted
            for blank in _blank_cells(plan, dataset, method)
            if blank.paper is not None
        ]
    return cells
