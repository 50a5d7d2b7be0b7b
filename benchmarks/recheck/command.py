"""The recheck's command line."""

from collections.abc import Sequence
from pathlib import Path

from absl import flags

from benchmarks.recheck import readme, tables
from benchmarks.render.csv_files import CELLS_SIGNATURE
from benchmarks.render.keeping import CHANGED_RUNS
from benchmarks.render.outputs import DEFAULT_FOLDER
from data_pipelines.io import folders
from data_pipelines.io.safety import PAGE_SIGNATURE, is_signed
from flawbench_core.errors import FlawbenchError
from inspection.cli.arguments import Flags, describe_flags, optional_path, parse_only_flags
from inspection.runtime.process import run_command

_FLAGS: Flags = {
    "output_dir": (
        flags.DEFINE_string,
        "A folder of tables. Default: results, to which README.md is then held too.",
    ),
}
_README = Path("README.md")


def _tables_in(folder: Path) -> list[Path]:
    """A page counts too, so that a table whose CSV is lost is not passed over."""
    below = [path for path in folders.subfolders(folder) if path.name != CHANGED_RUNS]
    files = (path for own in (folder, *below) for path in folders.entries(own))
    ours = (x for x in files if is_signed(x, PAGE_SIGNATURE) or is_signed(x, CELLS_SIGNATURE))
    return list(dict.fromkeys(x.with_suffix("") for x in ours if x.stem not in ("README", "speed")))


def _run(arguments: Sequence[str]) -> None:
    given = parse_only_flags(_FLAGS, arguments)
    if given.help:
        print(f"Recomputes written tables from their scores.\n\n{describe_flags(given)}")
        return
    folder = optional_path(given.output_dir) or DEFAULT_FOLDER
    if not folder.is_dir() or not (found := _tables_in(folder)):
        raise FlawbenchError(f"{folder} holds no tables; check --output_dir")
    faults = []
    for table in found:
        outcome = tables.check(table.parent, table.name)
        faults += outcome.faults
        print(f"{table}: {outcome.recomputed} figures recomputed, {outcome.unchecked} not")
    if not given.output_dir:
        faults += readme.faults(_README, folder)
    if faults:
        print("\n".join(faults))
        raise FlawbenchError(f"{len(faults)} figures disagree with what they come from")
    print("All agree." if given.output_dir else f"All agree, and so does {_README}.")


def main(arguments: Sequence[str]) -> int:
    return run_command(lambda: _run(arguments))
