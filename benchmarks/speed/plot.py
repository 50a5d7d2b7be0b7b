"""The speed benchmark's figure: each speedup, and time against an image's size."""

from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.render.figures.drawing import STYLE, to_bytes
from benchmarks.speed.report import Row, Session, by_size, of_models


def _bars(axes: Axes, rows: Sequence[Row]) -> None:
    """Without PyTorch, our own times."""
    compared = [row for row in rows if row["speedup"]]
    shown, column = (compared, "speedup") if compared else (rows, "jax_ms")
    for ending, label, colour in (("step", "training step", "C0"), ("inspect", "inspection", "C1")):
        places = [n for n, row in enumerate(shown) if row["workload"].endswith(ending)]
        axes.barh(places, [shown[n][column] for n in places], color=colour, label=label)
    axes.set_yticks(range(len(shown)), [row["workload"] for row in shown])
    axes.invert_yaxis()
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    axes.set_xlabel("PyTorch's time over JAX's, with quartiles" if compared else "JAX, ms")
    if compared:
        lows, highs = ([row[f"speedup_{end}"] for row in shown] for end in ("low", "high"))
        axes.hlines(range(len(shown)), lows, highs, color="black", linewidth=1)
        axes.axvline(1, color="black", linestyle="--", linewidth=1)


def _growth(axes: Axes, groups: dict[str, list[Row]]) -> None:
    for number, (method, rows) in enumerate(groups.items(), start=2):
        sizes, times = np.array([(row["pixels"], row["jax_ms"]) for row in rows]).T
        axes.plot(sizes / sizes[0], times / times[0], "o-", color=f"C{number}", label=method)
    axes.axline((0, 0), slope=1, color="grey", linestyle=":", label="in proportion")
    axes.set(xlabel="pixels, in usual images", ylabel="JAX's time, in usual inspections")
    axes.legend()


def draw(run: Session) -> bytes:
    groups = by_size(rows := run.rows)
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(10.5, 5.2), layout="constrained")
        panels = figure.subplots(1, 1 + bool(groups), squeeze=False)[0]
        _bars(panels[0], of_models(rows))
        if groups:
            _growth(panels[1], groups)
        figure.suptitle(f"Speed on {rows[0]['device']}, budget {run.budget}")
        return to_bytes(figure, "png")
