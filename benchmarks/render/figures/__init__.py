"""A table's figures, drawn from the saved runs of the first seed and fold."""

from collections.abc import Callable, Iterator, Sequence

import matplotlib

from benchmarks.aggregate.cell import Cell
from benchmarks.aggregate.predictions import runs_of
from benchmarks.render.figures import clusters, curves, drawing, examples, speed, windows
from benchmarks.render.figures.drawing import Drawn, FigureFile, Subject
from benchmarks.run.plan import Plan
from benchmarks.run.schedule import Outcomes
from benchmarks.spec import FigureKind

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


def draw(plan: Plan, outcomes: Outcomes, cells: Sequence[Cell]) -> list[FigureFile]:
    """All the figures that the table declares and its runs can give, as files' contents."""
    with matplotlib.rc_context(drawing.STYLE):
        pictures = list(speed.accuracy_against_speed(plan, cells)) if plan.table.plots_speed else []
    for category in plan.data.loaded.values():
        experiments = (x for x in plan.experiments if (x.dataset, x.split) == (category.name, ""))
        runs = {x: made[0][0] for x in experiments if (made := runs_of(x, outcomes))}
        subject = Subject(category, runs, plan.data.synthetic)
        with matplotlib.rc_context(drawing.STYLE):
            for kind in plan.table.figures if runs else ():
                drawn = _DRAWERS[kind](subject)
                pictures += [drawing.encode(plan.table.id, subject, one) for one in drawn]
    return pictures
