"""Tables 1 to 3: a category's files, counted and measured beside the paper's account of them."""

import statistics
from collections.abc import Iterator, Sequence

from tabulate import tabulate

from benchmarks import published
from benchmarks.cells import Cell
from benchmarks.data_selection import how_to_get
from benchmarks.markdown_text import escape
from benchmarks.plan import Plan
from data_pipelines.category import GOOD, Category
from data_pipelines.images import ImageFile

_METRICS = ("images", "width", "height")


def _groups(name: str, category: Category | None) -> list[tuple[str, Sequence[ImageFile]]]:
    if category is None:
        return [(subset, ()) for subset in published.counts(name) or (published.TRAIN,)]
    kinds = (GOOD, *category.defect_kinds)
    test = [(kind, [s.image for s in category.test if s.kind == kind]) for kind in kinds]
    return [(published.TRAIN, category.train), *test]


def count(plan: Plan) -> Iterator[Cell]:
    """For the training images and each kind of test image: how many, and their commonest size."""
    for name in plan.data.names:
        for subset, images in _groups(name, plan.data.loaded.get(name)):
            sizes = [(image.width, image.height) for image in images]
            ours = (len(images), *statistics.mode(sizes)) if images else (None,) * 3
            size = published.size(name, subset) or (None, None)
            theirs = (published.counts(name).get(subset), *size)
            note = "" if images else f"not run: no {name} data; {how_to_get(name)}"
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


def _entries(images: Cell, width: Cell, height: Cell) -> list[str]:
    heading = "training, good" if images.subset == published.TRAIN else f"test, {images.subset}"
    ours = [f"**{images.value}**", f"**{width.value}x{height.value}**"]
    amount, size = ours if images.value else ["not run"] * 2
    theirs = [str(images.paper), f"{width.paper}x{height.paper}"] if images.paper else ["", ""]
    return [escape(heading), amount, theirs[0], size, theirs[1]]


def grids(cells: Sequence[Cell]) -> Iterator[str]:
    yield "Read from the files, in bold. The size is the commonest one."
    for name in dict.fromkeys(cell.dataset for cell in cells):
        by_metric = ([c for c in cells if (c.dataset, c.metric) == (name, m)] for m in _METRICS)
        columns = [_entries(*three) for three in zip(*by_metric, strict=True)]
        labels = [escape(name), "Images", "published", "Size", "published"]
        heading, *rows = (row for row in zip(labels, *columns, strict=True) if any(row[1:]))
        yield tabulate(rows, heading, tablefmt="github", disable_numparse=True)
