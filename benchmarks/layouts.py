"""Arranging a panel's entries in Markdown grids."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from tabulate import tabulate

from benchmarks import cell_text
from benchmarks.cell import Entry
from benchmarks.declarations import Axis
from benchmarks.markdown_text import escape

# Categories stand side by side, as in the paper, until they hold more of our figures than this.
_FIGURES_SIDE_BY_SIDE = 6
_LABELS: dict[Axis, Callable[[Entry], str]] = {
    "model": lambda entry: entry.row,
    "category": lambda entry: escape(entry.cell.dataset),
    "metric": lambda entry: escape(entry.heading),
}


def _columns(entries: Sequence[Entry], rows: Sequence[str]) -> Iterator[list[str]]:
    """One category's columns, each a heading and then a text for each row."""
    name = escape(entries[0].cell.dataset)
    for heading in dict.fromkeys(entry.heading for entry in entries):
        cells = {entry.row: entry.cell for entry in entries if entry.heading == heading}
        for title, describe in (
            (f"{name} {escape(heading)}", cell_text.ours),
            ("published", cell_text.published),
        ):
            if any(texts := [describe(cells[row]) if row in cells else "" for row in rows]):
                yield [title, *texts]
    texts = [cell_text.thresholds(cells[row]) if row in cells else "" for row in rows]
    if any(texts) and entries[0].cell.metric != "threshold":
        yield ["threshold", *texts]


def grid(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return str(tabulate(rows, heading, tablefmt="github", disable_numparse=True))


def side_by_side(entries: Sequence[Entry]) -> Iterator[str]:
    datasets = list(dict.fromkeys(entry.cell.dataset for entry in entries))
    count = max(1, _FIGURES_SIDE_BY_SIDE // len({entry.heading for entry in entries}))
    for start in range(0, len(datasets), count):
        shown = datasets[start : start + count]
        by_dataset = [[e for e in entries if e.cell.dataset == dataset] for dataset in shown]
        longest_first = sorted(by_dataset, key=len, reverse=True)
        rows = list(dict.fromkeys(entry.row for own in longest_first for entry in own))
        columns = [["Model", *rows], *(c for own in by_dataset for c in _columns(own, rows))]
        heading, *body = zip(*columns, strict=True)
        yield grid(heading, body)


def _pivoted_columns(title: str, entries: Sequence[Entry | None]) -> Iterator[list[str]]:
    ours, published = (
        [describe(entry.cell) if entry else "" for entry in entries]
        for describe in (cell_text.ours, cell_text.published)
    )
    if not any(entry.cell.budget for entry in entries if entry):
        yield [title, *published]  # A method that is only quoted.
        return
    yield [title, *ours]
    if any(published):
        yield ["published", *published]


def pivoted(entries: Sequence[Entry], down: Axis, across: Axis) -> Iterator[str]:
    """A grid for each value of the third axis, which heads its first column."""
    (apart,) = set(_LABELS) - {down, across}
    places = {tuple(_LABELS[axis](e) for axis in (apart, across, down)): e for e in entries}
    for name in dict.fromkeys(place[0] for place in places):
        own = [place for place in places if place[0] == name]
        rows = list(dict.fromkeys(place[2] for place in own))
        columns = [[name, *rows]]
        for title in dict.fromkeys(place[1] for place in own):
            columns += _pivoted_columns(title, [places.get((name, title, row)) for row in rows])
        heading, *body = zip(*columns, strict=True)
        yield grid(heading, body)
