"""Data sets from outside the project: those that a user names, and those that are installed."""

import dataclasses
import functools
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from absl import flags

from data_pipelines.datasets.catalogue import OFFICIAL_CATEGORIES, Source
from data_pipelines.datasets.category import Category
from data_pipelines.datasets.data_set import DataSet
from data_pipelines.datasets.demo.sets import LAYOUTS
from flawbench_core.errors import FlawbenchError
from inspection.cli.arguments import Flags
from inspection.extending import plugins

FLAG: Flags = {
    "data_sets": (
        flags.DEFINE_list,
        "Run on these data sets of your own: an installed one's name, or module:NAME.",
    ),
}
# Published figures and settings go by a category's name.
_TAKEN = {name.lower() for name in (*OFFICIAL_CATEGORIES, *LAYOUTS, "all", "total")}
_objects: dict[str, DataSet] = {}


def register(data_set: DataSet) -> str:
    """A name for a program's own object. It replaces any earlier one with the same title."""
    _objects[name := plugins.name_for_object(data_set.title)] = data_set
    return name


def _breach(name: str, rule: str) -> FlawbenchError:
    return FlawbenchError(f"the data set {name} breaks the contract: {rule}")


def _find(name: str, data_set: DataSet, folder: Path) -> list[tuple[str, Path]]:
    with plugins.errors_in_one_line(f"{name}'s find"):
        found = list(data_set.find(folder))
    for pair in found:
        match pair:
            case (str(category), Path()) if category and category.lower() not in _TAKEN:
                continue
            case (str(category), Path()):
                raise _breach(name, f"the name '{category}' is taken; give its category another")
        raise _breach(name, f"find must give pairs of a name and a Path, not {pair!r}")
    return found


def _load(name: str, data_set: DataSet, category: str, root: Path) -> Category:
    with plugins.errors_in_one_line(f"{name}'s load"):
        loaded = data_set.load(category, root)
    if not isinstance(loaded, Category) or loaded.name != category:
        raise _breach(name, f"load must return what read_category gives for '{category}'")
    if len({sample.defective for sample in loaded.test}) < 2:
        raise _breach(name, f"{category} needs test images of the kind 'good', and of another")
    bare = [x.image.path for x in loaded.test if x.defective and not x.mask]
    if bare and any(sample.mask for sample in loaded.test):
        raise FlawbenchError(f"{bare[0]} has no mask, and other defective images have one")
    marked = [
        x.image.path for x in loaded.test if not x.defective and x.mask and not x.mask.is_black
    ]
    if marked:
        raise FlawbenchError(f"{marked[0]} is of the kind 'good', but its mask marks a defect")
    if empty := [pair.mask.path for pair in loaded.train.defective if pair.mask.is_black]:
        raise FlawbenchError(f"{empty[0]} marks nothing; give no mask for a good training image")
    return loaded


def _checked(name: str) -> DataSet:
    data_set = _objects.get(name) or plugins.load(plugins.DATA_SETS, name, DataSet)
    if data_set is None:
        known = "".join(f"{x}, or " for x in plugins.installed(plugins.DATA_SETS))
        raise FlawbenchError(f"unknown data set '{name}'; give {known}module:NAME")
    return dataclasses.replace(
        data_set,
        find=functools.partial(_find, name, data_set),
        load=functools.partial(_load, name, data_set),
    )


@functools.cache
def _say_left_out(name: str, reason: str) -> None:
    print(f"The installed data set {name} is left out: {reason}", file=sys.stderr)


def _find_if_possible(name: str, data_set: DataSet, folder: Path) -> list[tuple[str, Path]]:
    try:
        return data_set.find(folder)
    except (FlawbenchError, OSError) as error:
        _say_left_out(name, str(error))
        return []


def data_sets(named: Sequence[str]) -> list[DataSet]:
    """Those that are named, or else all that are installed, of which a broken one stops nothing."""
    if named:
        return [_checked(name) for name in named]
    usable = []
    for name in plugins.installed(plugins.DATA_SETS):
        try:
            find = functools.partial(_find_if_possible, name, data_set := _checked(name))
            usable.append(dataclasses.replace(data_set, find=find))
        except FlawbenchError as error:
            _say_left_out(name, str(error))
    return usable


def categories(named: Sequence[DataSet], sources: Mapping[str, Source], folder: Path) -> list[str]:
    """Those at hand of the data sets that a user has named. Each must have one."""
    for data_set in named:
        if not any(source.data_set is data_set for source in sources.values()):
            raise FlawbenchError(
                f"{folder} holds nothing of the data set '{data_set.title}'; check --data_dir: "
                + data_set.needed_layout()
            )
    return [name for name, source in sources.items() if source.data_set in named]
