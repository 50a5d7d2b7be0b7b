"""Choosing and loading the categories that a table runs on: real ones, or else the demo set."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

from benchmarks.run import outside_data
from benchmarks.spec import Request, Table
from data_pipelines.datasets import catalogue, downloads
from data_pipelines.datasets.catalogue import DATA_SETS, OFFICIAL_CATEGORIES, Source
from data_pipelines.datasets.category import Category
from data_pipelines.datasets.data_set import DataSet, NoMasksError
from data_pipelines.datasets.demo import sets as demo
from data_pipelines.datasets.loaders import mvtec
from data_pipelines.datasets.loaders.micro_surface import MICRO_SURFACE
from data_pipelines.io import folders
from flawbench_core.errors import FlawbenchError
from inspection.runtime.fingerprints import fingerprint, library_versions, source_fingerprint
from inspection.settings import require_known

_NAMES_LISTED = 3


@dataclasses.dataclass(frozen=True)
class Data:
    """The categories of a table, in order. Those that are not at hand are absent from `loaded`.

    `data_sets` are the outside ones that the user has named.
    """

    names: tuple[str, ...]
    loaded: dict[str, Category]
    synthetic: bool
    are_defaults: bool
    data_sets: tuple[str, ...] = ()


def how_to_get(name: str) -> str:
    data_set = OFFICIAL_CATEGORIES[name]
    by_hand = f"fetch it from {data_set.page} into {data_set.folder}/ under --data_dir"
    return f"add --download, or {by_hand}" if data_set.archives else by_hand


def _misfit(data_dir: Path, name: str) -> str:
    """For a category that was not found: the folder that seems meant for it, and what it needs."""
    data_set = OFFICIAL_CATEGORIES.get(name, mvtec.MVTEC)
    # A set of one category needs no folder of that name.
    is_whole_set = name in OFFICIAL_CATEGORIES and len(data_set.categories) == 1
    names = (name.lower(), data_set.folder) if is_whole_set else (name.lower(),)
    if not data_dir.is_dir():
        return ""
    found = folders.search(data_dir, lambda folder: folder.name.lower() in names, depth=2)
    return f"{found[0]} is in an unknown layout; {data_set.needed_layout(name)}" if found else ""


def _wants_demo(request: Request, sources: dict[str, Source]) -> bool:
    named = set(request.categories)
    if named & set(demo.LAYOUTS):
        if not named <= set(demo.LAYOUTS):
            raise FlawbenchError(
                "the demo categories are synthetic and can't share a table with others"
            )
        return True
    return not (sources or request.data_dir_given or request.download or named - {"all"})


def _demo(request: Request, tables: Sequence[Table]) -> dict[str, Data]:
    version = fingerprint(source_fingerprint(demo.__name__), library_versions())
    load = functools.cache(functools.partial(demo.load, request.cache_dir / "demo" / version))
    chosen = {}
    for table in tables:
        names = usual = demo.standing_in_for(OFFICIAL_CATEGORIES[table.categories[0]])
        if request.names_categories:
            names = tuple(
                name
                for name in request.categories
                if not request.every_table or demo.LAYOUTS[name].labelled == table.labelled
            )
        if names:
            loaded = {name: load(name) for name in names}
            chosen[table.id] = Data(names, loaded, True, are_defaults=set(names) == set(usual))
    return chosen


def _suits(table: Table, data_set: DataSet) -> bool:
    """A table of labelled data is about its own sets. The others take any set that is not."""
    if table.takes_any:
        return True
    if table.labelled:
        return any(name in data_set.categories for name in table.categories)
    return not data_set.labelled


def _asked_for(request: Request, sets: dict[str, DataSet], table: Table) -> tuple[str, ...]:
    if request.categories == ("all",) and table.takes_any:
        return ()
    if request.categories == ("all",):
        if table.labelled:
            return tuple(name for name, data_set in sets.items() if _suits(table, data_set))
        found = (name for name, data_set in sets.items() if data_set is mvtec.MVTEC)
        return tuple(sorted({*mvtec.MVTEC.categories, *found}))
    known = {name.lower(): name for name in sorted({*sets, *demo.LAYOUTS})}
    for name in request.categories:
        if name not in known and (misfit := _misfit(request.data_dir, name)):
            raise FlawbenchError(misfit)
    require_known("category", request.categories, known)
    names = (known[name] for name in request.categories)
    return tuple(name for name in names if not request.every_table or _suits(table, sets[name]))


def _all_at_hand(request: Request, sources: dict[str, Source], table: Table) -> tuple[str, ...]:
    """A table's own categories are left out only where others can take their place."""
    own = [name for name in table.categories if name in sources or request.download]
    # No good-only method can learn from the micro-surface set: all its images have defects.
    others = (name for name, source in sources.items() if source.data_set is not MICRO_SURFACE)
    return tuple(dict.fromkeys([*own, *others])) or table.categories


