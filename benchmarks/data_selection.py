"""Choosing and loading the categories that a table runs on: real ones, or else the demo set."""

import dataclasses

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


def _demo(request: Request) -> Data:
    version = fingerprint(source_fingerprint(demo.__name__), library_versions())
    folder = atomic.build_folder(request.cache_dir / "demo" / version, demo.write_demo_set)
    names = request.categories if request.categories not in ((), ("all",)) else (*demo.CATEGORIES,)
    loaded = {name: mvtec.load(name, folder / name) for name in names}
    return Data(names, loaded, synthetic=True, are_defaults=set(names) == set(demo.CATEGORIES))


def _wants_demo(request: Request, sources: dict[str, Source]) -> bool:
    named = set(request.categories)
    if named & set(demo.CATEGORIES):
        if not named <= set(demo.CATEGORIES):
            raise FlawbenchError(
                "the demo categories are synthetic and can't share a table with others"
            )
        return True
    return not (sources or request.data_dir_given or request.download or named - {"all"})


def _choose(
    request: Request, sources: dict[str, Source], defaults: tuple[str, ...]
) -> tuple[str, ...]:
    if request.categories == ("all",):
        at_hand = (name for name, source in sources.items() if source.data_set is mvtec.MVTEC)
        return tuple(sorted({*mvtec.MVTEC.categories, *at_hand}))
    if request.categories:
        known = sorted({*OFFICIAL_CATEGORIES, *sources, *demo.CATEGORIES})
        require_known("category", request.categories, known)
        return request.categories
    points_at_another = len(sources) == 1 and not set(sources) & set(defaults)
    return tuple(sources) if points_at_another and not request.download else defaults


def _nothing_to_run(request: Request, names: tuple[str, ...], sources: dict[str, Source]) -> str:
    folder = request.data_dir
    if request.data_dir_given and not folder.exists():
        return f"the data folder {folder} does not exist; check the path, or add --download"
    others = f"pick from {', '.join(sources)} with --categories, or " if sources else ""
    return f"{folder} holds no data for {' or '.join(names)}; {others}{how_to_get(names[0])}"


def select(request: Request, defaults: tuple[str, ...]) -> Data:
    """Finds, fetches if asked, and checks every image of the categories to run."""
    sources = catalogue.discover(request.data_dir, request.cache_dir)
    if _wants_demo(request, sources):
        return _demo(request)
    names = _choose(request, sources, defaults)
    if request.download:
        for data_set in DATA_SETS:
            if missing := sorted(set(names) & set(data_set.categories) - set(sources)):
                downloads.download(data_set, missing, request.data_dir)
        sources = catalogue.discover(request.data_dir, request.cache_dir)
    if not set(names) & set(sources):
        raise FlawbenchError(_nothing_to_run(request, names, sources))
    loaded = {name: sources[name].load() for name in names if name in sources}
    return Data(names, loaded, synthetic=False, are_defaults=set(names) == set(defaults))
