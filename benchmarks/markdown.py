"""A table as Markdown: laid out like the paper's, with our figures beside the published ones."""

from collections.abc import Iterable, Iterator, Sequence

from tabulate import tabulate

from benchmarks import footer
from benchmarks.cells import Cell, Entry, described
from benchmarks.declarations import Panel
from benchmarks.figures.drawing import Picture
from benchmarks.markdown_text import escape
from benchmarks.measures import MEASURES
from benchmarks.plan import Plan
from benchmarks.schedule import Outcomes

SIGNATURE = "<!-- Written by flawbench, and replaced by its next run. -->"
LOCAL_FIGURE = "Not for redistribution, so kept out of the repository"
# Categories stand side by side, as in the paper, until they hold more of our figures than this.
_FIGURES_SIDE_BY_SIDE = 6
_LEGEND = (
    "Our figures are in bold, followed by any count judged rightly and, in brackets, a 95% "
    "interval over the test images."
)


def _number(value: float, metric: str) -> str:
    if metric == "ssim_weight":
        return f"{value:g}:1"
    digits = {"fraction": 3, "amount": 1, "setting": 1}
    style = MEASURES[metric].style
    return f"{100 * value:.1f}" if style == "rate" else f"{value:.{digits[style]}f}"


def _ours(cell: Cell) -> str:
    if cell.value is None:
        return cell.note.partition(":")[0]
    is_rate = cell.correct is not None
    text = f"**{_number(cell.value, cell.metric)}{'%' * is_rate}**"
    if cell.seed_std is not None:
        text += f" ±{_number(cell.seed_std, cell.metric)}"
    if cell.correct is not None:
        text += f" {round(cell.correct, 1):g}/{cell.n}"
    if cell.low is not None and cell.high is not None:
        ends = (cell.low, cell.high)
        low, high = (f"{100 * end:.0f}" if is_rate else _number(end, cell.metric) for end in ends)
        text += f" ({low}-{high})"
    return text


def _published(cell: Cell) -> str:
    if cell.paper is None:
        return ""
    if MEASURES[cell.metric].style == "rate":
        return f"{100 * cell.paper:g}%"
    return f"{cell.paper:g}" + (":1" if cell.metric == "ssim_weight" else "")


def _thresholds(cell: Cell) -> str:
    return ", ".join(dict.fromkeys(f"{threshold:.3g}" for threshold in cell.thresholds))


def _columns(entries: Sequence[Entry], rows: Sequence[str]) -> Iterator[list[str]]:
    """One category's columns, each a heading and then a text for each row."""
    name = escape(entries[0].cell.dataset)
    for heading in dict.fromkeys(entry.heading for entry in entries):
        cells = {entry.row: entry.cell for entry in entries if entry.heading == heading}
        for title, describe in ((f"{name} {escape(heading)}", _ours), ("published", _published)):
            if any(texts := [describe(cells[row]) if row in cells else "" for row in rows]):
                yield [title, *texts]
    texts = [_thresholds(cells[row]) if row in cells else "" for row in rows]
    if any(texts) and entries[0].cell.metric != "threshold":
        yield ["threshold", *texts]


def _grid(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return str(tabulate(rows, heading, tablefmt="github", disable_numparse=True))


def _panel(panel: Panel, entries: Sequence[Entry]) -> Iterator[str]:
    yield f"## {panel.title}"
    rates = {e.cell.dataset: e.cell.false_alarm_rate for e in entries if e.cell.false_alarm_rate}
    promised = ", ".join(f"{rate:.1%} for {escape(dataset)}" for dataset, rate in rates.items())
    yield panel.caption + (f" Promised false-alarm rate: {promised}." if promised else "")
    datasets = list(dict.fromkeys(entry.cell.dataset for entry in entries))
    count = max(1, _FIGURES_SIDE_BY_SIDE // len({entry.heading for entry in entries}))
    for start in range(0, len(datasets), count):
        shown = datasets[start : start + count]
        by_dataset = [[e for e in entries if e.cell.dataset == dataset] for dataset in shown]
        longest_first = sorted(by_dataset, key=len, reverse=True)
        rows = list(dict.fromkeys(entry.row for own in longest_first for entry in own))
        columns = [["Model", *rows], *(c for own in by_dataset for c in _columns(own, rows))]
        heading, *body = zip(*columns, strict=True)
        yield _grid(heading, body)


def _timing(plan: Plan, outcomes: Outcomes) -> Iterator[str]:
    rows = []
    for line in plan.lines:
        cell = described(line, plan, outcomes)
        amounts = (cell.train_seconds, cell.compile_seconds, cell.infer_ms)
        if not cell.note:
            facts = [", ".join(map(str, line.seeds)), cell.resolution]
            rows.append([escape(line.dataset), line.title, *facts, *(f"{x:.0f}" for x in amounts)])
    if rows:
        yield "## Timing"
        yield (
            "Training covers both stages of a DEC model, without compilation, which runs that "
            "follow each other share. Time an image is the median from decoded pixels to verdict "
            "and map."
        )
        headings = "Data|Model|seeds|working size|training, s|compilation, s|ms an image"
        yield _grid(headings.split("|"), rows)


def _figures(pictures: Sequence[Picture]) -> Iterator[str]:
    if pictures:
        yield "## Figures"
    for picture in pictures:
        caption = escape(picture.caption)
        if picture.is_local:
            yield f"{LOCAL_FIGURE}: `{picture.path}`. {caption}"
        else:
            yield f"![{caption}]({picture.path})"


def grids(
    plan: Plan, entries: Sequence[Entry], outcomes: Outcomes, pictures: Sequence[Picture]
) -> Iterator[str]:
    has_seeds = any(entry.cell.seed_std is not None for entry in entries)
    spread = " Where a row has several seeds it is their mean, and ± their standard deviation."
    yield _LEGEND + spread * has_seeds
    for panel in plan.table.panels:
        if shown := [entry for entry in entries if entry.panel is panel and entry.heading]:
            yield from _panel(panel, shown)
    yield from _figures(pictures)
    yield from _timing(plan, outcomes)


def page(plan: Plan, body: Iterable[str], cells: Sequence[Cell]) -> str:
    title = plan.table.title
    if plan.data.synthetic:
        title += " (synthetic demo set)"
    elif len(plan.table.categories) == 1:
        title += f" ({escape(', '.join(plan.data.names))})"
    blocks = [SIGNATURE, f"# {title}", *body, "## How this was made", footer.render(plan, cells)]
    return "\n\n".join(filter(None, blocks)) + "\n"
