"""The account under a table: its command, data, gaps, hardware and versions."""

import platform
from collections.abc import Iterator, Sequence

from anomaly.autoencoder.config import ClusteredConfig
from benchmarks.cells import Cell
from benchmarks.markdown_text import code, escape
from benchmarks.plan import Plan
from data_pipelines.catalogue import OFFICIAL_CATEGORIES
from data_pipelines.category import Category, Census
from inspection.fingerprints import library_versions
from inspection.registry import METHODS

_SIZES_LISTED = 3


def describe_census(census: Census) -> str:
    sizes = " or ".join(f"{width}x{height}" for width, height in sorted(census.sizes))
    return (
        f"{census.train} training, {census.good} good and {census.defective} defective test images"
        f" of {sizes if len(census.sizes) <= _SIZES_LISTED else 'various sizes'}"
    )


def _describe_data(category: Category, *, synthetic: bool) -> str:
    census, official = category.census, category.official
    text = f"{escape(category.name)}: {describe_census(census)}."
    if synthetic:
        text += " Synthetic: these figures say nothing about real surfaces."
    elif official is None:
        text += " Not a category of an official set."
    elif official == census:
        text += " Counts and sizes match the official set."
    else:
        text += (
            f" **This is not the official set**, which has {describe_census(official)}."
            " Figures from the two are not strictly comparable."
        )
    if official and census.train + census.good == official.train:
        text += (
            " Its training and good test images add up to the official training set, so the good"
            " test images appear to be training images standing in for the official ones."
        )
    if category.leaked:
        text += f" Training files left out as copies of test images: {category.leaked}."
    return text


def _clustering_losses(plan: Plan) -> Iterator[str]:
    for job in plan.jobs:
        if isinstance(config := job.config, ClusteredConfig):
            ratio = f"{config.ssim_weight:g}:{config.dec_scale:g}"
            yield f"{ratio} ({escape(job.category.name)}, {job.method.title})"


def _compilation(cells: Sequence[Cell]) -> Iterator[str]:
    seconds = {(cell.dataset, cell.method): cell.compile_seconds for cell in cells}
    for (dataset, method), amount in seconds.items():
        if amount is not None:
            yield f"{amount:.0f} s ({escape(dataset)}, {METHODS[method].title})"


def _lines(plan: Plan, cells: Sequence[Cell]) -> Iterator[str]:
    yield f"Command: {code(plan.command)}"
    resolutions = {escape(cell.dataset): cell.resolution for cell in cells if cell.resolution}
    yield (
        f"Budget `{plan.budget}`; seeds {', '.join(map(str, plan.table.seeds))}; "
        "working resolution "
        + ", ".join(f"{size} for {dataset}" for dataset, size in resolutions.items())
        + "."
    )
    if ratios := ", ".join(dict.fromkeys(_clustering_losses(plan))):
        yield (
            "The paper leaves the scale of its clustering loss open. Here the SSIM loss and the "
            f"mean KL divergence of a latent vector are weighted {ratios}."
        )
    for category in plan.data.loaded.values():
        yield _describe_data(category, synthetic=plan.data.synthetic)
    gaps = (cell for cell in cells if cell.note and cell.method in plan.table.methods)
    yield from dict.fromkeys(f"{escape(cell.dataset)}, {escape(cell.note)}." for cell in gaps)
    official = [name for name in plan.data.loaded if name in OFFICIAL_CATEGORIES]
    yield from dict.fromkeys(OFFICIAL_CATEGORIES[name].terms for name in official)
    yield f"Hardware: {'; '.join(dict.fromkeys(cell.device for cell in cells if cell.device))}."
    yield (
        "Training time covers both stages of a DEC model. Time an image is the median from decoded "
        "pixels to verdict and map. Neither includes compilation, which for training took "
        f"{', '.join(_compilation(cells))}."
    )
    versions = {"Python": platform.python_version()} | library_versions()
    yield f"Versions: {', '.join(f'{name} {version}' for name, version in versions.items())}."


def render(plan: Plan, cells: Sequence[Cell]) -> str:
    return "\n".join(f"- {line}" for line in _lines(plan, cells))
