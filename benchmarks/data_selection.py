"""Choosing and loading the categories that a table runs on: real ones, or else the demo set."""

import dataclasses
from collections.abc import Sequence

from benchmarks.declarations import Table
from benchmarks.flags import Request, require_known
from data_pipelines import atomic, catalogue, downloads, mvtec
from data_pipelines.catalogue import DATA_SETS, OFFICIAL_CATEGORIES, Source
from data_pipelines.category import Category
from data_pipelines.demo import files as demo
from data_pipelines.errors import FlawbenchError
from inspection.fingerprints import fingerprint, library_versions, source_fingerprint


@dataclasses.dataclass(frozen=True)
class Data:
    """The categories of a table, in order. Those that are not at hand are absent from `loaded`."""

    names: tuple[str, ...]
    loaded: dict[str, Category]
    synthetic: bool
    are_defaults: bool


def how_to_get(name: str) -> str:
    data_set = OFFICIAL_CATEGORIES[name]
    return (
        f"add --download, or fetch it from {data_set.page} into {data_set.folder}/ under --data_dir"
    )


def _wants_demo(request: Request, sources: dict[str, Source]) -> bool:
    named = set(request.categories)
    if named & set(demo.CATEGORIES):
        if not named <= set(demo.CATEGORIES):
            raise FlawbenchError(
                "the demo categories are synthetic and can't share a table with others"
            )
        return True
    return not (sources or request.data_dir_given or request.download or named - {"all"})


def _demo(request: Request) -> Data:
    version = fingerprint(source_fingerprint(demo.__name__), library_versions())
    folder = atomic.build_folder(request.cache_dir / "demo" / version, demo.write_demo_set)
    names = request.categories if request.categories not in ((), ("all",)) else (*demo.CATEGORIES,)
    loaded = {name: mvtec.load(name, folder / name) for name in names}
    return Data(names, loaded, synthetic=True, are_defaults=set(names) == set(demo.CATEGORIES))


def _asked_for(request: Request, sources: dict[str, Source]) -> tuple[str, ...]:
    if request.categories == ("all",):
        at_hand = (name for name, source in sources.items() if source.data_set is mvtec.MVTEC)
        return tuple(sorted({*mvtec.MVTEC.categories, *at_hand}))
    known = sorted({*OFFICIAL_CATEGORIES, *sources, *demo.CATEGORIES})
    require_known("category", request.categories, known)
    return request.categories


def _choose(
    request: Request, sources: dict[str, Source], tables: Sequence[Table]
) -> dict[str, tuple[str, ...]]:
    """Each table's categories, by its id. A table of one category keeps it unless it is named."""
    asked = _asked_for(request, sources)
    usual = {name for table in tables for name in table.categories}
    points_at_another = len(sources) == 1 and not set(sources) & usual and not request.download
    chosen = {}
    for table in tables:
        if len(table.categories) > 1:
            chosen[table.id] = asked or (tuple(sources) if points_at_another else table.categories)
        elif asked and not request.every_table:
            chosen[table.id] = asked
        elif not asked or table.categories[0] in asked:
            chosen[table.id] = table.categories
    return chosen


def _nothing_to_run(request: Request, names: Sequence[str], sources: dict[str, Source]) -> str:
    folder = request.data_dir
    if request.data_dir_given and not folder.exists():
        return f"the data folder {folder} does not exist; check the path, or add --download"
    others = f"pick from {', '.join(sources)} with --categories, or " if sources else ""
    return f"{folder} holds no data for {' or '.join(names)}; {others}{how_to_get(names[0])}"


def select(request: Request, tables: Sequence[Table]) -> dict[str, Data]:
    """The data of each table that the request leaves in, by its id.

    Finds, fetches if asked, and checks every image, once for all the tables.
    """
    sources = catalogue.discover(request.data_dir, request.cache_dir)
    if _wants_demo(request, sources):
        return dict.fromkeys((table.id for table in tables), _demo(request))
    chosen = _choose(request, sources, tables)
    names = list(dict.fromkeys(name for names in chosen.values() for name in names))
    if request.download:
        for data_set in DATA_SETS:
            if missing := sorted(set(names) & set(data_set.categories) - set(sources)):
                downloads.download(data_set, missing, request.data_dir)
        sources = catalogue.discover(request.data_dir, request.cache_dir)
    loaded = {name: sources[name].load() for name in names if name in sources}
    # In a sound data folder, a table of one absent category is no error: it reads "not run".
    may_be_empty = (
        sources and not request.categories and all(len(t.categories) == 1 for t in tables)
    )
    if not loaded and not may_be_empty:
        raise FlawbenchError(_nothing_to_run(request, names, sources))
    return {
        table.id: Data(
            chosen[table.id],
            {name: loaded[name] for name in chosen[table.id] if name in loaded},
            synthetic=False,
            are_defaults=set(chosen[table.id]) == set(table.categories),
        )
        for table in tables
        if table.id in chosen
    }
