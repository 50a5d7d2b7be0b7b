"""Checking one written table: its CSV against its scores, and its page against its CSV."""

import collections
import dataclasses
import itertools
import re
import typing
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.aggregate.cell import TOTAL, Cell, total
from benchmarks.aggregate.table_metrics import METRICS
from benchmarks.recheck.scores import FORMULAS, Row, Scored
from benchmarks.render import grids
from benchmarks.render.csv_files import SCORES_SIGNATURE, read_cells
from benchmarks.render.outputs import table_files
from benchmarks.render.text import escape, lines_of
from benchmarks.tables import TABLES
from data_pipelines.datasets.splits import PAPER_SPLIT, SPLITS
from inspection.registry import METHODS
from inspection.report.csv_text import read_rows

_ROUNDED = ("value", "low", "high", "seed_std", "correct")


def _texts(cell: Cell) -> set[str]:
    """The CSV has seven digits, so one that ends in 5 may have been rounded either way."""
    present = {name: x for name in _ROUNDED if (x := getattr(cell, name))}
    ways = itertools.product(*((x - 1e-9, x + 1e-9) for x in present.values()))
    return {
        grids.ours_text(dataclasses.replace(cell, **dict(zip(present, way, strict=True))))
        for way in ways
    }


def _page_faults(page: Path, cells: Sequence[Cell]) -> Iterator[str]:
    """A row's figures must be among those of the method or category that it names.

    An outside method is not imported, so any label but a built-in method's may be its title.
    """
    rows = (row for table in TABLES if table.id == page.stem for row in table.rows)
    methods = {escape(method.title): name for name, method in METHODS.items()}
    methods |= {escape(row.label): row.method for row in rows if row.label}
    texts = [(cell, _texts(cell)) for cell in cells]
    outside = set().union(*(found for cell, found in texts if cell.method not in METHODS))
    has_gains = any(cell.control for cell in cells)
    for line in (line for line in lines_of(page) if line.startswith("|")):
        label, *fields = (field.strip() for field in re.split(r"(?<!\\)\|", line)[1:])
        method = methods.get(label.partition(", against ")[0] if has_gains else label)
        own = [
            found for cell, found in texts if method == cell.method or label == escape(cell.dataset)
        ]
        # Where metrics run down, a row's label is neither.
        allowed = set().union(*(own if own or method else (found for _, found in texts)))
        if not method:
            allowed |= outside
        for figure in (x for x in fields if x.startswith("**") and x not in allowed):
            yield f"{page} shows {figure} for {label}, and its CSV does not"


# Scores have seven digits, which can tie two that differed.
_TOLERANCE = 2e-5
_HALVES, _SPLITS = ("even", "odd"), (PAPER_SPLIT, *SPLITS)
# For a rate of images: whether it is of the defective ones.
_OF_DEFECTIVE = dict.fromkeys(("good_accuracy", "tnr", "fpr"), False) | dict.fromkeys(
    ("defect_accuracy", "tpr", "fnr", "recall"), True
)


class Outcome(NamedTuple):
    """How many of a table's figures were checked, and a sentence for each that is wrong."""

    recomputed: int
    unchecked: int
    """Figures that the scores don't bear on, such as times and sizes."""
    faults: list[str]


