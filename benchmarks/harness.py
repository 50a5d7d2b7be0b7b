"""Making tables: check everything, make the runs that are not cached, tabulate, write."""

import functools
from collections.abc import Sequence
from pathlib import Path

from benchmarks import cells_file, census, figures, flags, keeping, markdown, outputs, scores_file
from benchmarks.cells import compute_entries
from benchmarks.data_selection import how_to_get
from benchmarks.declarations import Table
from benchmarks.footer import SIZE_ORDER, describe_census
from benchmarks.index import write_index
from benchmarks.plan import Plan, make_plans
from benchmarks.schedule import Outcomes, Schedule, has_failed
from data_pipelines import atomic
from data_pipelines.catalogue import OFFICIAL_CATEGORIES
from data_pipelines.errors import FlawbenchError
from inspection import cluster
from inspection.hardware import describe_device
from inspection.output.safety import PAGE_SIGNATURE
from inspection.process import run_command


def _announce(plans: Sequence[Plan], request: flags.Request) -> None:
    tables = plans[0].table.id if len(plans) == 1 else f"{len(plans)} tables"
    budgets = " and ".join(dict.fromkeys(plan.budget for plan in plans))
    print(f"{tables} on {describe_device()}, budget {budgets}")
    print(f"Data: {'the synthetic demo set' if plans[0].data.synthetic else request.data_dir}")
    categories = {name: plan.data.loaded.get(name) for plan in plans for name in plan.data.names}
    for name, category in categories.items():
        account = describe_census(category.census) if category else f"not run; {how_to_get(name)}"
        print(f"  {name}: {account}")
    if any(categories.values()):
        print(f"  {SIZE_ORDER}")


def _contents(plan: Plan, outcomes: Outcomes) -> dict[Path, str | bytes]:
    """All of a table's files, by their places in a folder."""
    files = outputs.table_files(Path(), plan.table.id)
    contents: dict[Path, str | bytes] = {}
    if plan.table.rows:
        entries = compute_entries(plan, outcomes)
        cells = [entry.cell for entry in entries]
        pictures = figures.draw(plan, outcomes, cells)
        body = markdown.grids(plan, entries, outcomes, pictures)
        contents = {Path(picture.path): picture.content for picture in pictures}
    else:
        cells = list(census.count(plan))
        body = census.by_class(cells) if plan.table.labelled else census.grids(cells)
    if outcomes:
        contents[files.scores] = scores_file.scores_csv(plan, outcomes)
    contents[files.cells] = cells_file.cells_csv(cells)
    return contents | {files.markdown: markdown.page(plan, body, cells)}


def _write(table: Table, contents: dict[Path, str | bytes], folder: Path, *, replace: bool) -> Path:
    """Returns the folder that the table went to."""
    page, cells, _ = outputs.table_files(Path(), table.id)
    if not replace:
        check = functools.partial(outputs.require_replaceable, table=table)
        folder = keeping.choose_folder(
            folder / cells, str(contents[cells]), cells_file.tally, check
        )
    earlier = outputs.earlier_files(folder, table)
    placed = {folder / path: content for path, content in contents.items()}
    atomic.write_files(placed)
    # Scores and figures must not outlive the table that they belong to.
    for path in set(earlier) - set(placed):
        path.unlink(missing_ok=True)
    print(f"Wrote {folder / page}, {cells} and what goes with them", flush=True)
    return folder


def _make_tables(tables: Sequence[Table], arguments: Sequence[str]) -> None:
    request = flags.parse(arguments, [table.id for table in tables])
    if isinstance(request, str):
        print(request)
        return
    cluster.join(request.coordinator, request.processes, request.process_id)
    outputs.check_folders(request)
    plans = make_plans([table for table in tables if table.id in request.table_ids], request)
    folder = outputs.claim_folder(plans, request)
    _announce(plans, request)
    schedule = Schedule([job for plan in plans for job in plan.jobs], request.cache_dir)
    if not cluster.is_leader():
        schedule.assist()
        return
    if schedule.total:
        schedule.announce()
    indexes = []
    for plan in plans:
        outcomes = schedule.outcomes(plan.jobs)
        if outcomes and all(has_failed(job, outcome) for job, outcome in outcomes.items()):
            continue
        contents = _contents(plan, outcomes)
        if len(plans) == 1:
            page = contents[outputs.table_files(Path(), plan.table.id).markdown]
            print(str(page).removeprefix(PAGE_SIGNATURE + "\n"))
        indexes.append(write_index(_write(plan.table, contents, folder, replace=request.replace)))
    for index in filter(None, dict.fromkeys(indexes)):
        print(f"{index} lists the tables and figures.")
    if plans[0].data.synthetic:
        print("That was synthetic data. For the real thing, run:")
        ids = "" if request.every_table else " ".join(request.table_ids) + " "
        name = plans[0].table.categories[0]
        by_hand = f"--data_dir DATA  # {how_to_get(name)}"
        flag = "--download" if OFFICIAL_CATEGORIES[name].archives else by_hand
        print(f"  python -m benchmarks {ids}{flag}")
    if schedule.failures:
        cluster.wait_for_all()
        raise FlawbenchError(f"{schedule.failures} of {schedule.total} runs failed")


def main(tables: Sequence[Table], arguments: Sequence[str]) -> int:
    """Runs the command line over the given tables, and returns the exit status."""
    return run_command(lambda: _make_tables(tables, arguments), resumes=True)
