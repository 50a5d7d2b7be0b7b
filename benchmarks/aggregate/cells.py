"""From saved runs to a table's cells."""

import dataclasses
import operator
import statistics
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks import published
from benchmarks.aggregate.cell import TOTAL, Cell, Entry, total
from benchmarks.aggregate.predictions import Predictions, Runs, runs_of, thresholds_of
from benchmarks.aggregate.table_metrics import METRICS
from benchmarks.run.data_selection import how_to_get
from benchmarks.run.experiment import Experiment
from benchmarks.run.plan import Plan
from benchmarks.run.schedule import Outcomes, has_failed
from benchmarks.spec import FROM_GOOD_IMAGES, Column, Panel, Row
from inspection.calibration import scores_needed
from inspection.splits import images_for_a_score

_NO_MASKS = (
    "no masks: the set has image labels only, and metrics of pixels, regions and patches need masks"
)


def _blank(experiment: Experiment, plan: Plan, outcomes: Outcomes) -> Cell:
    """A cell without a metric: how the experiment's runs were made, or why there are none."""
    cell = Cell(experiment.dataset, "all", experiment.row.method, "", "", seeds=experiment.seeds)
    cell = dataclasses.replace(
        cell, budget=plan.budget, synthetic=plan.data.synthetic, variant=experiment.variant
    )
    if experiment.refusal:
        return dataclasses.replace(cell, note=f"not run: {experiment.refusal}")
    if not experiment.jobs and experiment.dataset in plan.data.loaded:
        return dataclasses.replace(cell, note="too few images: there are none left to test")
    if not experiment.jobs:
        note = f"not run: no {experiment.dataset} data; {how_to_get(experiment.dataset)}"
        return dataclasses.replace(cell, note=note)
    if not (runs := [run for folds in runs_of(experiment, outcomes) for run in folds]):
        job = next(job for job in experiment.jobs if isinstance(outcomes[job], str))
        status = "failed" if has_failed(job, outcomes[job]) else "not run"
        return dataclasses.replace(cell, note=f"{status}: {outcomes[job]}")
    job = experiment.jobs[0]
    usual = statistics.mode((image.width, image.height) for image in job.category.train.images)
    size, square = job.preprocessing.size(*usual), (experiment.config.working_size,) * 2
    return dataclasses.replace(
        cell,
        train_seconds=statistics.mean(run.train_seconds for run in runs),
        compile_seconds=max(run.compile_seconds for run in runs),
        infer_ms=statistics.mean(run.infer_ms for run in runs),
        device="; ".join(dict.fromkeys(run.device for run in runs)),
        resolution="{}x{}".format(*(square if job.method.stretches else size)),
        pretrained=job.method.weights is not None,
    )


def _with_thresholds(cell: Cell, experiment: Experiment, runs: Runs) -> Cell:
    if not runs or not cell.protocol:
        return cell
    if (by_fold := thresholds_of(experiment, runs, cell.protocol)) is None:
        is_calibrated = cell.protocol in FROM_GOOD_IMAGES
        rule, scores = ("calibration", scores_needed()) if is_calibrated else ("MVTec's rule", 1)
        needed = scores * images_for_a_score(experiment.method)
        note = f"too few images: {rule} needs {needed} different good training images"
        return dataclasses.replace(cell, note=note)
    rates = [run.false_alarm_rate or 0 for folds in runs for run in folds]
    return dataclasses.replace(
        cell,
        thresholds=tuple(by_fold.ravel().tolist()),
        false_alarm_rate=statistics.mean(rates) if cell.protocol in FROM_GOOD_IMAGES else None,
    )


def _predictions(cell: Cell, experiment: Experiment, runs: Runs, kind: str | None) -> Predictions:
    """For one kind of defect, or else for the half, or all, that the cell's subset names."""
    test, subsets = experiment.test, ("all", experiment.split)
    return Predictions(
        runs,
        experiment.config,
        experiment.rule(cell.protocol),
        np.reshape(cell.thresholds, (len(runs), -1)),
        np.array([sample.defective for sample in test]),
        np.array([s.kind == kind if kind else cell.subset in (*subsets, s.half) for s in test]),
    )