class _Scores:
    def __init__(self, path: Path) -> None:
        self._runs: dict[tuple[str, ...], dict[tuple[str, ...], Row]] = collections.defaultdict(
            dict
        )
        for row in read_rows(path, columns=SCORES_SIGNATURE.split(",")):
            fold = row.get("fold", "")
            split = next((name for name in _SPLITS if fold.startswith(name)), "")
            run = (row["dataset"], row["method"], row.get("variant", ""), split, row["seed"])
            self._runs[run][fold, row["split"], row["file"]] = row

    def scored(self, cell: Cell, number: int) -> Scored:
        split = cell.subset if cell.subset in _SPLITS else ""
        run = (cell.dataset, cell.method, cell.variant, split, str(cell.seeds[number]))
        calibrating: dict[str, list[Row]] = {}
        for (fold, role, _), row in self._runs[run].items():
            rows = calibrating.setdefault(fold, [])
            if role == "calibration":
                rows.append(row)
        test = [
            row
            for row in self._runs[run].values()
            if row["split"] == "test" and cell.subset in ("all", split, row["half"], row["kind"])
        ]
        if not test:
            raise ValueError("it has no scores")
        stated = dict(zip(calibrating, cell.thresholds[number * len(calibrating) :], strict=False))
        return Scored(test, calibrating, stated, cell.protocol, cell.subset in _HALVES)

    def by_seed(self, cell: Cell, metric: str) -> np.ndarray:
        if metric.endswith("_gain"):
            method, _, variant = cell.control.partition(" ")
            control = dataclasses.replace(cell, method=method, variant=variant)
            own, other = (self.by_seed(x, metric.removesuffix("_gain")) for x in (cell, control))
            return np.asarray(own - other)
        return np.array([FORMULAS[metric](self.scored(cell, n)) for n in range(len(cell.seeds))])


def _metric_names(table_id: str) -> dict[str, str]:
    panels = (panel for table in TABLES if table.id == table_id for panel in table.panels)
    return {x.metric: x.computed_as for panel in panels for x in panel.columns if x.computed_as}


def _recomputed(
    cell: Cell, metric: str, cells: Sequence[Cell], scores: _Scores
) -> dict[str, typing.Any]:
    """By the cell's field."""
    if cell.dataset == TOTAL:
        place = ("subset", "method", "variant", "protocol", "metric")
        parts = [x for x in cells if all(getattr(x, name) == getattr(cell, name) for name in place)]
        return {"value": total([x for x in parts if x.dataset != TOTAL]).value}
    by_seed = scores.by_seed(cell, metric)
    found: dict[str, typing.Any] = {"value": by_seed.mean(), "seed_values": by_seed}
    if len(by_seed) > 1:
        found["seed_std"] = by_seed.std(ddof=1)
    if metric in _OF_DEFECTIVE:
        n = (scores.scored(cell, 0).defective == _OF_DEFECTIVE[metric]).sum()
        found |= {"n": n, "correct": n * by_seed.mean()}
    return found


def _disagreements(cell: Cell, found: dict[str, typing.Any]) -> Iterator[str]:
    for name, value in found.items():
        stated = np.array(getattr(cell, name), float)
        if stated.shape != np.shape(value) or not np.allclose(
            stated, value, _TOLERANCE, _TOLERANCE
        ):
            yield f"has {name} {stated}, but the scores give {np.round(value, 7)}"


def check(folder: Path, table_id: str) -> Outcome:
    """Recomputes every figure of the table that its scores bear on."""
    files, names = table_files(folder, table_id), _metric_names(table_id)
    every = read_cells(files.cells)
    cells = [cell for cell in every if cell.value is not None]
    if unknown := [x.metric for x in cells if x.method and x.metric not in METRICS]:
        return Outcome(0, len(cells), [f"{files.cells} has the unknown metric {unknown[0]}"])
    if every and not any(cell.method for cell in every):
        return Outcome(0, len(cells), [])  # A table of counts is read from the images.
    faults, count = list(_page_faults(files.markdown, cells)), 0
    if not cells:
        return Outcome(0, 0, faults)  # A table that was not run has no scores.
    scores = _Scores(files.scores)
    for cell in cells:
        metric = names.get(cell.metric, cell.metric)
        if METRICS[metric].style in ("size", "setting") and metric not in FORMULAS:
            continue
        try:
            wrong = list(_disagreements(cell, _recomputed(cell, metric, cells, scores)))[:1]
        except (KeyError, ValueError, IndexError, ZeroDivisionError) as error:
            wrong = [f"can't be recomputed ({error!r})"]
        place = " ".join(filter(None, (*dataclasses.astuple(cell)[:5], cell.variant)))
        faults += [f"{files.cells}: {place} {text}" for text in wrong]
        count += 1
    return Outcome(count, len(cells) - count, faults)
