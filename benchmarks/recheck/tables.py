"""Checking one written table: its CSV against its scores, and its page against its CSV."""

import collections
import dataclasses
import typing
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import totals
from benchmarks.cell import TOTAL, Cell
from benchmarks.cells_file import read_cells
from benchmarks.measures import MEASURES
from benchmarks.outputs import table_files
from benchmarks.recheck import pages
from benchmarks.recheck.scores import FORMULAS, Row, Scored
from benchmarks.scores_file import SCORES_SIGNATURE
from benchmarks.tables import TABLES
from data_pipelines.random_draws import SPLITS
from data_pipelines.splits import PAPER_SPLIT
from inspection.csv_text import read_rows

# Scores have seven digits, which can tie two that differed.
_TOLERANCE = 2e-5
_HALVES, _SPLITS = ("even", "odd"), (PAPER_SPLIT, *SPLITS)
# For a rate of images: whether it is of the defective ones.
_OF_DEFECTIVE = dict.fromkeys(("good_accuracy", "tnr", "fpr"), False) | dict.fromkeys(
    ("defect_accuracy", "tpr", "fnr", "recall"), True
)


class Findings(NamedTuple):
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
        split = cell.subset * (cell.subset in _SPLITS)
        run = (cell.dataset, cell.method, cell.variant, split, str(cell.seeds[number]))
        calibrating: dict[str, list[Row]] = collections.defaultdict(list)
        for (fold, role, _), row in self._runs[run].items():
            calibrating[fold] += [row] * (role == "calibration")
        test = [
            row
            for row in self._runs[run].values()
            if row["split"] == "test" and cell.subset in ("all", split, row["half"], row["kind"])
        ]
        if not test:
            raise ValueError("it has no scores")
        stated = dict(zip(calibrating, cell.thresholds[number * len(calibrating) :], strict=False))
        return Scored(test, calibrating, stated, cell.protocol, cell.subset in _HALVES)

    def by_seed(self, cell: Cell, measure: str) -> np.ndarray:
        if measure.endswith("_gain"):
            method, _, variant = cell.control.partition(" ")
            control = dataclasses.replace(cell, method=method, variant=variant)
            own, other = (self.by_seed(x, measure.removesuffix("_gain")) for x in (cell, control))
            return np.asarray(own - other)
        return np.array([FORMULAS[measure](self.scored(cell, n)) for n in range(len(cell.seeds))])


def _measure_names(table_id: str) -> dict[str, str]:
    panels = (panel for table in TABLES if table.id == table_id for panel in table.panels)
    return {x.metric: x.measure for panel in panels for x in panel.columns if x.measure}


def _recomputed(
    cell: Cell, measure: str, cells: Sequence[Cell], scores: _Scores
) -> dict[str, typing.Any]:
    """By the cell's field."""
    if cell.dataset == TOTAL:
        place = ("subset", "method", "variant", "protocol", "metric")
        parts = [x for x in cells if all(getattr(x, name) == getattr(cell, name) for name in place)]
        return {"value": totals.total([x for x in parts if x.dataset != TOTAL]).value}
    by_seed = scores.by_seed(cell, measure)
    found: dict[str, typing.Any] = {"value": by_seed.mean(), "seed_values": by_seed}
    if len(by_seed) > 1:
        found["seed_std"] = by_seed.std(ddof=1)
    if measure in _OF_DEFECTIVE:
        n = (scores.scored(cell, 0).defective == _OF_DEFECTIVE[measure]).sum()
        found |= {"n": n, "correct": n * by_seed.mean()}
    return found


def _disagreements(cell: Cell, found: dict[str, typing.Any]) -> Iterator[str]:
    for name, value in found.items():
        stated = np.array(getattr(cell, name), float)
        if stated.shape != np.shape(value) or not np.allclose(
            stated, value, _TOLERANCE, _TOLERANCE
        ):
            yield f"has {name} {stated}, but the scores give {np.round(value, 7)}"


def check(folder: Path, table_id: str) -> Findings:
    files, names = table_files(folder, table_id), _measure_names(table_id)
    every = read_cells(files.cells)
    cells = [cell for cell in every if cell.value is not None]
    if unknown := [x.metric for x in cells if x.method and x.metric not in MEASURES]:
        return Findings(0, len(cells), [f"{files.cells} has the unknown metric {unknown[0]}"])
    if every and not any(cell.method for cell in every):
        return Findings(0, len(cells), [])  # A table of counts is read from the images.
    faults, count = list(pages.faults(files.markdown, cells)), 0
    if not cells:
        return Findings(0, 0, faults)  # A table that was not run has no scores.
    scores = _Scores(files.scores)
    for cell in cells:
        measure = names.get(cell.metric, cell.metric)
        if MEASURES[measure].style in ("size", "setting") and measure not in FORMULAS:
            continue
        try:
            wrong = list(_disagreements(cell, _recomputed(cell, measure, cells, scores)))[:1]
        except (KeyError, ValueError, IndexError, ZeroDivisionError) as error:
            wrong = [f"can't be recomputed ({error!r})"]
        place = " ".join(filter(None, (*dataclasses.astuple(cell)[:5], cell.variant)))
        faults += [f"{files.cells}: {place} {text}" for text in wrong]
        count += 1
    return Findings(count, len(cells) - count, faults)
