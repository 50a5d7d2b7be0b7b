import ast
import importlib.metadata
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
PACKAGES = [x.rstrip("*") for x in PYPROJECT["tool"]["setuptools"]["packages"]["find"]["include"]]
DECLARED = [Requirement(line) for line in PYPROJECT["project"]["dependencies"]]


def pins(platform):
    lines = (ROOT / "requirements.txt").read_text(encoding="utf-8").splitlines()
    every = (Requirement(line) for line in lines if not line.startswith("#"))
    return {
        pin.name: str(pin.specifier).removeprefix("==")
        for pin in every
        if not pin.marker or pin.marker.evaluate({"sys_platform": platform})
    }


def imported():
    for file in (file for package in PACKAGES for file in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_all_that_the_source_imports_is_declared():
    providers, declared = importlib.metadata.packages_distributions(), {x.name for x in DECLARED}
    # PyTorch is an extra.
    modules = set(imported()) - {*sys.stdlib_module_names, *PACKAGES, "torch"}
    assert "cv2" in modules
    assert not [x for x in modules if declared.isdisjoint(map(canonicalize_name, providers[x]))]


@pytest.mark.parametrize("platform", ["linux", "darwin", "win32"])
def test_each_dependency_has_a_lower_bound_and_a_pin_within_it(platform):
    pinned = pins(platform)
    for dependency in DECLARED:
        assert ">=" in str(dependency.specifier)
        assert pinned[dependency.name] in dependency.specifier
    assert ("uvloop" in pinned) == (platform != "win32")
