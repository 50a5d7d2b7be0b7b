"""Values as CSV, such that users' text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence

import numpy as np

FORMULA_STARTS = ("=", "+", "-", "@")


def _text(value: object) -> str:
    if isinstance(value, tuple | list):
        return _text(value[0] if len(value) == 1 else " ".join(map(_text, value)))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.{15 if value.is_integer() else 7}g}" if np.isfinite(value) else ""
    if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return "" if value is None else str(value).replace("\r", "\n")


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(_text, row) for row in rows)
    return buffer.getvalue()
