"""Latent vectors of good test images, for each number of clusters in a table."""

from collections.abc import Iterator

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from sklearn.decomposition import PCA

from benchmarks.render.figures import names
from benchmarks.render.figures.drawing import Drawn, Subject
from benchmarks.run.evaluation import Run


def clusters(subject: Subject) -> Iterator[Drawn]:
    """The vectors on their two principal axes, and the clusters' sizes."""
    first_runs: dict[int, Run] = {}
    for run in subject.runs.values():
        if run.clusters and run.clusters["vectors"].shape[1] > 1:
            first_runs.setdefault(run.clusters["soft_assignments"].shape[1], run)
    if not first_runs:
        return
    figure = Figure(figsize=(4 * len(first_runs), 6), layout="constrained")
    grid = figure.subplots(2, len(first_runs), squeeze=False, height_ratios=(2, 1))
    for (above, below), (count, run) in zip(grid.T, sorted(first_runs.items()), strict=True):
        vectors, soft_assignments = run.clusters["vectors"], run.clusters["soft_assignments"]
        nearest = soft_assignments.argmax(axis=1)
        sizes = np.bincount(nearest, minlength=count)
        order = np.argsort(-sizes, kind="stable")
        colours = matplotlib.colormaps["tab20"](np.argsort(order) % 20)
        projection = PCA(2, svd_solver="full").fit(vectors)
        above.scatter(*projection.transform(vectors).T, c=colours[nearest], s=4, linewidths=0)
        above.set(
            title=f"{count} clusters; mean top assignment "
            f"{soft_assignments.max(axis=1).mean():.2f}",
            xlabel=f"Two principal axes: {projection.explained_variance_ratio_.sum():.0%} of "
            "the variance",
        )
        below.bar(range(1, count + 1), sizes[order], color=colours[order])
        below.set(xlabel=f"Clusters by size; {(sizes == 0).sum()} are empty", ylabel="Vectors")
    figure.suptitle(f"Latent vectors of good test images, by nearest centre: {subject.title}")
    yield Drawn(*names.OF_ALL_ROWS["clusters"], figure)
