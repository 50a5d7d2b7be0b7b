"""The categories and rows that the first paper's tables share."""

from benchmarks import published
from benchmarks.declarations import Row
from data_pipelines.demo.catalogue import LAYOUTS as DEMO_CATEGORIES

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
