"""Making tables: check everything, make the runs that are not cached, tabulate, write."""

import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks import csv_format, flags, markdown, outputs, runs
from benchmarks.cells import compute_cells
from benchmarks.data_selection import how_to_get
from benchmarks.declarations import Table
from benchmarks.footer import describe_census
from benchmarks.plan import Plan, make_plan
from data_pipelines import atomic
from data_pipelines.errors import FlawbenchError
from inspection.hardware import describe_device
from inspection.process import one_line, run_command


def _announce(plan: Plan, request: flags.Request) -> None:
    print(f"{plan.table.id} on {describe_device()}, budget {plan.budget}")
    print(f"Data: {'the synthetic demo set' if plan.data.synthetic else request.data_dir}")
    for name in plan.data.names:
        if category := plan.data.loaded.get(name):
            print(f"  {name}: {describe_census(category.census)}")
        else:
            print(f"  {name}: not run; {how_to_get(name)}")


def _attempt(job: runs.Job, cache_dir: Path) -> runs.Run | str:
    """The job's run, or why it failed: one failure must not cost a sweep its other cells."""
    try:
        return runs.run(job, cache_dir)
    except OSError:
        raise  # A full disk would fail every later run too.
    except Exception as error:
        kind = "" if isinstance(error, FlawbenchError) else f"{type(error).__name__}: "
        print(f"{job.label} failed: {kind}{one_line(error)}", file=sys.stderr)
        return f"{job.method.title}, seed {job.seed}: {kind}{one_line(error)}"


def _make_table(plan: Plan, files: outputs.Outputs, cache_dir: Path) -> int:
    """Makes the runs, prints and writes the table, and returns how many runs failed."""
    outcomes = []
    for number, job in enumerate(plan.jobs, start=1):
        print(f"Run {number} of {len(plan.jobs)}: {job.label}", flush=True)
        outcomes.append((job, _attempt(job, cache_dir)))
    failures = sum(isinstance(outcome, str) for _, outcome in outcomes)
    if failures == len(outcomes):
        return failures
    cells = compute_cells(plan, outcomes)
    page = markdown.render(plan, cells)
    if failures and files.cells.exists():
        outcome = f"Kept the earlier {files.markdown}, since this table has failed cells"
    else:
        texts = (page, csv_format.cells_csv(cells), csv_format.scores_csv(outcomes))
        atomic.write_files(dict(zip(files, texts, strict=True)))
        outcome = f"Wrote {files.markdown}, {files.cells.name} and {files.scores.name}"
    print(page.removeprefix(markdown.SIGNATURE + "\n"), outcome, sep="\n")
    if plan.data.synthetic:
        print("That was synthetic data. For the real table, run:")
        print(f"  python -m benchmarks.{plan.table.id} --download")
    return failures


def _make_tables(tables: Sequence[Table], arguments: Sequence[str]) -> None:
    request = flags.parse(arguments, [table.id for table in tables])
    if isinstance(request, str):
        print(request)
        return
    outputs.check_folders(request)
    plans = [make_plan(table, request) for table in tables if table.id in request.table_ids]
    claimed = [outputs.claim_outputs(plan, request) for plan in plans]
    failures = 0
    for plan, files in zip(plans, claimed, strict=True):
        _announce(plan, request)
        failures += _make_table(plan, files, request.cache_dir)
    if failures:
        raise FlawbenchError(f"{failures} of {sum(len(plan.jobs) for plan in plans)} runs failed")


def main(tables: Sequence[Table], arguments: Sequence[str]) -> int:
    """Runs the command line over the given tables, and returns the exit status."""
    return run_command(lambda: _make_tables(tables, arguments))
