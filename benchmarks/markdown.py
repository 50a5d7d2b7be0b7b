"""A table as Markdown: laid out like the paper's, with our figures beside the published ones."""

from collections.abc import Iterator, Sequence

from tabulate import tabulate

from benchmarks import footer, published
from benchmarks.cells import Cell
from benchmarks.declarations import Panel
from benchmarks.markdown_text import escape
from benchmarks.plan import Plan
from inspection.registry import METHODS

SIGNATURE = "<!-- Written by flawbench, and replaced by its next run. -->"
# As in the paper. More would be too wide to read.
_CATEGORIES_SIDE_BY_SIDE = 2


def _ours(cell: Cell | None) -> str:
    if cell is None:
        return ""
    if cell.value is None:
        return cell.note.partition(":")[0]
    is_rate = cell.correct is not None
    text = f"**{cell.value:.1%}**" if is_rate else f"**{cell.value:.3f}**"
    if cell.seed_std is not None:
        text += f" ±{100 * cell.seed_std:.1f}" if is_rate else f" ±{cell.seed_std:.3f}"
    if cell.correct is not None:
        text += f" {round(cell.correct, 1):g}/{cell.n}"
    if cell.low is not None and cell.high is not None:
        low, high = cell.low, cell.high
        text += f" ({100 * low:.0f}-{100 * high:.0f})" if is_rate else f" ({low:.3f}-{high:.3f})"
    return text


def _published(cell: Cell | None) -> str:
    if cell is None or cell.paper is None:
        return ""
    return f"{cell.paper:.0%}" if cell.protocol else f"{cell.paper:.4f}"


def _columns(
    panel: Panel, dataset: str, methods: Sequence[str], cells: Sequence[Cell]
) -> Iterator[list[str]]:
    """One category's columns, each a heading and then an entry for each method."""
    index = {(cell.method, cell.metric): cell for cell in cells if cell.dataset == dataset}
    name = escape(dataset)
    for column in panel.columns:
        found = [index.get((method, column.metric)) for method in methods]
        yield [f"{name} {column.heading}", *map(_ours, found)]
        if any(map(_published, found)):
            yield ["published", *map(_published, found)]
    first = [index[method, panel.columns[0].metric] for method in methods if method in METHODS]
    if panel.protocol == "calibrated" and any(cell.thresholds for cell in first):
        yield ["threshold", *(", ".join(f"{t:g}" for t in cell.thresholds) for cell in first)]
    if panel.timed and any(cell.train_seconds is not None for cell in first):
        yield ["training, s", *(_rounded(cell.train_seconds) for cell in first)]
        yield ["ms an image", *(_rounded(cell.infer_ms) for cell in first)]


def _rounded(amount: float | None) -> str:
    return "" if amount is None else f"{amount:.{0 if amount >= 10 else 1}f}"


def _thresholds(panel: Panel, cells: Sequence[Cell]) -> str:
    """The constants that the panel's protocol used, or the rates that it promised."""
    if panel.protocol == "paper":
        label = "Thresholds"
        facts = {cell.dataset: f"{cell.thresholds[0]:g}" for cell in cells if cell.thresholds}
    else:
        label = "Promised false-alarm rate"
        facts = {c.dataset: f"{c.false_alarm_rate:.1%}" for c in cells if c.false_alarm_rate}
    listed = ", ".join(f"{fact} for {escape(dataset)}" for dataset, fact in facts.items())
    return f" {label}: {listed}." if facts else ""


def _title(method: str) -> str:
    if method in METHODS:
        return METHODS[method].title
    return f"{published.baseline_title(method)}, published only"


def _panel(panel: Panel, all_cells: Sequence[Cell]) -> Iterator[str]:
    cells = [cell for cell in all_cells if (cell.protocol, cell.subset) == (panel.protocol, "all")]
    if not cells:
        return
    yield f"## {panel.title}"
    yield panel.caption + _thresholds(panel, cells)
    datasets = list(dict.fromkeys(cell.dataset for cell in cells))
    for start in range(0, len(datasets), _CATEGORIES_SIDE_BY_SIDE):
        shown = datasets[start : start + _CATEGORIES_SIDE_BY_SIDE]
        methods = list(dict.fromkeys(cell.method for cell in cells if cell.dataset in shown))
        columns = [["Model", *map(_title, methods)]]
        for dataset in shown:
            columns += _columns(panel, dataset, methods, cells)
        heading, *rows = zip(*columns, strict=True)
        yield tabulate(rows, heading, tablefmt="github", disable_numparse=True)


def render(plan: Plan, cells: Sequence[Cell]) -> str:
    title = plan.table.title + (" (synthetic demo set)" if plan.data.synthetic else "")
    legend = (
        "Our figures are in bold, followed by any count of images judged rightly and, in "
        "brackets, a 95% interval over the test images."
    )
    if len(plan.table.seeds) > 1:
        legend += " Each is a mean over seeds, and ± is the standard deviation between them."
    blocks = [SIGNATURE, f"# {title}", legend]
    for panel in plan.table.panels:
        blocks += _panel(panel, cells)
    blocks += ["## How this was made", footer.render(plan, cells)]
    return "\n\n".join(blocks) + "\n"
