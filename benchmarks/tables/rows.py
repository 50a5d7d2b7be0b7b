"""The categories and rows that the first paper's tables share."""

from benchmarks.declarations import Row

CATEGORIES = ("nanofiber", "carpet", "grid")

_THREE_ON_GRID = {"grid": (0, 1, 2)}
SAE = Row("sae", seeds=_THREE_ON_GRID)
IAE = Row("iae")
PAPER_ROWS = (SAE, Row("sae_dec", seeds=_THREE_ON_GRID), IAE, Row("iae_dec"))
ALL_ROWS = (*PAPER_ROWS, Row("repair", seeds=_THREE_ON_GRID))
