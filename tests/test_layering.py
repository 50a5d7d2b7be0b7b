import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "benchmarks": {"inspection", "anomaly", "classifiers", "data_pipelines", "flawbench_core"},
    "inspection": {"anomaly", "classifiers", "data_pipelines", "flawbench_core"},
    "anomaly": {"data_pipelines", "flawbench_core"},
    "classifiers": {"data_pipelines", "flawbench_core"},
    "data_pipelines": {"flawbench_core"},
    "flawbench_core": set(),
}


def nodes(package):
    files = list((ROOT / package).rglob("*.py"))
    assert files
    return [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]


def imported(package):
    names = set()
    for node in nodes(package):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "the cache's source fingerprint follows absolute imports only"
            names.add(node.module)
    return {name.partition(".")[0] for name in names}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    assert imported(package) & set(MAY_IMPORT) <= MAY_IMPORT[package] | {package}


@pytest.mark.parametrize("package", ["anomaly", "classifiers", "flawbench_core"])
def test_the_core_has_no_flags_prints_or_files(package):
    assert not imported(package) & {"absl", "logging", "orbax", "os", "pathlib", "sys", "tqdm"}
    names = {node.id for node in nodes(package) if isinstance(node, ast.Name)}
    assert not names & {"print", "open"}
