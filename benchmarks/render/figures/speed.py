"""Accuracy against the time for an image, for every method and category of a table."""

import itertools
from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter, ScalarFormatter

from benchmarks.aggregate.cell import Cell
from benchmarks.render.figures import names
from benchmarks.render.figures.drawing import FigureFile, printable, to_bytes
from benchmarks.run.plan import Plan

_METRICS = {"image_auroc": "image AUROC", "aupro": "AUPRO"}


def accuracy_against_speed(plan: Plan, cells: Sequence[Cell]) -> Iterator[FigureFile]:
    shown = [c for c in cells if c.metric in _METRICS and c.subset == "all" and c.infer_ms]
    if not shown:
        return
    titles = {experiment.row.method: experiment.title for experiment in plan.experiments}
    colours = {method: f"C{number}" for number, method in enumerate(titles)}
    markers = dict(zip(plan.data.loaded, itertools.cycle("osD^vPX<>ph*"), strict=False))
    figure = Figure(figsize=(10.5, 4.2), layout="constrained")
    for axes, (metric, label) in zip(figure.subplots(1, 2), _METRICS.items(), strict=True):
        for cell in shown:
            if cell.metric == metric and cell.value is not None:
                style = {"color": colours[cell.method], "marker": markers[cell.dataset]}
                axes.plot(cell.infer_ms, cell.value, alpha=0.8, markeredgecolor="white", **style)
        axes.set(xscale="log", xlabel="milliseconds an image", ylabel=label)
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
        axes.grid(alpha=0.3)
    keys = [
        Line2D([], [], color=colours[x], linewidth=6, label=names.in_legend(titles[x]))
        for x in titles
    ]
    keys += [
        Line2D([], [], color="grey", linestyle="", marker=marker, label=printable(name))
        for name, marker in markers.items()
    ]
    figure.legend(handles=keys, loc="outside right upper")
    path, caption = names.of_speed(plan.table.id, synthetic=plan.data.synthetic)
    figure.suptitle(f"{caption}, on {shown[0].device}")
    yield FigureFile(path, caption, to_bytes(figure, "png"), False)
