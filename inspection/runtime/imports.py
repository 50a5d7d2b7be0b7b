"""The source code that a module comes to import, read without importing anything."""

import ast
import functools
import hashlib
import importlib.machinery
import importlib.metadata
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

PROJECT = ("flawbench_core", "data_pipelines", "anomaly", "classifiers", "inspection", "benchmarks")
_followed = set(PROJECT)
# In a notebook this holds the user's cells, though a library has started it.
_MAIN = "__main__"


def package_of(module: str) -> str:
    return module.partition(".")[0]


def follow(module: str) -> None:
    """Has a package's own code count from now on, even where pip has copied it in."""
    _followed.add(package_of(module))


def _spec(module: str) -> importlib.machinery.ModuleSpec | None:
    if (loaded := sys.modules.get(module)) is not None:
        return vars(loaded).get("__spec__")
    parent, _, name = module.rpartition(".")
    if not parent:
        return importlib.util.find_spec(module) if module else None
    folders = (spec := _spec(parent)) and spec.submodule_search_locations
    # By its last name, since a namespace package would look for its parent among those loaded.
    return importlib.machinery.PathFinder.find_spec(name, list(folders)) if folders else None


@functools.cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return [Path(folder).resolve() for folder in folders]


def _is_library_file(path: str) -> bool:
    return any(Path(path).resolve().is_relative_to(folder) for folder in _library_folders())


def is_library(module: str) -> bool:
    """Whether it is Python's own or was copied in by pip. An editable install is neither."""
    if (package := package_of(module)) in {_MAIN, *_followed} or not (spec := _spec(package)):
        return False
    places = spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else [])
    return all(map(_is_library_file, places))


_distributions = functools.cache(importlib.metadata.packages_distributions)


def distributions_of(module: str) -> list[str]:
    """What pip calls the packages that hold a module."""
    package = package_of(module)
    return [] if package in sys.stdlib_module_names else sorted(_distributions().get(package, ()))


class _Source(NamedTuple):
    """`code` has no comments, docstrings or layout. Each import is a dotted name."""

    code: str = ""
    imports: frozenset[str] = frozenset()


def _imports(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        parents = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
        origin = ".".join(filter(None, [*parents, node.module]))
        yield from (f"{origin}.{alias.name}".lstrip(".") for alias in node.names)


@functools.lru_cache(maxsize=1024)
def _parse(text: bytes, package: str) -> _Source:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):  # A compiled extension, or a file in the middle of an edit.
        return _Source(hashlib.sha256(text).hexdigest())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [
                x
                for x in node.body
                if not (isinstance(x, ast.Expr) and type(x.value) is ast.Constant)
            ]
    imports = (name for node in ast.walk(tree) for name in _imports(node, package))
    return _Source(hashlib.sha256(ast.dump(tree).encode()).hexdigest(), frozenset(imports))


def _read(module: str) -> _Source | None:
    """None for a name that is no module."""
    if module == _MAIN and (script := Path(getattr(sys.modules[_MAIN], "__file__", ""))).is_file():
        return _parse(script.read_bytes(), "")
    if not (spec := _spec(module)):
        return None
    if not (spec.has_location and spec.origin and Path(spec.origin).is_file()):
        return _Source()
    package = module if spec.submodule_search_locations else module.rpartition(".")[0]
    return _parse(Path(spec.origin).read_bytes(), package)


_read_once = functools.cache(_read)


def _resolve(name: str) -> tuple[str, _Source]:
    """The module that an imported name lies in, and those of its imports that the name needs."""
    is_ours = package_of(name) in PROJECT
    read, (parent, _, last) = _read_once if is_ours else _read, name.rpartition(".")
    if source := read(name):
        runs_first = {parent} if parent and not is_ours else set()
        return name, source._replace(imports=source.imports | runs_first)
    if parent in PROJECT and last != "*" and (source := read(parent)):
        # Our top-level packages re-export, and all their imports would bring in all their code.
        return parent, source._replace(
            imports=frozenset(x for x in source.imports if x.endswith(f".{last}"))
        )
    return _resolve(parent) if parent else (name, _Source())


def imported_code(modules: Collection[str]) -> dict[str, str]:
    """A hash of each of the modules, and of each that they come to import.

    A library that outside code imports is known by its version.
    """
    code = {}
    waiting, done = set(modules), set()
    while waiting:
        done.add(name := waiting.pop())
        module, source = _resolve(name)
        code[module] = source.code
        for imported in source.imports - done:
            package = package_of(imported)
            if package_of(module) in PROJECT and package not in PROJECT:
                continue
            if is_library(package):
                code[package] = library_version(package)
            else:
                waiting.add(imported)
    return {module: text for module, text in sorted(code.items()) if text}


@functools.cache
def library_version(module: str) -> str:
    return " ".join(map(importlib.metadata.version, distributions_of(module)))
