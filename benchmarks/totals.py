"""A column's total over a table's categories, which exists only when all of them ran."""

import dataclasses
from collections.abc import Sequence

from benchmarks.cell import TOTAL, Cell
from benchmarks.measures import MEASURES
from inspection import metrics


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
        is_mean = first.metric in MEASURES and MEASURES[first.metric].style == "fraction"
        value = sum(part.value or 0 for part in cells)
        return dataclasses.replace(cell, value=value / len(cells) if is_mean else value)
    right, n = sum(part.correct or 0 for part in cells), sum(part.n or 0 for part in cells)
    low, high = metrics.clopper_pearson(right, n)
    return dataclasses.replace(cell, value=right / n, low=low, high=high, n=n, correct=right)
