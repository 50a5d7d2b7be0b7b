"""A request resolved against a table and the data at hand: which runs, and under what name."""

import dataclasses
import re
import shlex

from benchmarks import data_selection, published
from benchmarks.data_selection import Data
from benchmarks.declarations import Table
from benchmarks.flags import Request
from benchmarks.runs import Job
from data_pipelines.method import with_settings
from inspection.fingerprints import fingerprint
from inspection.hardware import default_budget
from inspection.registry import METHODS
from inspection.settings import parse_settings

_LONGEST_NAME = 100


@dataclasses.dataclass(frozen=True)
class Plan:
    """What one table will be made from.

    Attributes:
        table: With the methods and seeds of this run.
        changes: The (flag, value) pairs by which this run differs from the table's defaults.
    """

    table: Table
    data: Data
    budget: str
    changes: tuple[tuple[str, str], ...]
    jobs: tuple[Job, ...]

    @property
    def command(self) -> str:
        """A command that repeats this run. It holds no path of this machine."""
        words = ["python", "-m", f"benchmarks.{self.table.id}"]
        words += [] if self.data.synthetic else ["--data_dir", "DATA"]
        return shlex.join(
            words + [word for flag, value in self.changes for word in (f"--{flag}", value)]
        )

    @property
    def name(self) -> str:
        """A folder name that tells this run from others; empty for the default run."""
        name = "+".join(
            value if flag != "seeds" else f"seeds={value}" for flag, value in self.changes
        )
        safe = re.sub(r"[^\w.,=+-]|^\.", "_", name, flags=re.ASCII)[:_LONGEST_NAME]
        return name if safe == name else f"{safe}+{fingerprint(name)[:8]}"


def make_plan(table: Table, request: Request) -> Plan:
    """Checks the settings and every image, so that nothing is trained on a bad request."""
    methods = tuple(name for name in METHODS if name in (request.methods or table.methods))
    seeds = request.seeds or table.seeds
    settings = parse_settings(
        request.assignments, [METHODS[name].budgets["quick"] for name in methods]
    )
    data = data_selection.select(request, table.categories)
    usual_budget = "quick" if data.synthetic else default_budget()
    budget = request.budget or usual_budget

    candidates = (
        ("categories", ",".join(data.names), not data.are_defaults),
        ("methods", ",".join(methods), set(methods) != set(table.methods)),
        ("budget", budget, budget != usual_budget),
        ("seeds", ",".join(map(str, seeds)), seeds != table.seeds),
        *(("set", f"{key}={value}", True) for key, value in settings.items()),
    )
    jobs = tuple(
        Job(
            category,
            name,
            METHODS[name],
            with_settings(
                METHODS[name].budgets[budget], published.settings(category.name, name) | settings
            ),
            seed,
        )
        for category in data.loaded.values()
        for seed in seeds
        for name in methods
    )
    changes = tuple((flag, value) for flag, value, differs in candidates if differs)
    return Plan(
        dataclasses.replace(table, methods=methods, seeds=seeds), data, budget, changes, jobs
    )
