"""The categories, rows and panels that several tables share."""

from benchmarks import published
from benchmarks.spec import Column, Panel, Protocol, Row
from data_pipelines.datasets.demo.sets import LAYOUTS as DEMO_CATEGORIES

CATEGORIES = ("nanofiber", "carpet", "grid")

_THREE_ON_GRID = {"grid": (0, 1, 2)}
SAE = Row("sae", seeds=_THREE_ON_GRID)
IAE = Row("iae")
PAPER_ROWS = (SAE, Row("sae_dec", seeds=_THREE_ON_GRID), IAE, Row("iae_dec"))
_REPAIR = Row("repair", seeds=_THREE_ON_GRID)
ALL_ROWS = (*PAPER_ROWS, _REPAIR)
# The demo must be quick and need no download, and nanofiber has no image to spare for their rule.
_BASELINES = tuple(
    Row(name, skips=("nanofiber", *DEMO_CATEGORIES), optional=True) for name in published.BASELINES
)
COMPARED_ROWS = (*PAPER_ROWS, *_BASELINES, _REPAIR)


_PAIRED = (
    "Each row less its control, on the same images and seeds. With several seeds, these intervals "
    "cover the variation between them too. One that holds 0 does not establish a difference, and "
    "there is none where nothing varies. In a percentage, a gain of 0.010 is one point."
)


def with_gains(
    title: str, caption: str, protocol: Protocol, *columns: Column, also: tuple[Column, ...] = ()
) -> tuple[Panel, Panel]:
    """A panel, and one of each row's gains over its control. `also` columns have no gain."""
    gains = tuple(Column(column.heading, f"{column.metric}_gain") for column in columns)
    return (
        Panel(title, caption, protocol, (*columns, *also), cites=False),
        Panel(f"{title}: gains", _PAIRED, protocol, gains, cites=False),
    )
