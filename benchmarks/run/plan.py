"""A request resolved against the tables and the data at hand: which runs each table needs."""

import dataclasses
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence

from benchmarks import published
from benchmarks.run import data_selection
from benchmarks.run.data_selection import Data
from benchmarks.run.jobs import Job
from benchmarks.spec import Request, Row, Table
from benchmarks.torch_baselines import optional
from data_pipelines.datasets.category import Category, Sample
from data_pipelines.datasets.splits import SPLITS, random_draws
from flawbench_core.config import Config, with_settings
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import Thresholds
from inspection.registry import METHODS, find_method
from inspection.runtime.devices import default_budget
from inspection.settings import parse_settings, with_users_settings


@dataclasses.dataclass(frozen=True, eq=False)
class Experiment:
    """A row on one category.

    Attributes:
        usual: The config before the row's own changes.
        variant: The settings that the row changes, as `--set` takes them, and any "pytorch".
        split: Empty for the category's usual one.
        jobs: One for each seed and fold, or none where the category's data is absent.
        refusal: Why the row can't take the user's settings or these images, and so has no jobs.
    """

    dataset: str
    row: Row
    usual: Config
    config: Config
    variant: str
    split: str
    seeds: tuple[int, ...]
    jobs: tuple[Job, ...]
    refusal: str = ""

    @property
    def folds(self) -> list[Job]:
        """The first seed's jobs."""
        return [job for job in self.jobs if job.seed == self.seeds[0]]

    @property
    def test(self) -> list[Sample]:
        return [sample for job in self.folds for sample in job.category.test]

    @property
    def title(self) -> str:
        return self.row.label or find_method(self.row.method).title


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
    rows = (declared.get(name, Row(name)) for name in METHODS if name in methods)
    return tuple(dataclasses.replace(row, only=(), skips=(), optional=False) for row in rows)


def _usual_config(dataset: str, method: str, budget: str, settings: Mapping[str, object]) -> Config:
    config = with_settings(find_method(method).budgets[budget], published.settings(dataset, method))
    return with_users_settings(config, settings)


def paper_threshold(dataset: str, method: str, config: Config) -> float | None:
    """The autoencoder paper's constants are for its own score."""
    is_papers_score = getattr(config, "patch_score", "otsu") == "otsu"
    return published.threshold(dataset, method) if is_papers_score else None


def _folds(category: Category, split: str) -> tuple[Category, ...]:
    if split in SPLITS:
        return random_draws(category, split)
    if not (folds := category.folds(split)):
        raise FlawbenchError(
            f"{category.name} has no {split}, which this table needs; change --categories"
        )
    return folds


def _experiment(
    dataset: str,
    row: Row,
    split: str,
    data: Data,
    budget: str,
    settings: Mapping[str, object],
    seeds: tuple[int, ...],
    *,
    lenient: bool,
    by_default: bool,
) -> Experiment:
    """If `lenient`, images that don't suit the method are a refusal, and no error.

    `by_default` is as for a `Job`.
    """
    method, seeds = find_method(row.method), seeds or row.seeds.get(dataset, (0,))
    framework = "pytorch" * row.in_pytorch
    try:
        if row.in_pytorch and dataset in data.loaded:
            method = optional.twin_method(row.method)
        # A setting that is meant for other methods must not fail on a row that won't run.
        base = _usual_config(
            dataset, row.method, budget, settings if dataset in data.loaded else {}
        )
        changed = row.change(base) if row.change else {}
        config = with_settings(base, changed)
    except FlawbenchError as error:
        refusal = f"for {row.method}, {error}"
        if row.optional:
            default = method.budgets[budget]
            return Experiment(dataset, row, default, default, framework, split, seeds, (), refusal)
        raise FlawbenchError(refusal) from None
    variant = " ".join(f"{k}={v}" for k, v in changed.items() if v != getattr(base, k))
    paper = paper_threshold(dataset, row.method, config)
    constant = method.fixed_thresholds if paper is None else Thresholds(paper, paper)
    name = ", ".join(filter(None, (dataset, method.title, variant, split)))
    variant = f"{variant} {framework}".strip()
    folds = _folds(data.loaded[dataset], split) if dataset in data.loaded else ()
    labels = [f"{name}, fold {n + 1}" if len(folds) > 1 else name for n in range(len(folds))]
    try:
        jobs = tuple(
            Job(
                f"{label}, seed {seed}",
                fold,
                method,
                config,
                seed,
                constant,
                row.optional,
                by_default,
            )
            for seed in seeds
            for label, fold in zip(labels, folds, strict=True)
        )
    except FlawbenchError as error:
        if not lenient:
            raise
        # A page holds no path of this machine.
        reason = str(error).replace(f"{data.loaded[dataset].root}{os.sep}", f"{dataset}{os.sep}")
        refusal = f"for {row.method}, {reason}"
        return Experiment(dataset, row, base, config, variant, split, seeds, (), refusal)
    return Experiment(dataset, row, base, config, variant, split, seeds, jobs)


def _plan(table: Table, data: Data, request: Request, settings: Mapping[str, object]) -> Plan:
    rows = _rows(table, request)
    usual_budget = "quick" if data.synthetic else table.budget or default_budget()
    budget = request.budget or usual_budget
    # One method's limit must not stop a table of every set at hand.
    lenient = table.takes_any and not request.methods
    by_default = any(panel.protocol == "default" for panel in table.panels)
    experiments = tuple(
        _experiment(
            dataset,
            row,
            split,
            data,
            budget,
            settings,
            request.seeds,
            lenient=lenient,
            by_default=by_default,
        )
        for dataset in data.names
        for split in dict.fromkeys(panel.split for panel in table.panels)
        for row in rows
        if dataset in (row.only or data.names) and dataset not in row.skips
    )
    for dataset in data.loaded if lenient else ():
        if all(
            refusals := [
                experiment.refusal for experiment in experiments if experiment.dataset == dataset
            ]
        ):
            raise FlawbenchError(refusals[0])
    has_other_seeds = any(
        experiment.seeds != experiment.row.seeds.get(experiment.dataset, (0,))
        for experiment in experiments
    )
    candidates = (
        ("categories", ",".join(data.names), not data.are_defaults),
        ("methods", ",".join(dict.fromkeys(row.method for row in rows)), rows != table.rows),
        ("budget", budget, budget != usual_budget),
        ("seeds", ",".join(map(str, request.seeds)), has_other_seeds),
        *(
            (
                "set",
                f"{key}={value}",
                any(key in vars(experiment.config) for experiment in experiments),
            )
            for key, value in settings.items()
        ),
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
