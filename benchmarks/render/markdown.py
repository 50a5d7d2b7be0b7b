"""A table as Markdown: laid out like the paper's, with our figures beside the published ones."""

from collections.abc import Iterable, Iterator, Sequence

from benchmarks.aggregate.cell import Cell, Entry
from benchmarks.published import rules
from benchmarks.render import footer, grids
from benchmarks.render.figures.drawing import FigureFile
from benchmarks.render.text import escape
from benchmarks.run.plan import Plan
from benchmarks.spec import Panel, Table
from data_pipelines.io.safety import PAGE_SIGNATURE

_LOCAL_FIGURE = "Not for redistribution, so kept out of the repository"
_LEGEND = (
    "Our figures are in bold, followed by the count behind a rate and, in brackets, a 95% "
    "interval over the test images."
)
_SPREAD = "Where a row has several seeds it is their mean, and ± their standard deviation."


def _caption(panel: Panel, entries: Sequence[Entry]) -> str:
    caption = panel.caption
    own_rule = (e.experiment for e in entries if e.experiment and e.cell.protocol == "paper")
    if any(experiment.has_area_rule for experiment in own_rule):
        caption += f" {rules.MINIMUM_AREA_NOTE}"
    rates = {e.cell.dataset: e.cell.false_alarm_rate for e in entries if e.cell.false_alarm_rate}
    if rates and all(column.metric != "promised_fpr" for column in panel.columns):
        listed = ", ".join(f"{rate:.1%} for {escape(dataset)}" for dataset, rate in rates.items())
        caption += f" Promised false-alarm rate: {listed}."
    return caption


def _panel(panel: Panel, entries: Sequence[Entry]) -> Iterator[str]:
    yield f"## {panel.title}"
    yield _caption(panel, entries)
    if panel.layout:
        yield from grids.pivoted(entries, *panel.layout)
        used = dict.fromkeys(
            f"{escape(e.cell.dataset)}, {escape(e.row)}: {grids.thresholds_text(e.cell)}."
            for e in entries
            if e.cell.thresholds
        )
        yield f"Thresholds. {' '.join(used)}" if used else ""
    else:
        yield from grids.side_by_side(entries)


def _timing(plan: Plan, entries: Sequence[Entry]) -> Iterator[str]:
    # All of an experiment's cells hold the same times.
    cells = {entry.experiment: entry.cell for entry in entries if entry.cell.device}
    rows = []
    for experiment in plan.experiments:
        if cell := cells.get(experiment):
            data = ", ".join(filter(None, (experiment.dataset, experiment.split)))
            facts = [", ".join(map(str, cell.seeds)), cell.resolution]
            times = (f"{x:.0f}" for x in (cell.train_seconds, cell.compile_seconds, cell.infer_ms))
            rows.append([escape(data), escape(experiment.title), *facts, *times])
    if rows:
        yield "## Timing"
        yield (
            "Training covers all of one model's stages, without compilation, which runs that "
            "follow each other share. Time an image is the median from decoded pixels to verdict "
            "and map."
        )
        headings = "Data|Model|seeds|working size|training, s|compilation, s|ms an image"
        yield grids.grid(headings.split("|"), rows)


def figure_line(path: str, caption: str, *, is_local: bool) -> str:
    """Shows a figure, or only names one that may not be passed on."""
    if is_local:
        return f"{_LOCAL_FIGURE}: `{path}`. {escape(caption)}"
    return f"![{escape(caption)}]({path})"


def body(plan: Plan, entries: Sequence[Entry], pictures: Sequence[FigureFile]) -> Iterator[str]:
    """The blocks of a table that has rows: its panels, figures and times."""
    has_seeds = any(entry.cell.seed_std is not None for entry in entries)
    yield f"{_LEGEND} {_SPREAD}" if has_seeds else _LEGEND
    for panel in filter(None, (*plan.table.panels, plan.table.quotes_apart)):
        if shown := [entry for entry in entries if entry.panel is panel and entry.heading]:
            yield from _panel(panel, shown)
    if pictures:
        yield "## Figures"
        yield from (figure_line(x.path, x.caption, is_local=x.is_local) for x in pictures)
    yield from _timing(plan, entries)


def counts_body(plan: Plan, cells: Sequence[Cell]) -> Iterator[str]:
    """The blocks of a table that counts images."""
    return grids.counts_by_class(cells) if plan.table.labelled else grids.counts_by_kind(cells)


def title(table: Table, categories: Iterable[str], *, synthetic: bool) -> str:
    """A table about one category names what it ran on."""
    if synthetic:
        return f"{table.title} (synthetic demo set)"
    if len(table.categories) == 1 and not table.takes_any and (names := ", ".join(categories)):
        return f"{table.title} ({escape(names)})"
    return table.title


def page(plan: Plan, body: Iterable[str], cells: Sequence[Cell]) -> str:
    """The whole file: the body between its title and its footer."""
    blocks = [
        PAGE_SIGNATURE,
        f"# {title(plan.table, plan.data.names, synthetic=plan.data.synthetic)}",
        *body,
        "## How this was made",
        footer.render(plan, cells),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
