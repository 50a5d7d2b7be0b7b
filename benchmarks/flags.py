"""The command line that all tables share."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

import platformdirs
from absl import flags

from benchmarks.keeping import REPLACE_FLAG
from data_pipelines.errors import FlawbenchError
from inspection.arguments import (
    CLUSTER_FLAGS,
    Flags,
    describe_flags,
    names_in,
    optional_path,
    parse_flags,
)
from inspection.registry import BUDGETS, METHODS
from inspection.settings import SEED_LIMIT, require_known


@dataclasses.dataclass(frozen=True)
class Request:
    """What the user asked for. Empty tuples and None leave the choice to the table."""

    table_ids: tuple[str, ...]
    every_table: bool
    data_dir: Path
    data_dir_given: bool
    download: bool
    categories: tuple[str, ...]
    methods: tuple[str, ...]
    budget: str | None
    seeds: tuple[int, ...]
    assignments: tuple[str, ...]
    output_dir: Path | None
    replace: bool
    cache_dir: Path
    coordinator: str | None
    processes: int | None
    process_id: int | None


_FLAGS: Flags = {
    "data_dir": (
        flags.DEFINE_string,
        "Holds mvtec/, nanotwice/, dagm/, kolektor/ and micro_surface/, or is one data set, "
        "category or archive. "
        "Default: $FLAWBENCH_DATA, else data/ in the user's cache folder for flawbench.",
    ),
    "download": (flags.DEFINE_boolean, "Fetch the categories that are missing."),
    "categories": (flags.DEFINE_list, "Such as carpet,grid; `all` is the table's whole set."),
    "methods": (flags.DEFINE_list, f"Any of {','.join(METHODS)}."),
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
    require_known("method", names_in(values.methods), METHODS)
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
        methods=names_in(values.methods),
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
