"""A request resolved against the tables and the data at hand: which runs each table needs."""

import dataclasses
import itertools
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence

from benchmarks.run import data_selection
from benchmarks.run.data_selection import Data
from benchmarks.run.experiment import Experiment, with_jobs
from benchmarks.run.jobs import Job
from benchmarks.spec import Request, Row, Table
from flawbench_core.config import settings_of
from flawbench_core.errors import FlawbenchError
from inspection.registry import METHODS, find_method
from inspection.runtime.devices import default_budget
from inspection.settings import parse_settings


@dataclasses.dataclass(frozen=True)
class Plan:
    """What one table will be made from.

    Attributes:
        changes: The (flag, value) pairs by which this run differs from the table's defaults.
    """

    table: Table
    data: Data
    budget: str
    changes: tuple[tuple[str, str], ...]
    experiments: tuple[Experiment, ...]

    @property
    def jobs(self) -> list[Job]:
        return [job for experiment in self.experiments for job in experiment.jobs]

    def control_of(self, experiment: Experiment) -> Experiment | None:
        """The experiment that this one's gains are measured against."""
        place = (experiment.dataset, experiment.split, experiment.row.control)
        return next((x for x in self.experiments if (x.dataset, x.split, x.title) == place), None)

    @property
    def command(self) -> str:
        """A command that repeats this run. It holds no path of this machine."""
        words = ["python", "-m", "benchmarks", self.table.id]
        words += [] if self.data.synthetic else ["--data_dir", "DATA"]
        return shlex.join(
            words + [word for flag, value in self.changes for word in (f"--{flag}", value)]
        )


def _rows(table: Table, request: Request) -> tuple[Row, ...]:
    """`--methods` replaces a table's rows, or narrows them where they change settings."""
    if not (methods := request.methods) or not table.rows:
        return table.rows
    if request.every_table:
        methods = tuple(name for name in methods if find_method(name).supervised == table.labelled)
    if any(row.change for row in table.rows):
        return tuple(row for row in table.rows if row.method in methods)
    declared = {row.method: row for row in table.rows}
    built_in_first = dict.fromkeys([*(name for name in METHODS if name in methods), *methods])
    rows = (declared.get(name, Row(name)) for name in built_in_first)
    return tuple(dataclasses.replace(row, only=(), skips=(), optional=False) for row in rows)


def _titles(rows: Iterable[Row]) -> dict[str, str]:
    """By method. One whose title another has too gains its name, unless it alone is built in."""
    names = dict.fromkeys([*METHODS, *(row.method for row in rows)])
    plain = {name: " ".join(find_method(name).title.split()) or name for name in names}
    titles = {}
    for name, title in plain.items():
        rivals = [other for other in names if other != name and plain[other] == title]
        if name in METHODS:
            rivals = [other for other in rivals if other in METHODS]
        titles[name] = f"{title} ({name})" if rivals else title
    return titles


def _experiments(
    table: Table, data: Data, budget: str, request: Request, settings: Mapping[str, object]
) -> Iterator[Experiment]:
    rows = _rows(table, request)
    titles, splits = _titles(rows), dict.fromkeys(panel.split for panel in table.panels)
    # One method's limit must not stop a table of every set at hand.
    lenient = table.takes_any and not request.methods
    for dataset in data.names:
        category, own = data.loaded.get(dataset), []
        for split, row in itertools.product(splits, rows):
            if dataset not in (row.only or data.names) or dataset in row.skips:
                continue
            method = find_method(row.method)
            experiment = Experiment(
                dataset,
                row,
                method,
                title=row.label or titles[row.method],
                usual=method.budgets[budget],
                config=method.budgets[budget],
                variant="pytorch" if row.in_pytorch else "",
                split=split,
                seeds=request.seeds or row.seeds.get(dataset, (0,)),
            )
            own.append(with_jobs(experiment, table, category, settings, lenient=lenient))
        if lenient and own and all(experiment.refusal for experiment in own):
            raise FlawbenchError(own[0].refusal)
        yield from own


def _plan(table: Table, data: Data, request: Request, settings: Mapping[str, object]) -> Plan:
    rows = _rows(table, request)
    usual_budget = "quick" if data.synthetic else table.budget or default_budget()
    budget = request.budget or usual_budget
    experiments = tuple(_experiments(table, data, budget, request, settings))
    has_other_seeds = any(x.seeds != x.row.seeds.get(x.dataset, (0,)) for x in experiments)
    known = {key for experiment in experiments for key in settings_of(experiment.config)}
    candidates = (
        ("data_sets", ",".join(data.data_sets), bool(data.data_sets)),
        ("categories", ",".join(data.names), not data.are_defaults),
        ("methods", ",".join(dict.fromkeys(row.method for row in rows)), rows != table.rows),
        ("budget", budget, budget != usual_budget),
        ("seeds", ",".join(map(str, request.seeds)), has_other_seeds),
        *(("set", f"{key}={value}", key in known) for key, value in settings.items()),
    )
    changes = tuple((flag, value) for flag, value, differs in candidates if differs)
    return Plan(table, data, budget, changes, experiments)


def make_plans(tables: Sequence[Table], request: Request) -> list[Plan]:
    """Checks the settings and every image, so that nothing is trained on a bad request."""
    rows = {table.id: _rows(table, request) for table in tables}
    emptied = [table for table in tables if table.rows and not rows[table.id]]
    if emptied and not request.every_table:
        methods = ", ".join(dict.fromkeys(row.method for row in emptied[0].rows))
        raise FlawbenchError(f"{emptied[0].id} has rows only for {methods}; change --methods")

    def parse(ids: Iterable[str]) -> dict[str, object]:
        configs = (find_method(row.method).budgets["quick"] for id_ in ids for row in rows[id_])
        return parse_settings(request.assignments, configs, for_tables=True)

    parse(rows)  # A misspelt key is reported before any data is read.
    tables = [table for table in tables if table not in emptied]
    data = data_selection.select(request, tables)
    if not data:
        raise FlawbenchError("no table suits both those --categories and those --methods")
    settings = parse(data)
    return [_plan(t, data[t.id], request, settings) for t in tables if t.id in data]
