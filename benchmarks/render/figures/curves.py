"""ROC curves and training curves."""

from collections.abc import Callable, Iterator

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import uniform_filter1d
from sklearn.metrics import auc, roc_curve

from benchmarks.aggregate.local_metrics import counted_patches
from benchmarks.published import rules
from benchmarks.render.figures import names
from benchmarks.render.figures.drawing import Drawn, Subject
from benchmarks.run.evaluation import Run
from benchmarks.spec import FigureKind

_LOSSES = {
    "ssim": "1 - SSIM",
    "mse": "Squared error",
    "kl": "Clustering loss (KL)",
    "mask": "Mask loss (cross-entropy)",
}
# A curve is averaged over this share of its stage.
_SMOOTHING = 0.05
_CORNER = 0.2


def _roc(
    subject: Subject, kind: FigureKind, scores: Callable[[Run, int], np.ndarray]
) -> Iterator[Drawn]:
    """`scores` gives those scores of a test image that count."""
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    whole, corner = figure.subplots(1, 2)
    test = subject.test
    for number, (experiment, run) in enumerate(subject.runs.items()):
        by_image = [scores(run, index) for index in range(len(test))]
        labels = np.repeat([sample.defective for sample in test], [len(x) for x in by_image])
        if len(set(labels)) < 2:
            return
        values = np.concatenate(by_image)
        false_rate, true_rate, _ = roc_curve(labels, values)
        label = f"{names.in_legend(experiment.title)}: {auc(false_rate, true_rate):.3f}"
        for axes in (whole, corner):
            # Later curves are thinner, so that those that coincide all show.
            axes.plot(false_rate, true_rate, f"C{number}", lw=3 / (1 + number / 2), label=label)
            if "constant" in run.thresholds:
                flagged = values > run.thresholds["constant"][0]
                axes.plot(flagged[~labels].mean(), flagged[labels].mean(), f"C{number}o", mec="w")
    units = "patches" if kind == "patch_roc" else "images"
    good = sum(not sample.defective for sample in test)
    whole.legend(title="AUROC", loc="lower right")
    whole.set(title="Dots mark the fixed thresholds", ylabel=f"Defective {units} found")
    corner.set(title="The top left corner", xlim=(-0.005, _CORNER), ylim=(1 - _CORNER, 1.005))
    for axes in (whole, corner):
        axes.set_xlabel(f"Good {units} flagged ({good} good {'image' if good == 1 else 'images'})")
    name, caption = names.OF_ALL_ROWS[kind]
    figure.suptitle(f"{caption}: {subject.title}")
    yield Drawn(name, caption, figure)


def image_roc(subject: Subject) -> Iterator[Drawn]:
    return _roc(subject, "image_roc", lambda run, index: np.array([run.scores[index]]))


def patch_roc(subject: Subject) -> Iterator[Drawn]:
    def scores(run: Run, index: int) -> np.ndarray:
        defective = subject.test[index].defective
        counted = counted_patches(run.patch_shares[index], defective=defective)
        return np.asarray(run.patch_scores[index][counted])

    if subject.category.has_masks:
        yield from _roc(subject, "patch_roc", scores)


def _series(run: Run, loss: str) -> np.ndarray:
    """(2, points): steps counted through all stages, and the smoothed loss."""
    points, earlier = [], 0.0
    for curve in filter(None, run.curves.values()):
        # Before the clustering stage, the clustering loss is reported but means nothing.
        if loss in curve[0] and (loss != "kl" or earlier):
            window = 1 + int(_SMOOTHING * len(curve))
            values = uniform_filter1d([point[loss] for point in curve], window)
            points += [(earlier + p["step"], value) for p, value in zip(curve, values, strict=True)]
        earlier += curve[-1]["step"]
    return np.reshape(points, (-1, 2)).T


def training(subject: Subject) -> Iterator[Drawn]:
    """The losses of the autoencoders, and of any method that names its own alike."""
    runs = subject.runs
    losses = [loss for loss in _LOSSES if any(_series(run, loss).size for run in runs.values())]
    if not losses:
        return
    figure = Figure(figsize=(4 * len(losses), 3.8), layout="constrained")
    for axes, loss in zip(figure.subplots(1, len(losses), squeeze=False)[0], losses, strict=True):
        for number, (experiment, run) in enumerate(runs.items()):
            if (series := _series(run, loss)).size:
                # A plain model is the first stage of the next row's, which must not hide it.
                axes.plot(
                    *series,
                    f"C{number}",
                    label=names.in_legend(experiment.title),
                    zorder=len(runs) - number + 2,
                )
        axes.set(title=_LOSSES[loss], xlabel="Step")
        if loss == "ssim":
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "235" else "")
        axes.legend()
    figure.suptitle(f"Training losses: {subject.title}")
    if note := rules.training_note([experiment.row.method for experiment in runs]):
        figure.supxlabel(note, fontsize=8)
    yield Drawn(*names.OF_ALL_ROWS["training"], figure)


def learning(subject: Subject) -> Iterator[Drawn]:
    """The "accuracy" and "loss" of the classifiers that report an accuracy."""
    runs = {x: run for x, run in subject.runs.items() if _series(run, "accuracy").size}
    if not runs:
        return
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    titles = {"accuracy": "Accuracy on the training batch", "loss": "Cross-entropy"}
    for axes, (name, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for experiment, run in runs.items():
            axes.plot(*_series(run, name), label=names.in_legend(experiment.title))
        axes.set(title=title, xlabel="Step")
    axes.legend()
    figure.suptitle(f"Learning curves: {subject.title}")
    if note := rules.mining_note(x.config for x, run in runs.items() if len(run.curves) > 1):
        figure.supxlabel(note, fontsize=8)
    yield Drawn(*names.OF_ALL_ROWS["learning"], figure)
