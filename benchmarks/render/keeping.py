"""A table never takes the place of one that holds computed cells which it lacks."""

import contextlib
import csv
import io
import itertools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from absl import flags

from flawbench_core.errors import FlawbenchError
from inspection.cli.arguments import Flags

CHANGED_RUNS = "runs"
REPLACE_FLAG: Flags = {
    "replace": (
        flags.DEFINE_boolean,
        "Replace an earlier table even if that loses computed cells. Without this, such a run "
        f"goes to {CHANGED_RUNS}/partial in the output folder.",
    ),
}
# For each cell in a row of a CSV file, by a readable name: how many results it rests on.
Tally = Callable[[Mapping[str, str]], dict[str, int]]


class _Held(NamedTuple):
    results: int
    note: str


def _cells(content: bytes, tally: Tally) -> dict[str, _Held]:
    text = io.StringIO(content.decode("utf-8-sig", errors="replace"), newline="")
    return {
        name: _Held(results, row.get("note", ""))
        for row in csv.DictReader(text, restval="")
        for name, results in tally(row).items()
    }


def _loss(path: Path, text: str, tally: Tally) -> str:
    """What writing the text there would lose, in words. Empty if nothing."""
    earlier = _cells(path.read_bytes(), tally) if path.exists() else {}
    # As it would be written, so that odd letters in a name compare equal.
    new = dict.fromkeys(earlier, _Held(0, "")) | _cells(
        text.encode(errors="backslashreplace"), tally
    )
    if not (lost := [name for name in earlier if new[name].results < earlier[name].results]):
        return ""
    results, note = new[lost[0]]
    reason = "it has fewer seeds in this run" if results else note or "it is not in this run"
    return f"{len(lost)} of its computed cells, such as '{lost[0]}' ({reason})"


def choose_folder(
    path: Path, text: str, tally: Tally, require_ours: Callable[[Path], None]
) -> Path:
    """The folder for a table whose CSV text is meant for `path`. Says why if it is another.

    `require_ours` refuses a folder where the table's files would replace a user's.
    """
    if not (loss := _loss(path, text, tally)):
        return path.parent
    print(
        f"Kept the earlier {path.with_suffix('.md')}, since this run would lose {loss}. "
        "To replace it all the same, add --replace."
    )

    def is_free(folder: Path) -> bool:
        with contextlib.suppress(FlawbenchError):
            require_ours(folder)
            return not _loss(folder / path.name, text, tally)
        return not os.path.lexists(folder)

    names = itertools.chain(["partial"], (f"partial-{n}" for n in itertools.count(2)))
    return next(filter(is_free, (path.parent / CHANGED_RUNS / name for name in names)))
