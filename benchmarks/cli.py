"""The command that makes tables: check everything, make the missing runs, tabulate, write."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

import platformdirs
from absl import flags

from benchmarks.aggregate import counts
from benchmarks.aggregate.cells import compute_entries
from benchmarks.render import csv_files, figures, keeping, markdown, outputs
from benchmarks.render.footer import SIZE_ORDER, describe_stats
from benchmarks.render.index import write_index
from benchmarks.render.keeping import REPLACE_FLAG
from benchmarks.run import outside_data
from benchmarks.run.data_selection import how_to_get
from benchmarks.run.plan import Plan, make_plans
from benchmarks.run.schedule import Outcomes, Schedule, has_failed
from benchmarks.spec import Request, Table
from data_pipelines.datasets.catalogue import OFFICIAL_CATEGORIES
from data_pipelines.io import atomic
from data_pipelines.io.safety import PAGE_SIGNATURE
from flawbench_core.config import BUDGETS
from flawbench_core.errors import FlawbenchError
from inspection.cli.arguments import (
    ANY_METHOD,
    CLUSTER_FLAGS,
    Flags,
    describe_flags,
    methods_in,
    names_in,
    optional_path,
    parse_flags,
)
from inspection.runtime import distributed
from inspection.runtime.devices import describe_device
from inspection.runtime.process import run_command
from inspection.settings import SEED_LIMIT, require_known

_FLAGS: Flags = {
    "data_dir": (
        flags.DEFINE_string,
        "Holds mvtec/, nanotwice/, dagm/, kolektor/ and micro_surface/, or is one data set, "
        "category or archive. "
        "Default: $FLAWBENCH_DATA, else data/ in the user's cache folder for flawbench.",
    ),
    "download": (flags.DEFINE_boolean, "Fetch the categories that are missing."),
    "categories": (flags.DEFINE_list, "Such as carpet,grid; `all` is the table's whole set."),
    "methods": (flags.DEFINE_list, f"Any of {ANY_METHOD}."),
    **outside_data.FLAG,
    "budget": (
        flags.DEFINE_string,
        f"One of {', '.join(BUDGETS)}. Default: quick for the demo set, else standard "
        "on a CPU and full on a GPU.",
    ),
    "seeds": (flags.DEFINE_list, "Such as 0,1,2. Figures are means over the seeds."),
    "set": (flags.DEFINE_multi_string, "Change a setting, such as loss=mse"),
    "output_dir": (
        flags.DEFINE_string,
        "Default: results, or results/runs/<name> for a run that changes the defaults.",
    ),
    **REPLACE_FLAG,
    "cache_dir": (flags.DEFINE_string, "For runs. Default: the user's cache folder."),
    "list": (flags.DEFINE_boolean, "Print the ids of the tables."),
    **CLUSTER_FLAGS,
}


def _seeds(texts: Sequence[str]) -> tuple[int, ...]:
    for text in texts:
        if not text.isdecimal() or int(text) >= SEED_LIMIT:
            raise FlawbenchError(f"--seeds takes numbers from 0 to {SEED_LIMIT - 1}, not '{text}'")
    return tuple(sorted(set(map(int, texts))))


def parse(arguments: Sequence[str], table_ids: Sequence[str]) -> Request | str:
    """The request, or the text to print in its place for --help and --list."""
    values, ids = parse_flags(_FLAGS, arguments)
    if values.help:
        explanations = describe_flags(values)
        return f"Computes tables, as Markdown and CSV: {', '.join(table_ids)}.\n\n{explanations}"
    if values.list:
        return "\n".join(table_ids)
    require_known("table", ids, table_ids)
    require_known("budget", [values.budget] if values.budget else [], BUDGETS)
    user_cache = platformdirs.user_cache_path("flawbench")
    data_dir = optional_path(values.data_dir or os.environ.get("FLAWBENCH_DATA"))
    return Request(
        table_ids=tuple(ids or table_ids),
        every_table=not ids and len(table_ids) > 1,
        data_dir=data_dir or user_cache / "data",
        data_dir_given=data_dir is not None,
        download=bool(values.download),
        categories=names_in(values.categories),
        data_sets=names_in(values.data_sets),
        methods=methods_in(values.methods),
        budget=values.budget,
        seeds=_seeds(names_in(values.seeds)),
        assignments=tuple(values.set or ()),
        output_dir=optional_path(values.output_dir),
        replace=bool(values.replace),
        cache_dir=optional_path(values.cache_dir) or user_cache,
        coordinator=values.coordinator,
        processes=values.processes,
        process_id=values.process_id,
    )


def _announce(plans: Sequence[Plan], request: Request) -> None:
    tables = plans[0].table.id if len(plans) == 1 else f"{len(plans)} tables"
    budgets = " and ".join(dict.fromkeys(plan.budget for plan in plans))
    print(f"{tables} on {describe_device()}, budget {budgets}")
    print(f"Data: {'the synthetic demo set' if plans[0].data.synthetic else request.data_dir}")
    categories = {name: plan.data.loaded.get(name) for plan in plans for name in plan.data.names}
    for name, category in categories.items():
        account = describe_stats(category.stats) if category else f"not run; {how_to_get(name)}"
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
        body = markdown.body(plan, entries, pictures)
        contents = {Path(picture.path): picture.content for picture in pictures}
    else:
        cells = list(counts.count(plan))
        body = markdown.counts_body(plan, cells)
    if outcomes:
        contents[files.scores] = csv_files.scores_csv(plan, outcomes)
    contents[files.cells] = csv_files.cells_csv(cells)
    return contents | {files.markdown: markdown.page(plan, body, cells)}


def _write(table: Table, contents: dict[Path, str | bytes], folder: Path, *, replace: bool) -> Path:
    """Returns the folder that the table went to."""
    page, cells, _ = outputs.table_files(Path(), table.id)
    if not replace:
        check = functools.partial(outputs.require_replaceable, table=table)
        folder = keeping.choose_folder(folder / cells, str(contents[cells]), csv_files.tally, check)
    earlier = outputs.earlier_files(folder, table)
    placed = {folder / path: content for path, content in contents.items()}
    atomic.write_files(placed)
    # Scores and figures must not outlive the table that they belong to.
    for path in set(earlier) - set(placed):
        path.unlink(missing_ok=True)
    print(f"Wrote {folder / page}, {cells} and what goes with them", flush=True)
    return folder


def run(tables: Sequence[Table], arguments: Sequence[str]) -> list[Path]:
    """Makes those of the tables that the arguments ask for, and gives their pages."""
    request = parse(arguments, [table.id for table in tables])
    if isinstance(request, str):
        print(request)
        return []
    distributed.join(request.coordinator, request.processes, request.process_id)
    outputs.check_folders(request)
    plans = make_plans([table for table in tables if table.id in request.table_ids], request)
    folder = outputs.claim_folder(plans, request)
    _announce(plans, request)
    schedule = Schedule([job for plan in plans for job in plan.jobs], request.cache_dir)
    if not distributed.is_leader():
        schedule.assist()
        return []
    if schedule.total:
        schedule.announce()
    indexes, pages = [], []
    for plan in plans:
        outcomes = schedule.outcomes(plan.jobs)
        if outcomes and all(has_failed(job, outcome) for job, outcome in outcomes.items()):
            continue
        contents = _contents(plan, outcomes)
        if len(plans) == 1:
            page = contents[outputs.table_files(Path(), plan.table.id).markdown]
            print(str(page).removeprefix(PAGE_SIGNATURE + "\n"))
        used = _write(plan.table, contents, folder, replace=request.replace)
        pages.append(outputs.table_files(used, plan.table.id).markdown)
        indexes.append(write_index(used))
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
        distributed.wait_for_all()
        raise FlawbenchError(f"{schedule.failures} of {schedule.total} runs failed")
    return pages


def main(tables: Sequence[Table], arguments: Sequence[str]) -> int:
    """Runs the command line over the given tables, and returns the exit status."""
    return run_command(lambda: run(tables, arguments), resumes=True)
