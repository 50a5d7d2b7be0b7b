"""Values to and from CSV, such that users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from flawbench_core.errors import FlawbenchError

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


def _unguarded(text: str) -> str:
    return text[1:] if text[:1] == "'" and text[1:].lstrip().startswith(FORMULA_STARTS) else text


def _allow_long_fields() -> None:
    # The scores of a large image's patches are one field.
    csv.field_size_limit(max(csv.field_size_limit(), 2**30))


def delimiter_of(head: bytes, header: Sequence[str]) -> str | None:
    """What separates those columns in the start of a file, however a spreadsheet has saved it."""
    first, second, *others = map(re.escape, header)
    gap = r"""["' ]*{}["' ]*"""
    pattern = first + gap.format(r"([,;\t|])") + gap.format(r"\1").join([second, *others])
    # UTF-16 spells these letters with a zero beside each.
    found = re.search(pattern, head.replace(b"\0", b"").decode("latin-1"), re.IGNORECASE)
    return found[1] if found else None


def cells_of(path: Path, delimiter: str) -> Iterator[str]:
    """Every cell, since a spreadsheet may have added rows and columns."""
    _allow_long_fields()
    with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        for row in csv.reader(file, delimiter=delimiter, skipinitialspace=True):
            yield from row


def read_rows(path: Path, *, columns: Sequence[str] = ()) -> list[dict[str, str]]:
    """The rows of a file of ours, which must have those columns."""
    _allow_long_fields()
    with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        reader = csv.DictReader(file, restval="")
        if absent := [name for name in columns if name not in (reader.fieldnames or ())]:
            raise FlawbenchError(f"{path} has no column {absent[0]}; is it UTF-8 text with commas?")
        return [{name: _unguarded(text) for name, text in row.items() if name} for row in reader]
