"""What a table is: which runs it needs and which metrics it shows; and what a user asks of it."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from data_pipelines.datasets.catalogue import OFFICIAL_CATEGORIES

# `fixed` stands in for `paper` where a method brings its own constant. The empty protocol is for
# metrics that need no threshold.
Protocol = Literal["paper", "fixed", "calibrated", "default", "oracle", ""]
# Under these, good images set the threshold, and a false-alarm rate is stated.
FROM_GOOD_IMAGES = ("calibrated", "default")
# For the caption of a panel under that protocol.
CALIBRATED = (
    "Protocol `calibrated`: the threshold is set on a fifth of the good training images, which "
    "the model never saw."
)
FigureKind = Literal[
    "patch_roc", "image_roc", "training", "examples", "clusters", "sub_bands", "windows", "learning"
]
Axis = Literal["model", "category", "metric"]


@dataclasses.dataclass(frozen=True)
class Row:
    """A method, perhaps with changed settings.

    Attributes:
        label: In place of the method's title.
        change: Maps the config that the method would have to the settings that differ here.
        seeds: By category. Any other has seed 0.
        published_as: The key of a changed row's published figures, if it has any.
        only: The categories that it runs on, unless `--methods` names it. Empty for all.
        skips: Likewise, those that it does not run on.
        optional: Unless `--methods` names it, it reads "not run" where its weights can't be had
            or the user's settings don't suit it.
        control: The label of the row that its gains are measured against.
        in_pytorch: Whether the method's PyTorch twin runs in its place.
    """

    method: str
    label: str = ""
    change: Callable[[Any], Mapping[str, object]] | None = None
    seeds: Mapping[str, tuple[int, ...]] = dataclasses.field(default_factory=dict)
    published_as: str = ""
    only: tuple[str, ...] = ()
    skips: tuple[str, ...] = ()
    optional: bool = False
    control: str = ""
    in_pytorch: bool = False


@dataclasses.dataclass(frozen=True)
class Column:
    """A metric, shown for every category, with any published figure beside it.

    Attributes:
        by_kind: Adds a column for each kind of defect before this one, where there are several.
        computed_as: Another metric to compute, where this table means that by the name.
        total: Adds its sum, a rate's pooled value or a fraction's mean, over the categories.
        needs_threshold: False for a metric that is independent of its panel's protocol.
    """

    heading: str
    metric: str
    by_kind: bool = False
    computed_as: str = ""
    total: bool = False
    needs_threshold: bool = True

    @property
    def is_gain(self) -> bool:
        return self.metric.endswith("_gain")


@dataclasses.dataclass(frozen=True)
class Panel:
    """One grid of a table: its rows, and the columns for each category.

    Attributes:
        protocol: The threshold that its metrics use, if they use one.
        subset: The test files that the page shows. The CSV has all of them and each half.
        best_only: Shows, of each method's rows, the one with the highest value of this metric
            on the even test files.
        split: The name of a split other than the categories' usual one.
        cites: False where the table's published figures come from another kind of experiment.
        layout: What runs down and what runs across, with a grid for each value of the third.
            Without one, models run down, and categories stand side by side.
    """

    title: str
    caption: str
    protocol: Protocol
    columns: tuple[Column, ...]
    subset: Literal["all", "even"] = "all"
    best_only: str = ""
    split: str = ""
    cites: bool = True
    layout: tuple[Axis, Axis] | None = None


@dataclasses.dataclass(frozen=True)
class Table:
    """A table. One without rows counts the images of its categories.

    Attributes:
        quoted: Methods that we don't compute, whose published figures are shown.
        quotes_apart: The panel that shows those, where they stand beside none of ours.
        takes_any: Whether it runs on every category at hand, besides its own.
        plots_speed: Adds a figure of accuracy against time, over all its categories.
        budget: Its default, where that is not the device's.
    """

    id: str
    title: str
    categories: tuple[str, ...]
    rows: tuple[Row, ...] = ()
    panels: tuple[Panel, ...] = ()
    quoted: tuple[str, ...] = ()
    figures: tuple[FigureKind, ...] = ()
    quotes_apart: Panel | None = None
    takes_any: bool = False
    plots_speed: bool = False
    budget: str = ""

    @property
    def labelled(self) -> bool:
        """Whether it is about data with defective images to train on."""
        return OFFICIAL_CATEGORIES[self.categories[0]].labelled


@dataclasses.dataclass(frozen=True)
class Request:
    """What the user asked for. Empty tuples and None leave the choice to the table."""

    table_ids: tuple[str, ...]
    every_table: bool
    data_dir: Path
    data_dir_given: bool
    download: bool
    categories: tuple[str, ...]
    data_sets: tuple[str, ...]
    methods: tuple[str, ...]
    budget: str | None
    seeds: tuple[int, ...]
    assignments: tuple[str, ...]
    output_dir: Path | None
    replace: bool
    cache_dir: Path
    coordinator: str | None
    processes: int | None
    process_id: int | None

    @property
    def names_categories(self) -> bool:
        return self.categories not in ((), ("all",))
