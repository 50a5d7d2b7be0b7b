"""Tables of counts: a category's files, counted and measured beside the paper's account of them."""

import dataclasses
import statistics
from collections.abc import Iterator, Sequence

from benchmarks import published
from benchmarks.aggregate.cell import TOTAL, Cell, total
from benchmarks.run.data_selection import how_to_get
from benchmarks.run.plan import Plan
from data_pipelines.datasets.category import GOOD, Category
from data_pipelines.io.images import ImageFile

COUNTED = ("images", "width", "height")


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
            for metric, value, paper in zip(COUNTED, ours, theirs, strict=True):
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
    """Every cell of a table that has no rows."""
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
