"""The passages of the README that hold figures, as the committed tables give them."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import published
from benchmarks.aggregate.cell import Cell
from benchmarks.render.csv_files import read_cells
from benchmarks.render.text import lines_of
from flawbench_core.errors import FlawbenchError
from inspection.registry import METHODS
from inspection.report.csv_text import read_rows

_RULES = dict.fromkeys(published.METHODS, "the paper's") | dict.fromkeys(
    published.BASELINES, "MVTec's rule"
)
_SETS = ("grid", "bottle", "nanofiber", "Class8", "kolektor")


class _Results:
    def __init__(self, folder: Path) -> None:
        self._read = functools.cache(lambda table: read_cells(folder / f"{table}.csv"))

    def cell(self, table: str, dataset: str, method: str, metric: str, protocol: str = "") -> Cell:
        for cell in self._read(table):
            place = (cell.dataset, cell.subset, cell.method, cell.metric, cell.protocol)
            if place == (dataset, "all", method, metric, protocol) and cell.value is not None:
                return cell
        raise FlawbenchError(f"the README needs {metric} of {method} on {dataset} from {table}")


def _row(*texts: object) -> str:
    return f"| {' | '.join(map(str, texts))} |"


def _percent(cell: Cell) -> str:
    ours, theirs = (f"{x or 0:.1%}".replace(".0%", "%") for x in (cell.value, cell.paper))
    return ours if cell.paper is None else f"{ours} ({theirs})"


def _table_14(results: _Results) -> Iterator[str]:
    for method in (*_RULES, "repair"):
        protocol = "paper" if method in _RULES else "calibrated"
        cell = functools.partial(results.cell, "mvtec_table14", "grid", method)
        good, found = (cell(f"{kind}_accuracy", protocol) for kind in ("good", "defect"))
        iou = results.cell("mvtec_table15", "grid", method, "iou", protocol)
        yield _row(
            METHODS[method].title,
            len(good.seeds),
            _RULES.get(method, protocol),
            _percent(good),
            _percent(found),
            f"{iou.value:.2f}" + (f" ({iou.paper})" if method in published.METHODS else ""),
            f"{cell('image_auroc').value:.3f}",
        )


def _leaderboard(results: _Results) -> Iterator[str]:
    for method in ("memory", "patchcore", "repair"):
        cell = functools.partial(results.cell, "leaderboard", method=method)
        pairs = ([cell(x, metric=name).value for name in ("image_auroc", "aupro")] for x in _SETS)
        yield _row(f"`{method}`", *(f"{auroc:.3f} / {aupro:.3f}" for auroc, aupro in pairs))


def _kolektor(results: _Results) -> Iterator[str]:
    rows = [
        ("leaderboard", "memory"),
        ("kolektor_table6", "tsdnet"),
        ("kolektor_table6", "tsdnet_fused"),
    ]
    for table, method in rows:
        cell = functools.partial(results.cell, table, "kolektor", method)
        names = (
            ("defect_accuracy", "good_accuracy") if table == "leaderboard" else ("recall", "tnr")
        )
        found, passed = (cell(name, "calibrated") for name in names)
        yield _row(
            f"`{method}`",
            len(found.seeds),
            f"{round(found.correct or 0, 1):g} of {found.n}",
            f"{round((passed.n or 0) - (passed.correct or 0), 1):g} of {passed.n}",
            f"{cell('image_auroc').value:.3f}",
        )


def _speed(folder: Path, methods: Sequence[str]) -> Iterator[str]:
    rows = {row["workload"]: row for row in read_rows(folder / "speed.csv", columns=["workload"])}

    def times(workload: str) -> str:
        if workload not in rows:
            return "none"
        return " / ".join(
            f"{float(rows[workload][x] or 'nan'):.0f}" for x in ("jax_ms", "torch_ms")
        )

    for method in methods:
        yield _row(f"`{method}`", times(f"{method}_train_step"), times(f"{method}_inspect"))


def faults(readme: Path, folder: Path) -> Iterator[str]:
    """Both ways: each row must be there, and any other row with a figure must not."""
    results = _Results(folder)
    due = [*_table_14(results), *_leaderboard(results), *_kolektor(results)]
    due += _speed(folder, ("sae_dec", "iae_dec", "tsdnet", "memory"))
    lines = lines_of(readme)
    yield from (f"{readme} should have the row {row}" for row in due if row not in lines)
    for line in lines:
        has_figure = line.startswith("|") and any(x.strip()[:1].isdigit() for x in line.split("|"))
        if has_figure and line not in due:
            yield f"{readme} has the row {line}, which {folder} does not give"
