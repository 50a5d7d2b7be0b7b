"""An experiment: a table's row on one category, with its config and its jobs."""

import dataclasses
import os
from collections.abc import Mapping

from benchmarks import published
from benchmarks.published import rules
from benchmarks.run.jobs import Job, prepare_category
from benchmarks.spec import FROM_GOOD_IMAGES, Protocol, Row, Table
from benchmarks.torch_baselines import optional
from data_pipelines.datasets.category import Category, Sample
from data_pipelines.datasets.splits import SPLITS, random_draws
from flawbench_core.config import Config, settings_of, with_settings
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import Method, Thresholds
from inspection.settings import with_users_settings


@dataclasses.dataclass(frozen=True, eq=False)
class Experiment:
    """A row on one category.

    Attributes:
        method: The row's, even where its PyTorch twin runs.
        title: Plain text, which no other row of the table has.
        usual: The config before the row's own changes.
        variant: The settings that the row changes, as `--set` takes them, and any "pytorch".
        split: Empty for the category's usual one.
        jobs: One for each seed and fold, or none where the category's data is absent.
        refusal: Why the row can't take the user's settings or these images, and so has no jobs.
    """

    dataset: str
    row: Row
    method: Method
    title: str
    usual: Config
    config: Config
    variant: str
    split: str
    seeds: tuple[int, ...]
    jobs: tuple[Job, ...] = ()
    refusal: str = ""

    @property
    def folds(self) -> list[Job]:
        """The first seed's jobs."""
        return [job for job in self.jobs if job.seed == self.seeds[0]]

    @property
    def test(self) -> list[Sample]:
        """The test images of all folds."""
        return [sample for job in self.folds for sample in job.category.test]

    @property
    def has_area_rule(self) -> bool:
        return rules.minimum_area(self.config) is not None

    @property
    def own_protocol(self) -> Protocol | None:
        """The protocol of the rule that the method or its paper brings, if there is one."""
        paper = rules.paper_threshold(self.dataset, self.row.method, self.config)
        if self.has_area_rule or paper is not None:
            return "paper"
        return "fixed" if self.method.fixed_thresholds else None

    def rule(self, protocol: Protocol) -> str:
        """The key under which its runs hold the protocol's thresholds and regions, if any."""
        if protocol in ("paper", "fixed"):
            return "area" if self.has_area_rule else "constant"
        return "calibrated" if protocol in FROM_GOOD_IMAGES else ""


def _folds(category: Category, split: str) -> tuple[Category, ...]:
    if split in SPLITS:
        return random_draws(category, split)
    if not (folds := category.folds(split)):
        raise FlawbenchError(
            f"{category.name} has no {split}, which this table needs; change --categories"
        )
    return folds


def _jobs(experiment: Experiment, method: Method, category: Category, table: Table) -> list[Job]:
    """`method` is the experiment's, or its twin."""
    dataset, row, config = experiment.dataset, experiment.row, experiment.config
    paper = rules.paper_threshold(dataset, row.method, config)
    # A twin's title names its framework.
    title = method.title if row.label else experiment.title
    variant = experiment.variant.removesuffix("pytorch").strip()
    name = ", ".join(filter(None, (dataset, title, variant, experiment.split)))
    folds = _folds(category, experiment.split)
    return [
        Job(
            f"{name}, fold {number}, seed {seed}" if len(folds) > 1 else f"{name}, seed {seed}",
            fold,
            prepare_category(method, config, fold, seed=seed),
            constant=method.fixed_thresholds if paper is None else Thresholds(paper, paper),
            minimum_area=rules.minimum_area(config),
            optional=row.optional,
            by_default=any(panel.protocol == "default" for panel in table.panels),
        )
        for seed in experiment.seeds
        for number, fold in enumerate(folds, start=1)
    ]


def _configured(experiment: Experiment, settings: Mapping[str, object]) -> Experiment:
    """With the paper's settings for the category, then the user's, and then the row's."""
    row = experiment.row
    papers = with_settings(experiment.usual, published.settings(experiment.dataset, row.method))
    usual = with_users_settings(papers, settings)
    changed, before = row.change(usual) if row.change else {}, settings_of(usual)
    words = [f"{key}={value}" for key, value in changed.items() if value != before[key]]
    variant = " ".join([*words, experiment.variant]).strip()
    config = with_settings(usual, changed)
    return dataclasses.replace(experiment, usual=usual, config=config, variant=variant)


def with_jobs(
    experiment: Experiment,
    table: Table,
    category: Category | None,
    settings: Mapping[str, object],
    *,
    lenient: bool,
) -> Experiment:
    """From an experiment at its budget's config: one with its settings, and its jobs or refusal.

    If `lenient`, images that don't suit the method are a refusal, and no error.
    """
    row, method = experiment.row, experiment.method
    try:
        if row.in_pytorch and category:
            method = optional.twin_method(row.method)
        # A setting that is meant for other methods must not fail on a row that won't run.
        experiment = _configured(experiment, settings if category else {})
    except FlawbenchError as error:
        if not row.optional:
            raise FlawbenchError(f"for {row.method}, {error}") from None
        return dataclasses.replace(experiment, refusal=f"for {row.method}, {error}")
    if category is None:
        return experiment
    try:
        jobs = _jobs(experiment, method, category, table)
    except FlawbenchError as error:
        if not lenient:
            raise
        # A page holds no path of this machine.
        reason = str(error).replace(f"{category.root}{os.sep}", f"{experiment.dataset}{os.sep}")
        return dataclasses.replace(experiment, refusal=f"for {row.method}, {reason}")
    return dataclasses.replace(experiment, jobs=tuple(jobs))
