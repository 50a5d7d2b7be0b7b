"""A table as Markdown: laid out like the paper's, with our figures beside the published ones."""

from collections.abc import Iterable, Iterator, Sequence

from benchmarks.aggregate.cell import Cell, Entry
from benchmarks.aggregate.cells import described
from benchmarks.published import BASELINES
from benchmarks.render import footer
from benchmarks.render.figures.drawing import FigureFile
from benchmarks.render.grids import grid, pivoted, side_by_side, thresholds_text
from benchmarks.render.text import escape
from benchmarks.run.plan import Plan
from benchmarks.run.schedule import Outcomes
from benchmarks.spec import Panel
from data_pipelines.io.safety import PAGE_SIGNATURE

LOCAL_FIGURE = "Not for redistribution, so kept out of the repository"
_LEGEND = (
    "Our figures are in bold, followed by any count judged rightly and, in brackets, a 95% "
    "interval over the test images."
)
_MINIMUM_AREA = (
    " The baselines are judged by MVTec's rule instead: a region counts if it covers "
    "`minimum_area` of the image, by default 0.1%, and the threshold is the lowest that leaves "
    "none in the held-out good images."
)


def _panel(panel: Panel, entries: Sequence[Entry]) -> Iterator[str]:
    yield f"## {panel.title}"
    rates = {e.cell.dataset: e.cell.false_alarm_rate for e in entries if e.cell.false_alarm_rate}
    promised = ", ".join(f"{rate:.1%} for {escape(dataset)}" for dataset, rate in rates.items())
    is_due = bool(rates) and all(column.metric != "promised_fpr" for column in panel.columns)
    by_area = any(e.cell.protocol == "paper" and e.cell.method in BASELINES for e in entries)
    yield (
        panel.caption
        + _MINIMUM_AREA * by_area
        + f" Promised false-alarm rate: {promised}." * is_due
    )
    if panel.layout:
        yield from pivoted(entries, *panel.layout)
        used = dict.fromkeys(
            f"{escape(e.cell.dataset)}, {e.row}: {thresholds_text(e.cell)}."
            for e in entries
            if e.cell.thresholds
        )
        yield f"Thresholds. {' '.join(used)}" if used else ""
    else:
        yield from side_by_side(entries)


def _timing(plan: Plan, outcomes: Outcomes) -> Iterator[str]:
    rows = []
    for experiment in plan.experiments:
        cell = described(experiment, plan, outcomes)
        amounts = (cell.train_seconds, cell.compile_seconds, cell.infer_ms)
        if not cell.note:
            facts = [", ".join(map(str, experiment.seeds)), cell.resolution]
            data = escape(
                f"{experiment.dataset}, {experiment.split}"
                if experiment.split
                else experiment.dataset
            )
            rows.append([data, experiment.title, *facts, *(f"{x:.0f}" for x in amounts)])
    if rows:
        yield "## Timing"
        yield (
            "Training covers all of one model's stages, without compilation, which runs that "
            "follow each other share. Time an image is the median from decoded pixels to verdict "
            "and map."
        )
        headings = "Data|Model|seeds|working size|training, s|compilation, s|ms an image"
        yield grid(headings.split("|"), rows)


def _figures(pictures: Sequence[FigureFile]) -> Iterator[str]:
    if pictures:
        yield "## Figures"
    for picture in pictures:
        caption = escape(picture.caption)
        if picture.is_local:
            yield f"{LOCAL_FIGURE}: `{picture.path}`. {caption}"
        else:
            yield f"![{caption}]({picture.path})"


def body(
    plan: Plan, entries: Sequence[Entry], outcomes: Outcomes, pictures: Sequence[FigureFile]
) -> Iterator[str]:
    has_seeds = any(entry.cell.seed_std is not None for entry in entries)
    spread = " Where a row has several seeds it is their mean, and ± their standard deviation."
    yield _LEGEND + spread * has_seeds
    for panel in filter(None, (*plan.table.panels, plan.table.quotes_apart)):
        if shown := [entry for entry in entries if entry.panel is panel and entry.heading]:
            yield from _panel(panel, shown)
    yield from _figures(pictures)
    yield from _timing(plan, outcomes)


def page(plan: Plan, body: Iterable[str], cells: Sequence[Cell]) -> str:
    title = plan.table.title
    if plan.data.synthetic:
        title += " (synthetic demo set)"
    elif len(plan.table.categories) == 1 and not plan.table.takes_any:
        title += f" ({escape(', '.join(plan.data.names))})"
    blocks = [
        PAGE_SIGNATURE,
        f"# {title}",
        *body,
        "## How this was made",
        footer.render(plan, cells),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