def _control_predictions(
    cell: Cell, control: Experiment, outcomes: Outcomes, kind: str | None
) -> Predictions | None:
    runs = runs_of(control, outcomes)
    decided = _with_thresholds(cell, control, runs)
    return _predictions(decided, control, runs, kind) if runs and not decided.note else None


def _measured(
    cell: Cell,
    experiment: Experiment,
    runs: Runs,
    kind: str | None = None,
    name: str = "",
    control: Predictions | None = None,
) -> Cell:
    metric = METRICS[name or cell.metric]
    # This comes before "too few images", since more images would not help.
    if runs and metric.level != "image" and not experiment.jobs[0].category.has_masks:
        return dataclasses.replace(cell, note=_NO_MASKS)
    if cell.note:
        return cell
    predictions = dataclasses.replace(_predictions(cell, experiment, runs, kind), control=control)
    if not predictions.chosen.any() or not (estimate := metric.estimate(predictions)):
        return dataclasses.replace(cell, note="undefined: this run can't give this metric")
    correct = (estimate.right or estimate.value * estimate.n) if metric.style == "rate" else None
    return dataclasses.replace(
        cell,
        value=estimate.value,
        low=estimate.low,
        high=estimate.high,
        n=estimate.n,
        correct=correct,
        seed_values=estimate.by_seed,
        seed_std=statistics.stdev(estimate.by_seed) if len(estimate.by_seed) > 1 else None,
    )


def _published(
    plan: Plan, panel: Panel, row: Row, dataset: str, metric: str, kind: str | None = None
) -> float | None:
    if metric == "threshold":
        return published.threshold(dataset, row.method)
    if metric == "ssim_weight":
        return published.ssim_weight(dataset, row.method) if panel.best_only else None
    # The paper has no calibrated figures; its own belong beside its own protocol.
    if panel.protocol in FROM_GOOD_IMAGES or panel.subset != "all" or not panel.cites:
        return None
    key = row.published_as if row.change else row.method
    return published.figure(plan.table.id, metric, dataset, key, kind)


def _subsets(
    plan: Plan, panel: Panel, column: Column, dataset: str
) -> Iterator[tuple[str, str | None, str]]:
    """Each subset that a column is measured on: its name, its kind of defect and its heading."""
    category = plan.data.loaded.get(dataset)
    kinds = category.defect_kinds if category else published.defect_kinds(dataset)
    heading = column.heading
    if column.by_kind and len(kinds) > 1:
        yield from ((kind, kind, kind) for kind in kinds)
        heading = "all defects"
    if panel.split or METRICS[column.metric].style in ("setting", "size"):
        yield panel.split or "all", None, heading
    else:
        yield from ((s, None, heading if s == panel.subset else "") for s in ("all", "even", "odd"))


def _experiment_entries(
    plan: Plan, panel: Panel, experiment: Experiment, outcomes: Outcomes
) -> Iterator[Entry]:
    protocol = experiment.own_protocol if panel.protocol == "paper" else panel.protocol
    if protocol is None:
        return
    runs = runs_of(experiment, outcomes)
    plain = _blank(experiment, plan, outcomes)
    decided = _with_thresholds(dataclasses.replace(plain, protocol=protocol), experiment, runs)
    control = plan.control_of(experiment)
    for column in (x for x in panel.columns if control or not x.is_gain):
        start = decided if column.needs_threshold else plain
        for subset, kind, heading in _subsets(plan, panel, column, experiment.dataset):
            paper = _published(plan, panel, experiment.row, experiment.dataset, column.metric, kind)
            paper = None if not kind and subset in ("even", "odd") else paper
            cell = dataclasses.replace(start, metric=column.metric, subset=subset, paper=paper)
            title, against = experiment.title, None
            if control and column.is_gain:
                title = f"{title}, against {control.title}"
                cell = dataclasses.replace(
                    cell, control=f"{control.row.method} {control.variant}".strip()
                )
                against = _control_predictions(cell, control, outcomes, kind)
            cell = _measured(cell, experiment, runs, kind, column.computed_as, against)
            if heading or cell.value is not None:
                yield Entry(cell, panel, title, heading, experiment)


