"""An output folder's README.md: every table and figure in it, whichever command wrote them."""

import contextlib
import csv
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from benchmarks.aggregate.cell import TOTAL, Cell
from benchmarks.render import markdown
from benchmarks.render.csv_files import read_cells
from benchmarks.render.figures import names
from benchmarks.render.figures.drawing import LOCAL, SHARED, subject_title
from benchmarks.render.keeping import CHANGED_RUNS
from benchmarks.render.outputs import table_files
from benchmarks.render.text import escape, safe_name
from benchmarks.spec import FigureKind, Table
from benchmarks.tables import TABLES
from data_pipelines.io import atomic
from data_pipelines.io.safety import PAGE_SIGNATURE, is_signed
from flawbench_core.errors import FlawbenchError
from inspection.registry import METHODS
from inspection.report.csv_text import read_rows

_NAME = "README.md"
_TABLES = {table.id: table for table in TABLES}
# The speed benchmark writes a page too, and has no `Table`.
_SPEED, SPEED_TITLE = "speed", "Speed: JAX beside PyTorch"
SPEED_FIGURE, SPEED_CAPTION = f"{SHARED}/speed.png", "Speedups, and time against image size"
# A file that someone has edited must not stop another table from being written.
_DAMAGE = (FlawbenchError, OSError, csv.Error)


class _Page(NamedTuple):
    id: str
    title: str
    was_run: bool
    cells: Sequence[Cell] = ()


def _page(folder: Path, table_id: str) -> _Page:
    if table_id not in _TABLES:
        return _Page(table_id, SPEED_TITLE if table_id == _SPEED else escape(table_id), True)
    files, cells = table_files(folder, table_id), []
    with contextlib.suppress(*_DAMAGE):
        cells = read_cells(files.cells)
    categories = dict.fromkeys(cell.dataset for cell in cells if cell.dataset != TOTAL)
    synthetic = any(cell.synthetic for cell in cells)
    title = markdown.title(_TABLES[table_id], categories, synthetic=synthetic)
    was_run = files.scores.exists() or any(cell.value is not None for cell in cells)
    return _Page(table_id, title, was_run, cells)


def _pages(folder: Path) -> list[_Page]:
    """In the order in which the tables are declared."""
    paths = (path for path in sorted(folder.glob("*.md")) if path.name != _NAME)
    ids = [path.stem for path in paths if is_signed(path, PAGE_SIGNATURE)]
    return [_page(folder, x) for x in dict.fromkeys([*_TABLES, *ids]) if x in ids]


def _links(folder: Path, pages: Sequence[_Page], prefix: str = "") -> Iterator[str]:
    for page in pages:
        files = table_files(folder, page.id)
        links = [f"[{page.title}]({quote(prefix + files.markdown.name)})"]
        for label, path in (("CSV", files.cells), ("scores", files.scores)):
            if path.exists():
                links.append(f"[{label}]({quote(prefix + path.name)})")
        yield f"- {', '.join(links)}{'' if page.was_run else ': not run'}"


def _cross_validated(scores: Path) -> set[str]:
    with contextlib.suppress(*_DAMAGE):
        return {
            row["dataset"]
            for row in read_rows(scores, columns=("dataset", "fold"))
            if row["fold"] == "1"
        }
    return set()


def _named(kind: FigureKind, ran: Sequence[str]) -> list[tuple[str, str]]:
    if kind in names.OF_ALL_ROWS:
        return [names.OF_ALL_ROWS[kind]]
    # The files don't hold an outside method's title, and listing them must not import it.
    titles = {x: METHODS[x].title if x in METHODS else x for x in [*METHODS, *ran] if x in ran}
    shown = names.pictured(kind, list(titles)) if kind == "examples" else titles
    return [names.of_row(kind, method, titles[method]) for method in shown]


def _category_figures(
    folder: Path, table: Table, cells: Sequence[Cell], *, has_folds: bool
) -> Iterator[str]:
    """`cells` are those of one category's experiments that ran."""
    first = cells[0]
    seed = min(first.seeds, default=0)
    subject = subject_title(first.dataset, seed, synthetic=first.synthetic, has_folds=has_folds)
    for kind in table.figures:
        for name, caption in _named(kind, [cell.method for cell in cells]):
            stem = f"{table.id}_{safe_name(first.dataset)}_{name}"
            local = f"{LOCAL}/{stem}.jpg"
            paths = (f"{SHARED}/{stem}.png", f"{SHARED}/{stem}.jpg", local)
            # Every run has examples. Git ignores the local ones, so a checkout lacks their files.
            absent = local if kind == "examples" else None
            if path := next((x for x in paths if (folder / x).exists()), absent):
                yield markdown.figure_line(path, f"{caption}: {subject}", is_local=path == local)


def _figures(folder: Path, page: _Page) -> Iterator[str]:
    table, synthetic = _TABLES.get(page.id), any(cell.synthetic for cell in page.cells)
    path, caption = names.of_speed(page.id, synthetic=synthetic)
    if page.id == _SPEED:
        path, caption = SPEED_FIGURE, SPEED_CAPTION
    if (folder / path).exists():
        yield markdown.figure_line(path, caption, is_local=False)
    if table and table.figures:
        ran = [cell for cell in page.cells if cell.device and cell.subset in ("all", "even")]
        folded = _cross_validated(table_files(folder, page.id).scores)
        for dataset in dict.fromkeys(cell.dataset for cell in ran):
            own = [cell for cell in ran if cell.dataset == dataset]
            yield from _category_figures(folder, table, own, has_folds=dataset in folded)


def _blocks(folder: Path) -> Iterator[str]:
    pages = _pages(folder)
    yield from (PAGE_SIGNATURE, "# Results", "## Tables", "\n".join(_links(folder, pages)))
    for other in sorted(path for path in folder.iterdir() if path.name != CHANGED_RUNS):
        if other.is_dir() and (others := _pages(other)):
            yield f"In {escape(other.name)}/:"
            yield "\n".join(_links(other, others, f"{other.name}/"))
    for page in pages:
        if figures := list(_figures(folder, page)):
            yield from (f"## Figures of {page.title}", *figures)


def write_index(folder: Path) -> Path | None:
    """Returns None, and writes nothing, where the folder has a README.md that is not ours."""
    path = folder / _NAME
    if os.path.lexists(path) and not is_signed(path, PAGE_SIGNATURE):
        return None
    atomic.write_files({path: "\n\n".join(_blocks(folder)) + "\n"})
    return path
