"""One figure of a table, its place on the page, and its total over the categories."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.aggregate.table_metrics import METRICS
from benchmarks.run.experiment import Experiment
from benchmarks.spec import Panel, Protocol
from inspection.metrics import image_metrics

# Stands in the place of a category's name.
TOTAL = "total"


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
    control: str = ""


class Entry(NamedTuple):
    """A cell and its place on the page. One without a heading is only in the CSV.

    `row` and `heading` are plain text. A total or a quoted figure has no `experiment`.
    """

    cell: Cell
    panel: Panel
    row: str
    heading: str
    experiment: Experiment | None = None


def total(cells: Sequence[Cell]) -> Cell:
    """Sums counts, averages fractions, and pools rates by their images, over the categories."""
    first = cells[0]
    cell = Cell(TOTAL, first.subset, first.method, first.protocol, first.metric)
    cell = dataclasses.replace(
        cell, budget=first.budget, synthetic=first.synthetic, variant=first.variant
    )
    if any(part.value is None for part in cells):
        return dataclasses.replace(cell, note="not run: it needs all of the table's categories")
    # Categories may differ in their seeds, so the total is one of their means.
    if first.correct is None:
        is_mean = first.metric in METRICS and METRICS[first.metric].style == "fraction"
        value = sum(part.value or 0 for part in cells)
        return dataclasses.replace(cell, value=value / len(cells) if is_mean else value)
    right, n = sum(part.correct or 0 for part in cells), sum(part.n or 0 for part in cells)
    low, high = image_metrics.clopper_pearson(right, n)
    return dataclasses.replace(cell, value=right / n, low=low, high=high, n=n, correct=right)
