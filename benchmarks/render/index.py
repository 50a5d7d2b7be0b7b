"""An output folder's README.md: every table and figure in it, whichever command wrote them."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from benchmarks.render.keeping import CHANGED_RUNS
from benchmarks.render.markdown import LOCAL_FIGURE
from benchmarks.render.outputs import table_files
from benchmarks.render.text import escape, lines_of
from benchmarks.tables import TABLES
from data_pipelines.io import atomic
from data_pipelines.io.safety import PAGE_SIGNATURE, is_signed

_NAME = "README.md"


def _pages(folder: Path) -> list[tuple[str, str, list[str]]]:
    """Each table's id, title and lines, in the order in which they are declared."""
    pages = []
    for path in sorted(folder.glob("*.md")):
        if path.name != _NAME and is_signed(path, PAGE_SIGNATURE):
            lines = lines_of(path)
            title = next((line[2:] for line in lines if line.startswith("# ")), path.stem)
            pages.append((path.stem, title, lines))

    ids = [table.id for table in TABLES]
    return sorted(pages, key=lambda page: ids.index(page[0]) if page[0] in ids else len(ids))


def _links(folder: Path, prefix: str) -> Iterator[str]:
    for table_id, title, lines in _pages(folder):
        page, cells, scores = table_files(folder, table_id)
        links = [f"[{title}]({quote(prefix + page.name)})"]
        for label, path in (("CSV", cells), ("scores", scores)):
            links += [f"[{label}]({quote(prefix + path.name)})"] * path.exists()
        was_run = any(line.startswith("|") and "**" in line for line in lines) or scores.exists()
        yield f"- {', '.join(links)}{'' if was_run else ': not run'}"


def _blocks(folder: Path) -> Iterator[str]:
    yield from (PAGE_SIGNATURE, "# Results", "## Tables", "\n".join(_links(folder, "")))
    for other in sorted(path for path in folder.iterdir() if path.name != CHANGED_RUNS):
        if other.is_dir() and (links := "\n".join(_links(other, f"{other.name}/"))):
            yield from (f"In {escape(other.name)}/:", links)
    for _, title, lines in _pages(folder):
        if figures := [line for line in lines if line.startswith(("![", LOCAL_FIGURE))]:
            yield from (f"## Figures of {title}", *figures)


def write_index(folder: Path) -> Path | None:
    """Returns None, and writes nothing, where the folder has a README.md that is not ours."""
    path = folder / _NAME
    if os.path.lexists(path) and not is_signed(path, PAGE_SIGNATURE):
        return None
    atomic.write_files({path: "\n\n".join(_blocks(folder)) + "\n"})
    return path
