"""The benchmark commands as functions, which also take `Method` and `DataSet` objects.

Each keyword is a flag of the command, as in `methods=["memory", METHOD], seeds=[0, 1]`, and
`settings` maps the keys of `--set` to their values. Errors are `FlawbenchError`s.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from benchmarks import cli
from benchmarks.regression import command as regression
from benchmarks.run import outside_data
from benchmarks.speed import command as speed
from benchmarks.tables import TABLES
from data_pipelines.datasets.data_set import DataSet
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import Method
from inspection import registry
from inspection.runtime.process import system_errors_as_ours


def _text(value: object) -> str:
    if isinstance(value, Method):
        return registry.register(value)
    if isinstance(value, DataSet):
        return outside_data.register(value)
    if not isinstance(value, list | tuple | range):
        return str(value)
    texts = [_text(item) for item in value]
    if twice := next((x for x in texts if texts.count(x) > 1), None):
        raise FlawbenchError(f"{twice} is given twice; each object needs a title of its own")
    return ",".join(texts)


def _arguments(options: Mapping[str, Any]) -> Iterator[str]:
    for flag, value in options.items():
        if flag == "settings":
            yield from (f"--set={key}={setting}" for key, setting in (value or {}).items())
        elif value is not None:
            yield f"--{flag}={_text(value)}"


@system_errors_as_ours()
def make_tables(*ids: str, **options: Any) -> list[Path]:
    """Runs `python -m benchmarks ID ...`, and gives the path of each table's page."""
    return cli.run(TABLES, [*ids, *_arguments(options)])


@system_errors_as_ours()
def measure_speed(**options: Any) -> None:
    """Runs `python -m benchmarks.speed`."""
    speed.run(list(_arguments(options)))


@system_errors_as_ours()
def check_regression(**options: Any) -> None:
    """Runs `python -m benchmarks.regression`, and raises if a figure has moved."""
    regression.run(list(_arguments(options)))
