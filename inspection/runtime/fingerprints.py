"""Names for cached work that change whenever the work's result could."""

import ast
import functools
import hashlib
import importlib.metadata
from pathlib import Path

import cv2
import jax

_SOURCE_ROOT = Path(__file__).parents[2]
_PACKAGES = (
    "flawbench_core",
    "data_pipelines",
    "anomaly",
    "classifiers",
    "inspection",
    "benchmarks",
)
_NUMERIC_LIBRARIES = (
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "dm-pix",
    "numpy",
    "scipy",
    "scikit-learn",
    "pywavelets",
)


def fingerprint(*parts: object) -> str:
    """A short hash of values whose `repr` says all about them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


@functools.cache
def library_versions() -> dict[str, str]:
    versions = {name: importlib.metadata.version(name) for name in _NUMERIC_LIBRARIES}
    return versions | {"opencv": cv2.__version__}


def _is_bare_string(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


@functools.cache
def _read_module(root: Path, module: str) -> tuple[str, frozenset[str]]:
    """A project module's code, without comments, docstrings or layout, and what it imports."""
    stem = root.joinpath(*module.split("."))
    path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
    # A top-level package only re-exports, and would bring in all of its modules.
    if module.partition(".")[0] not in _PACKAGES or module in _PACKAGES or not path.is_file():
        return "", frozenset()
    tree = ast.parse(path.read_bytes())
    imports = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imports |= {str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_bare_string(statement)]
    return ast.dump(tree), frozenset(imports)


def source_fingerprint(*modules: str, root: Path = _SOURCE_ROOT) -> str:
    """A hash of the modules' code, and of every project module that they come to import."""
    code: dict[str, str] = {}
    waiting = set(modules)
    while waiting:
        module = waiting.pop()
        code[module], imports = _read_module(root, module)
        waiting |= imports - code.keys()
    return fingerprint(sorted((module, text) for module, text in code.items() if text))


def toolchain_fingerprint(*modules: str) -> str:
    """A hash of all that computes a result: these modules, the libraries and the device."""
    device = jax.devices()[0].device_kind
    return fingerprint(source_fingerprint(*modules), library_versions(), device)
