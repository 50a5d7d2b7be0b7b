"""Tables 1 to 3: the data sets."""

from benchmarks.declarations import Table
from benchmarks.tables.rows import CATEGORIES

TABLES = tuple(
    Table(f"{category}_table{number}", f"Table {number}: images in the data set", (category,))
    for number, category in enumerate(CATEGORIES, start=1)
)
