"""The account under a table: its command, data, gaps, hardware and versions."""

import platform
from collections.abc import Iterator, Sequence

from benchmarks.aggregate.cell import Cell
from benchmarks.published import rules
from benchmarks.render.text import code, escape
from benchmarks.run.plan import Plan
from benchmarks.torch_baselines import optional
from data_pipelines.datasets.category import Category, DatasetStats
from inspection.runtime.fingerprints import library_versions

SIZE_ORDER = "Sizes are width x height."
_SIZES_LISTED = 3


def describe_stats(stats: DatasetStats) -> str:
    """The numbers and sizes of a category's images, in words."""
    sizes = [f"{width}x{height}" for width, height in sorted(stats.sizes)]
    size = " or ".join(sizes)
    if len(sizes) > _SIZES_LISTED:
        widths, heights = zip(*stats.sizes, strict=True)
        size = f"{min(widths)}x{min(heights)} to {max(widths)}x{max(heights)}"
    tested = f"{stats.good} good and {stats.defective} defective"
    if stats.train_defective:
        training = f"{stats.train} good and {stats.train_defective} defective training"
        return f"{training}, {tested} test images of {size}"
    if stats.train:
        return f"{stats.train} training, {tested} test images of {size}"
    return f"{tested} images of {size}"


def _describe_data(category: Category, *, synthetic: bool) -> str:
    stats, official = category.stats, category.official
    text = f"{escape(category.name)}: {describe_stats(stats)}."
    if synthetic:
        text += " Synthetic: these figures say nothing about real surfaces."
    elif official is None:
        text += " Not a category of an official set."
    elif stats.matches(official):
        text += " Counts and sizes match the official set."
    else:
        text += (
            f" **This is not the official set**, which has {describe_stats(official)}."
            " Figures from the two are not strictly comparable."
        )
    if official and 0 < stats.train + stats.good == official.train:
        text += (
            " Its training and good test images add up to the official training set, so the good"
            " test images appear to be training images standing in for the official ones."
        )
    if category.leaked:
        text += f" Training files left out as copies of test images: {category.leaked}."
    return f"{text} {category.split_note}".strip()


def _departures(plan: Plan) -> Iterator[str]:
    for x in plan.experiments:
        changed = rules.departures(x.row.method, x.config, x.method.budgets["full"])
        if x.jobs and changed:
            listed = (f"{code(key)} {ours} ({theirs})" for key, (ours, theirs) in changed.items())
            yield (
                f"{escape(x.title)} departs from the original settings, which are in "
                f"brackets and which `--budget full` has: {', '.join(listed)}."
            )


def _skipped(plan: Plan) -> Iterator[str]:
    for name in plan.data.loaded:
        ran = {x.row.method for x in plan.experiments if x.dataset == name}
        left = [x.method for x in plan.table.rows if name in x.skips and x.method not in ran]
        if left and "methods" not in dict(plan.changes):
            yield f"{escape(name)}: for the other rows, add {code('--methods ' + ','.join(left))}."


def _lines(plan: Plan, cells: Sequence[Cell]) -> Iterator[str]:
    yield f"Command: {code(plan.command)}"
    if plan.data.loaded or not plan.table.rows:
        yield SIZE_ORDER
    for category in plan.data.loaded.values():
        yield _describe_data(category, synthetic=plan.data.synthetic)
    # An installed method may have the name of a quoted one, whose cells have no budget.
    gaps = (x for x in cells if x.note and (x.budget or x.method not in plan.table.quoted))
    yield from dict.fromkeys(f"{escape(cell.dataset)}, {escape(cell.note)}." for cell in gaps)
    yield from dict.fromkeys(escape(x.terms) for x in plan.data.loaded.values() if x.terms)
    if not plan.jobs:
        return
    yield from _skipped(plan)
    yield from dict.fromkeys(_departures(plan))
    if note := rules.clustering_note(x.usual for x in plan.experiments if x.jobs):
        yield note
    devices = "; ".join(dict.fromkeys(cell.device for cell in cells if cell.device))
    yield f"Budget `{plan.budget}`, on {devices}."
    yield versions(with_pytorch=any(x.jobs and x.row.in_pytorch for x in plan.experiments))


def versions(*, with_pytorch: bool) -> str:
    """A sentence that names Python's and the numeric libraries'."""
    found = {"Python": platform.python_version()} | library_versions()
    if with_pytorch:
        found["torch"] = optional.version()
    return f"Versions: {', '.join(f'{name} {version}' for name, version in found.items())}."


def render(plan: Plan, cells: Sequence[Cell]) -> str:
    """The footer, as a Markdown list."""
    return "\n".join(f"- {line}" for line in _lines(plan, cells))
