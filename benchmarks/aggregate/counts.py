"""Tables of counts: a category's files, counted and measured beside the paper's account of them."""

import dataclasses
import statistics
from collections.abc import Iterator, Sequence

from benchmarks import published
from benchmarks.aggregate.cell import TOTAL, Cell, total
from benchmarks.render.grids import grid
from benchmarks.render.text import escape
from benchmarks.run.data_selection import how_to_get
from benchmarks.run.plan import Plan
from data_pipelines.datasets.category import DEFECT, GOOD, Category
from data_pipelines.io.images import ImageFile

_METRICS = ("images", "width", "height")


def _groups(name: str, category: Category | None) -> list[tuple[str, Sequence[ImageFile]]]:
    if category is None:
        return [(subset, ()) for subset in published.counts(name) or (published.TRAIN,)]
    kinds = (GOOD, *category.defect_kinds)
    test = [(kind, [s.image for s in category.test if s.kind == kind]) for kind in kinds]
    train = [(published.TRAIN, category.train.good)]
    if defective := tuple(pair.image for pair in category.train.defective):
        train.append((published.TRAIN_DEFECTIVE, defective))
    return [*train, *test]


def _count_each(plan: Plan) -> Iterator[Cell]:
    """For the training images and each kind of test image: how many, and their commonest size."""
    for name in plan.data.names:
        for subset, images in _groups(name, plan.data.loaded.get(name)):
            sizes = [(image.width, image.height) for image in images]
            usual = statistics.mode(sizes) if images else (None, None)
            ours = (len(images) if name in plan.data.loaded else None, *usual)
            size = published.size(name, subset) or (None, None)
            theirs = (published.counts(name).get(subset), *size)
            note = (
                "" if name in plan.data.loaded else f"not run: no {name} data; {how_to_get(name)}"
            )
            for metric, value, paper in zip(_METRICS, ours, theirs, strict=True):
                yield Cell(
                    name,
                    subset,
                    "",
                    "",
                    metric,
                    value,
                    paper=paper,
                    note=note,
                    synthetic=plan.data.synthetic,
                )


def count(plan: Plan) -> Iterator[Cell]:
    cells = list(_count_each(plan))
    yield from cells
    if plan.table.labelled and len(plan.data.names) > 1:
        for subset, paper in published.counts(TOTAL).items():
            own = {c.dataset: c for c in cells if (c.subset, c.metric) == (subset, "images")}
            none = Cell("", subset, "", "", "images", 0, synthetic=plan.data.synthetic)
            absent = dataclasses.replace(none, value=None)
            parts = [own.get(n, none if n in plan.data.loaded else absent) for n in plan.data.names]
            cell = total(parts)
            yield dataclasses.replace(cell, paper=paper if plan.data.are_defaults else None)


def _entries(images: Cell, width: Cell, height: Cell) -> list[str]:
    training = {published.TRAIN: "training, good", published.TRAIN_DEFECTIVE: "training, defective"}
    heading = training.get(images.subset, f"test, {images.subset}")
    ours = [f"**{images.value}**", f"**{width.value}x{height.value}**"]
    amount, size = ours if images.value else ["not run" if images.note else "**0**"] * 2
    theirs = [str(images.paper), f"{width.paper}x{height.paper}"] if width.paper else ["", ""]
    return [escape(heading), amount, theirs[0], size, theirs[1]]


def grids(cells: Sequence[Cell]) -> Iterator[str]:
    yield "Read from the files, in bold. The size is the commonest one."
    for name in dict.fromkeys(cell.dataset for cell in cells):
        by_metric = ([c for c in cells if (c.dataset, c.metric) == (name, m)] for m in _METRICS)
        columns = [_entries(*three) for three in zip(*by_metric, strict=True)]
        labels = [escape(name), "Images", "published", "Size", "published"]
        heading, *rows = (row for row in zip(labels, *columns, strict=True) if any(row[1:]))
        yield grid(heading, rows)


def by_class(cells: Sequence[Cell]) -> Iterator[str]:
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