def _best_entries(
    plan: Plan, panel: Panel, experiments: Sequence[Experiment], outcomes: Outcomes
) -> Iterator[Entry]:
    """The entries of the best of one method's rows. A sweep with a gap has none: it shows why."""
    merits = {}
    for experiment in experiments:
        cell = _blank(experiment, plan, outcomes)
        cell = dataclasses.replace(cell, metric=panel.best_only, subset="even")
        merits[experiment] = _measured(cell, experiment, runs_of(experiment, outcomes))
    gap = next((cell.note for cell in merits.values() if cell.note), "")
    best = max(experiments, key=lambda experiment: merits[experiment].value or 0)
    for entry in _experiment_entries(plan, panel, best, outcomes):
        cell = dataclasses.replace(entry.cell, variant="best")
        if gap:
            cell = dataclasses.replace(cell, value=None, n=None, seed_values=(), note=gap)
        yield entry._replace(cell=cell, row=best.method.title)


def _quoted_entries(plan: Plan, panel: Panel, dataset: str, method: str) -> Iterator[Entry]:
    columns = [column for column in panel.columns if column.total or dataset != TOTAL]
    figures = [_published(plan, panel, Row(method), dataset, column.metric) for column in columns]
    if any(figures):
        note = "not run: only the published figure is given"
        title = f"{published.baseline_title(method)}, published only"
        for column, paper in zip(columns, figures, strict=True):
            cell = Cell(
                dataset, "all", method, panel.protocol, column.metric, paper=paper, note=note
            )
            if paper is not None or not panel.layout:
                yield Entry(cell, panel, title, column.heading)


def _total_entries(plan: Plan, panel: Panel, entries: Sequence[Entry]) -> Iterator[Entry]:
    """A published total stands beside ours only where both are over the same categories."""
    rows = {experiment.title: experiment.row for experiment in plan.experiments}
    for column in filter(operator.attrgetter("total"), panel.columns):
        for title, row in rows.items():
            place = (panel, title, column.heading)
            cells = [e.cell for e in entries if (e.panel, e.row, e.heading) == place]
            if len(cells) < len(plan.data.names):
                continue  # A row that runs on some categories only.
            cell = total(cells)
            paper = _published(plan, panel, row, TOTAL, column.metric)
            yield Entry(
                dataclasses.replace(cell, paper=paper if plan.data.are_defaults else None), *place
            )
    for method in plan.table.quoted if plan.data.are_defaults else ():
        yield from _quoted_entries(plan, panel, TOTAL, method)


def compute_entries(plan: Plan, outcomes: Outcomes) -> list[Entry]:
    """Every cell of a table that has rows, in the order of its CSV."""
    entries: list[Entry] = []
    for dataset in plan.data.names:
        for panel in plan.table.panels:
            experiments = [
                x for x in plan.experiments if (x.dataset, x.split) == (dataset, panel.split)
            ]
            if panel.best_only:
                for method in dict.fromkeys(experiment.row.method for experiment in experiments):
                    own = [x for x in experiments if x.row.method == method]
                    entries += _best_entries(plan, panel, own, outcomes)
            else:
                for experiment in experiments:
                    entries += _experiment_entries(plan, panel, experiment, outcomes)
            for method in plan.table.quoted:
                entries += _quoted_entries(plan, panel, dataset, method)
        if apart := plan.table.quotes_apart:
            for method in plan.table.quoted:
                entries += _quoted_entries(plan, apart, dataset, method)
    for panel in plan.table.panels if len(plan.data.names) > 1 else ():
        entries += list(_total_entries(plan, panel, entries))
    return entries
