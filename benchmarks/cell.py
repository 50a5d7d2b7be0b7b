"""One figure of a table, and its place on the page."""

import dataclasses
from typing import NamedTuple

from benchmarks.declarations import Panel, Protocol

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
    """A cell and its place on the page. One without a heading is only in the CSV."""

    cell: Cell
    panel: Panel
    row: str
    heading: str
