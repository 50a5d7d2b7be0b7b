"""Cells as they read on a page, arranged in Markdown grids."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from tabulate import tabulate

from benchmarks import published
from benchmarks.aggregate.cell import Cell, Entry
from benchmarks.aggregate.counts import COUNTED
from benchmarks.aggregate.table_metrics import METRICS
from benchmarks.render.text import escape
from benchmarks.spec import Axis
from data_pipelines.datasets.category import DEFECT, GOOD

_THRESHOLDS_LISTED = 3
_PERCENTAGES = ("rate", "share")


def _number(value: float, metric: str) -> str:
    if metric == "ssim_weight":
        return f"{value:g}:1"
    digits = {"fraction": 3, "amount": 1, "setting": 1}
    style = METRICS[metric].style
    if style == "gain":
        return f"{value:+z.3f}"
    if style in ("count", "size"):
        return f"{value:,.{0 if style == 'size' else 1}f}".removesuffix(".0")
    return f"{100 * value:.1f}" if style in _PERCENTAGES else f"{value:.{digits[style]}f}"


def ours_text(cell: Cell) -> str:
    """Our figure with its spread, count and interval, or in a word why there is none."""
    if cell.value is None:
        return cell.note.partition(":")[0]
    is_rate = METRICS[cell.metric].style in _PERCENTAGES
    text = f"**{_number(cell.value, cell.metric)}{'%' if is_rate else ''}**"
    if cell.seed_std is not None and METRICS[cell.metric].style != "size":
        text += f" ±{_number(cell.seed_std, cell.metric).lstrip('+')}"
    if cell.correct is not None:
        text += f" {round(cell.correct, 1):g}/{cell.n}"
    if cell.low is not None and cell.high is not None:
        ends = (cell.low, cell.high)
        low, high = (f"{100 * end:.0f}" if is_rate else _number(end, cell.metric) for end in ends)
        text += f" ({low}{' to ' if METRICS[cell.metric].style == 'gain' else '-'}{high})"
    return text


def _published_text(cell: Cell) -> str:
    if cell.paper is None:
        return ""
    if METRICS[cell.metric].style == "rate":
        return f"{100 * cell.paper:g}%"
    return f"{cell.paper:,.12g}" + (":1" if cell.metric == "ssim_weight" else "")


def thresholds_text(cell: Cell) -> str:
    """Those of all seeds and folds, or their range."""
    texts = dict.fromkeys(f"{threshold:.3g}" for threshold in cell.thresholds)
    if len(texts) > _THRESHOLDS_LISTED:
        return f"{min(cell.thresholds):.3g} to {max(cell.thresholds):.3g}"
    return ", ".join(texts)


# Categories stand side by side, as in the paper, until they hold more of our figures than this.
_FIGURES_SIDE_BY_SIDE = 6
_LABELS: dict[Axis, Callable[[Entry], str]] = {
    "model": lambda entry: escape(entry.row),
    "category": lambda entry: escape(entry.cell.dataset),
    "metric": lambda entry: escape(entry.heading),
}


def _columns(entries: Sequence[Entry], rows: Sequence[str]) -> Iterator[list[str]]:
    """One category's columns, each a heading and then a text for each row."""
    name = escape(entries[0].cell.dataset)
    for heading in dict.fromkeys(entry.heading for entry in entries):
        cells = {entry.row: entry.cell for entry in entries if entry.heading == heading}
        for title, describe in (
            (f"{name} {escape(heading)}", ours_text),
            ("published", _published_text),
        ):
            if any(texts := [describe(cells[row]) if row in cells else "" for row in rows]):
                yield [title, *texts]
    texts = [thresholds_text(cells[row]) if row in cells else "" for row in rows]
    if any(texts) and entries[0].cell.metric != "threshold":
        yield ["threshold", *texts]


def grid(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A Markdown table of texts that are already escaped."""
    return str(tabulate(rows, heading, tablefmt="github", disable_numparse=True))


def side_by_side(entries: Sequence[Entry]) -> Iterator[str]:
    """Grids in which models run down, and categories stand side by side."""
    datasets = list(dict.fromkeys(entry.cell.dataset for entry in entries))
    count = max(1, _FIGURES_SIDE_BY_SIDE // len({entry.heading for entry in entries}))
    for start in range(0, len(datasets), count):
        shown = datasets[start : start + count]
        by_dataset = [[e for e in entries if e.cell.dataset == dataset] for dataset in shown]
        longest_first = sorted(by_dataset, key=len, reverse=True)
        rows = list(dict.fromkeys(entry.row for own in longest_first for entry in own))
        columns = [
            ["Model", *map(escape, rows)],
            *(c for own in by_dataset for c in _columns(own, rows)),
        ]
        heading, *body = zip(*columns, strict=True)
        yield grid(heading, body)


def _pivoted_columns(title: str, entries: Sequence[Entry | None]) -> Iterator[list[str]]:
    ours, theirs = (
        [describe(entry.cell) if entry else "" for entry in entries]
        for describe in (ours_text, _published_text)
    )
    if not any(entry.cell.budget for entry in entries if entry):
        yield [title, *theirs]  # A method that is only quoted.
        return
    yield [title, *ours]
    if any(theirs):
        yield ["published", *theirs]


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


def _count_column(images: Cell, width: Cell, height: Cell) -> list[str]:
    training = {published.TRAIN: "training, good", published.TRAIN_DEFECTIVE: "training, defective"}
    heading = training.get(images.subset, f"test, {images.subset}")
    ours = [f"**{images.value}**", f"**{width.value}x{height.value}**"]
    amount, size = ours if images.value else ["not run" if images.note else "**0**"] * 2
    theirs = [str(images.paper), f"{width.paper}x{height.paper}"] if width.paper else ["", ""]
    return [escape(heading), amount, theirs[0], size, theirs[1]]


def counts_by_kind(cells: Sequence[Cell]) -> Iterator[str]:
    """A grid for each category, as in the autoencoder paper."""
    yield "Read from the files, in bold. The size is the commonest one."
    for name in dict.fromkeys(cell.dataset for cell in cells):
        by_metric = ([c for c in cells if (c.dataset, c.metric) == (name, m)] for m in COUNTED)
        columns = [_count_column(*three) for three in zip(*by_metric, strict=True)]
        labels = [escape(name), "Images", "published", "Size", "published"]
        heading, *rows = (row for row in zip(labels, *columns, strict=True) if any(row[1:]))
        yield grid(heading, rows)


def counts_by_class(cells: Sequence[Cell]) -> Iterator[str]:
    """Categories run across, as in the TSDNet paper."""
    yield "Defective / good images. Ours are read from the files, and in bold."
    counts = {(cell.dataset, cell.subset): cell for cell in cells if cell.metric == "images"}
    names = list(dict.fromkeys(cell.dataset for cell in cells))
    absent = {cell.dataset for cell in cells if cell.note}
    rows = []
    halves = {"Train": (published.TRAIN_DEFECTIVE, published.TRAIN), "Test": (DEFECT, GOOD)}
    for half, subsets in halves.items():
        ours, theirs = [half], [f"{half}, published"]
        for name in names:
            pair = [counts.get((name, subset), Cell("", "", "", "", "", 0)) for subset in subsets]
            ours.append("not run" if name in absent else f"**{pair[0].value} / {pair[1].value}**")
            theirs.append(f"{pair[0].paper} / {pair[1].paper}" if pair[0].paper else "")
        rows += [ours, theirs] if any(theirs[1:]) else [ours]
    yield grid(["Class", *map(escape, names)], rows)
