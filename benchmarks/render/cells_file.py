"""A table's CSV file: a row for each cell."""

import dataclasses
import typing
from collections.abc import Iterable, Mapping
from pathlib import Path

from benchmarks.aggregate.cell import Cell
from flawbench_core.errors import FlawbenchError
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
