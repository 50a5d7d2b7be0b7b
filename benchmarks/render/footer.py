"""The account under a table: its command, data, gaps, hardware and versions."""

import platform
from collections.abc import Iterator, Sequence

from anomaly.autoencoder.config import ClusteredConfig
from anomaly.baselines.config import BaselineConfig
from benchmarks.aggregate.cell import Cell
from benchmarks.render.text import code, escape
from benchmarks.run.plan import Plan
from benchmarks.torch_baselines import optional
from data_pipelines.datasets.catalogue import OFFICIAL_CATEGORIES
from data_pipelines.datasets.category import Category, DatasetStats
from inspection.registry import find_method
from inspection.runtime.fingerprints import library_versions

SIZE_ORDER = "Sizes are width x height."
_SIZES_LISTED = 3


def describe_stats(stats: DatasetStats) -> str:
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


def _clustering_scale(plan: Plan) -> Iterator[str]:
    configs = (experiment.usual for experiment in plan.experiments if experiment.jobs)
    if first := next((config for config in configs if isinstance(config, ClusteredConfig)), None):
        yield (
            "The paper leaves the scale of its clustering loss open. Unless a row says otherwise, "
            f"ours is {first.dec_scale:g} times the mean KL divergence of a latent vector, and "
            "the loss ratio applies to that."
        )


def _departures(plan: Plan) -> Iterator[str]:
    """The `full` budget holds a baseline's published settings."""
    for experiment in plan.experiments:
        if experiment.jobs and isinstance(experiment.config, BaselineConfig):
            ours, full = (
                vars(experiment.config),
                vars(find_method(experiment.row.method).budgets["full"]),
            )
            if changed := [f"{code(k)} {v} ({full[k]})" for k, v in ours.items() if v != full[k]]:
                yield (
                    f"{experiment.title} departs from the original settings, which are in "
                    f"brackets and which `--budget full` has: {', '.join(changed)}."
                )


def _skipped(plan: Plan) -> Iterator[str]:
    for name in plan.data.loaded:
        ran = {
            experiment.row.method for experiment in plan.experiments if experiment.dataset == name
        }
        left = [x.method for x in plan.table.rows if name in x.skips and x.method not in ran]
        if left and "methods" not in dict(plan.changes):
            yield f"{escape(name)}: for the other rows, add {code('--methods ' + ','.join(left))}."


def _lines(plan: Plan, cells: Sequence[Cell]) -> Iterator[str]:
    yield f"Command: {code(plan.command)}"
    if plan.data.loaded or not plan.table.rows:
        yield SIZE_ORDER
    for category in plan.data.loaded.values():
        yield _describe_data(category, synthetic=plan.data.synthetic)
    gaps = (cell for cell in cells if cell.note and cell.method not in plan.table.quoted)
    yield from dict.fromkeys(f"{escape(cell.dataset)}, {escape(cell.note)}." for cell in gaps)
    official = [name for name in plan.data.loaded if name in OFFICIAL_CATEGORIES]
    yield from dict.fromkeys(OFFICIAL_CATEGORIES[name].terms for name in official)
    if not plan.jobs:
        return
    yield from _skipped(plan)
    yield from dict.fromkeys(_departures(plan))
    yield from _clustering_scale(plan)
    devices = "; ".join(dict.fromkeys(cell.device for cell in cells if cell.device))
    yield f"Budget `{plan.budget}`, on {devices}."
    yield versions(
        with_pytorch=any(
            experiment.jobs and experiment.row.in_pytorch for experiment in plan.experiments
        )
    )


def versions(*, with_pytorch: bool) -> str:
    found = {"Python": platform.python_version()} | library_versions()
    if with_pytorch:
        found["torch"] = optional.version()
    return f"Versions: {', '.join(f'{name} {version}' for name, version in found.items())}."


def render(plan: Plan, cells: Sequence[Cell]) -> str:
    return "\n".join(f"- {experiment}" for experiment in _lines(plan, cells))
