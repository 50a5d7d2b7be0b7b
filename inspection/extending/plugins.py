"""Objects that a user names as `module:NAME`, or that an installed package offers."""

import contextlib
import functools
import importlib
import importlib.metadata
import os
import re
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from flawbench_core.errors import FlawbenchError
from inspection.runtime import imports
from inspection.runtime.process import is_out_of_memory

METHODS, DATA_SETS = "flawbench.methods", "flawbench.data_sets"
_REFERENCE = re.compile(r"(\w+(?:\.\w+)*):(\w+)")

Plugin = TypeVar("Plugin")


def normalise(name: str) -> str:
    """Names are in any letter case, apart from Python's own."""
    return name if ":" in name else name.lower()


def name_for_object(title: str) -> str:
    """For an object that a program hands over. No import or entry point can have such a name."""
    return "<{}>".format(re.sub(r"\W+", "_", title.lower()).strip("_"))


@functools.cache
def installed(group: str) -> dict[str, list[importlib.metadata.EntryPoint]]:
    """By name. Nothing is imported."""
    found: dict[str, list[importlib.metadata.EntryPoint]] = {}
    for point in importlib.metadata.entry_points(group=group):
        found.setdefault(point.name.lower(), []).append(point)
    return found


def _place(error: BaseException) -> str:
    """The last line of outside code on the way to an error."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        module = frame.f_globals.get("__name__", "")
        if imports.package_of(module) not in imports.PROJECT and not imports.is_library(module):
            return f" ({Path(frame.f_code.co_filename).name}, line {line})"
    return ""


@contextlib.contextmanager
def errors_in_one_line(doing: str) -> Iterator[None]:
    """Outside code may raise anything. In Python, the cause keeps its traceback."""
    try:
        yield
    except Exception as error:
        if isinstance(error, FlawbenchError) or is_out_of_memory(error):
            raise
        if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
            raise  # Such as a full disk, which would fail every later run too.
        first_line = str(error).strip().partition("\n")[0]
        raise FlawbenchError(
            f"{doing} failed{_place(error)}: {type(error).__name__}: {first_line}"
        ) from error


def _import(module: str, name: str) -> object:
    # `python -m` looks in the working folder, and a console script should agree. Last, so that
    # nothing there can hide an installed package.
    if not {"", os.getcwd()} & set(sys.path):
        sys.path.append(os.getcwd())
    imports.follow(module)
    with errors_in_one_line(f"importing {module}"):
        try:
            found = importlib.import_module(module)
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):
                raise
            raise FlawbenchError(
                f"there is no module {module}; install it, run the command in its folder, or add "
                "that folder to PYTHONPATH"
            ) from None
    if not hasattr(found, name) and module in imports.PROJECT:
        raise FlawbenchError(f"{module} is a package of flawbench's own; rename your module")
    if not hasattr(found, name):
        raise FlawbenchError(f"the module {module} has no {name}")
    return getattr(found, name)


def load(group: str, name: str, kind: type[Plugin]) -> Plugin | None:
    """Imports what a user has named or installed. None for a name that is neither."""
    if points := installed(group).get(name):
        if len({point.value for point in points}) > 1:
            raise FlawbenchError(
                f"more than one installed package offers {name}; name it as "
                + " or ".join(point.value for point in points)
            )
        imports.follow(points[0].module)
        with errors_in_one_line(f"importing {name}"):
            found = points[0].load()
    elif (reference := _REFERENCE.fullmatch(name)) and not reference[1].endswith(".py"):
        found = _import(*reference.groups())
    elif ":" in name or name.endswith(".py"):
        raise FlawbenchError(f"'{name}' is not of the form module:NAME; for X in a.py, write a:X")
    else:
        return None
    if not isinstance(found, kind):
        raise FlawbenchError(f"{name} is a {type(found).__name__}, and must be a {kind.__name__}")
    return found


def is_at_hand(group: str, name: str) -> bool:
    """Whether `load` would run no code that the user has not installed or already imported."""
    points = (point for own in installed(group).values() for point in own)
    if name in installed(group) or any(point.value == name for point in points):
        return True
    module, _, attribute = name.partition(":")
    # Not `hasattr`, by which a package may import more.
    return attribute in getattr(sys.modules.get(module), "__dict__", ())


def distribution_of(group: str, name: str) -> str:
    """What pip calls the package that offers a name. Empty if it was not installed by pip."""
    if points := installed(group).get(name):
        return points[0].dist.name if points[0].dist else ""
    module, colon, _ = name.partition(":")
    return next(iter(imports.distributions_of(module)), "") if colon else ""
