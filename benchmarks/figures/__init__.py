"""A table's figures, drawn from the saved runs of the first seed and fold."""

from collections.abc import Callable, Iterator, Sequence

import matplotlib

from benchmarks.cell import Cell
from benchmarks.declarations import FigureKind
from benchmarks.figures import clusters, curves, drawing, examples, speed, windows
from benchmarks.figures.drawing import Drawn, Picture, Subject
from benchmarks.plan import Plan
from benchmarks.schedule import Outcomes
from benchmarks.trials import trials_of

_DRAWERS: dict[FigureKind, Callable[[Subject], Iterator[Drawn]]] = {
    "patch_roc": curves.patch_roc,
    "image_roc": curves.image_roc,
    "training": curves.training,
    "examples": examples.examples,
    "clusters": clusters.clusters,
    "sub_bands": windows.sub_bands,
    "windows": windows.windows,
    "learning": curves.learning,
}


def draw(plan: Plan, outcomes: Outcomes, cells: Sequence[Cell]) -> list[Picture]:
    with matplotlib.rc_context(drawing.STYLE):
        pictures = list(speed.accuracy_against_speed(plan, cells)) if plan.table.plots_speed else []
    for category in plan.data.loaded.values():
        lines = (line for line in plan.lines if (line.dataset, line.split) == (category.name, ""))
        runs = {line: made[0].runs[0] for line in lines if (made := trials_of(line, outcomes))}
        subject = Subject(category, runs, plan.data.synthetic)
        with matplotlib.rc_context(drawing.STYLE):
            for kind in plan.table.figures if runs else ():
                drawn = _DRAWERS[kind](subject)
                pictures += [drawing.encode(plan.table.id, subject, one) for one in drawn]
    return pictures