def _choose(
    request: Request, sources: dict[str, Source], tables: Sequence[Table]
) -> dict[str, tuple[str, ...]]:
    """Each table's categories, by its id. A table of one category keeps it unless it is named."""
    sets = OFFICIAL_CATEGORIES | {name: source.data_set for name, source in sources.items()}
    usual = {name for table in tables for name in table.categories}
    chosen = {}
    for table in tables:
        asked = _asked_for(request, sets, table)
        at_hand = tuple(name for name in sources if _suits(table, sets[name]))
        points_at_another = len(at_hand) == 1 and at_hand[0] not in usual and not request.download
        if table.takes_any:
            chosen[table.id] = asked or _all_at_hand(request, sources, table)
        elif request.categories and not asked:
            continue
        elif len(table.categories) > 1:
            chosen[table.id] = asked or (at_hand if points_at_another else table.categories)
        elif asked and not request.every_table:
            chosen[table.id] = asked
        elif not asked or table.categories[0] in asked:
            chosen[table.id] = table.categories
    return chosen


def _nothing_to_run(request: Request, names: Sequence[str], sources: dict[str, Source]) -> str:
    folder = request.data_dir
    if request.data_dir_given and not folder.exists():
        return f"the data folder {folder} does not exist; check the path, or add --download"
    if len(names) > _NAMES_LISTED:
        # MVTec's layout is the one for a user's own images.
        name = next((x for x in names if x in mvtec.MVTEC.categories), names[0])
        wanted = f"{name} or the {len(names) - 1} other categories"
    else:
        name, wanted = names[0], " or ".join(names)
    layout = OFFICIAL_CATEGORIES[name].needed_layout(name)
    others = f"pick from {', '.join(sources)} with --categories, or " if sources else ""
    return (
        f"{folder} holds no data for {wanted}: {layout}. Another layout needs --data_sets. "
        f"Otherwise, {others}{how_to_get(name)}"
    )


def _load(request: Request, sources: dict[str, Source]) -> dict[str, Category]:
    loaded = {}
    for name, source in sources.items():
        try:
            loaded[name] = source.load()
        except NoMasksError as error:
            if request.categories or not request.every_table:
                raise
            print(f"{name} is left out: {error}")
    return loaded


def _download_outside(request: Request, outside: Sequence[DataSet]) -> None:
    """Only what was asked for: a package that is merely installed fetches nothing."""
    if not (fetchable := [data_set for data_set in outside if data_set.archives]):
        return
    at_hand = catalogue.discover(request.data_dir, request.cache_dir, outside)
    wants_all = request.data_sets and not request.names_categories
    for data_set in fetchable:
        asked = (x for x in data_set.categories if wants_all or x.lower() in request.categories)
        if missing := sorted(set(asked) - set(at_hand)):
            downloads.download(data_set, missing, request.data_dir)


def _on_named_sets(
    request: Request, named: Sequence[DataSet], sources: dict[str, Source]
) -> Request:
    """Without `--categories`, a request is for all that the named data sets hold."""
    own = tuple(map(str.lower, outside_data.categories(named, sources, request.data_dir)))
    return request if request.names_categories else dataclasses.replace(request, categories=own)


def select(request: Request, tables: Sequence[Table]) -> dict[str, Data]:
    """The data of each table that the request leaves in, by its id.

    Finds, fetches if asked, and checks every image, once for all the tables.
    """
    outside = outside_data.data_sets(request.data_sets)
    if request.download:
        _download_outside(request, outside)
    sources = catalogue.discover(request.data_dir, request.cache_dir, outside)
    if request.data_sets:
        request = _on_named_sets(request, outside, sources)
    if _wants_demo(request, sources):
        if (
            not request.categories
            and request.data_dir.is_dir()
            and folders.entries(request.data_dir)
        ):
            print(f"{request.data_dir} holds no known data; {mvtec.MVTEC.needed_layout()}.")
        return _demo(request, tables)
    chosen = _choose(request, sources, tables)
    names = list(dict.fromkeys(name for names in chosen.values() for name in names))
    if request.download:
        for data_set in DATA_SETS:
            missing = sorted(set(names) & set(data_set.categories) - set(sources))
            if missing and data_set.archives:
                downloads.download(data_set, missing, request.data_dir)
        sources = catalogue.discover(request.data_dir, request.cache_dir, outside)
    loaded = _load(request, {name: sources[name] for name in names if name in sources})
    # In a sound data folder, an absent category or labelled set is no error: it reads "not run".
    may_be_empty = (
        sources
        and not request.categories
        and all(len(t.categories) == 1 or t.labelled for t in tables)
    )
    if names and not loaded and not may_be_empty:
        raise FlawbenchError(_nothing_to_run(request, names, sources))
    for name in names:
        if name not in sources and (misfit := _misfit(request.data_dir, name)):
            print(f"{name} is left out: {misfit}")
    return {
        table.id: Data(
            chosen[table.id],
            {name: loaded[name] for name in chosen[table.id] if name in loaded},
            synthetic=False,
            are_defaults=set(chosen[table.id])
            == set(_all_at_hand(request, sources, table) if table.takes_any else table.categories),
            data_sets=request.data_sets,
        )
        for table in tables
        if table.id in chosen
    }
