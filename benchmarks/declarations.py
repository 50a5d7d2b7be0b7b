"""What a table is: which runs it needs, and which of their metrics it shows where."""

import dataclasses
from typing import Literal

# The empty protocol is for metrics that need no threshold.
Protocol = Literal["paper", "calibrated", ""]


@dataclasses.dataclass(frozen=True)
class Column:
    """A metric, shown for every category, with any published figure beside it."""

    heading: str
    metric: str


@dataclasses.dataclass(frozen=True)
class Panel:
    """One grid of a table: a row for each method, and the columns for each category."""

    title: str
    caption: str
    protocol: Protocol
    columns: tuple[Column, ...]
    timed: bool = False


@dataclasses.dataclass(frozen=True)
class Table:
    """A table. Flags replace its categories, methods and seeds.

    Attributes:
        quoted: Methods that we don't compute, whose published figures are shown.
    """

    id: str
    title: str
    categories: tuple[str, ...]
    methods: tuple[str, ...]
    quoted: tuple[str, ...]
    seeds: tuple[int, ...]
    panels: tuple[Panel, ...]
