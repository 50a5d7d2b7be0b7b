"""What all figures share: their subject, their look, and how they become files."""

import io
import warnings
from typing import Any, NamedTuple

from matplotlib import color_sequences
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from benchmarks.render.text import safe_name
from benchmarks.run.evaluation import Run
from benchmarks.run.experiment import Experiment
from data_pipelines.datasets.catalogue import OFFICIAL_CATEGORIES
from data_pipelines.datasets.category import Category, Sample

SIGNATURE = "Drawn by flawbench"
SHARED, LOCAL = "figures", "figures/local"
_TAB20 = color_sequences["tab20"]
STYLE: dict[Any, Any] = {
    # There are more methods than Matplotlib's ten colours, so their pale shades follow.
    "axes.prop_cycle": cycler(color=_TAB20[::2] + _TAB20[1::2]),
    # A category's name may hold a dollar sign.
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def printable(name: str) -> str:
    """Matplotlib can't draw the stand-ins for a file name's undecodable bytes."""
    return name.encode(errors="backslashreplace").decode()


def subject_title(category: str, seed: int, *, synthetic: bool, has_folds: bool) -> str:
    """What a figure is of, in its caption and in the index."""
    name = printable(category)
    if synthetic:
        name += " (synthetic)"
    if has_folds:
        name += ", fold 1"
    return f"{name}, seed {seed}"


class Subject(NamedTuple):
    """One category, and each experiment's run at the first seed, on the first fold."""

    category: Category
    runs: dict[Experiment, Run]
    synthetic: bool

    @property
    def test(self) -> tuple[Sample, ...]:
        return self.category.folds()[0].test

    @property
    def title(self) -> str:
        seed = next(iter(self.runs)).seeds[0]
        has_folds = len(self.category.folds()) > 1
        return subject_title(
            self.category.name, seed, synthetic=self.synthetic, has_folds=has_folds
        )

    @property
    def credit(self) -> str:
        """What must stand beside the category's images. Empty if they may not be passed on."""
        if self.synthetic:
            return "Synthetic images."
        if not (official := self.category.official):
            return ""
        # A user's own folder may be called "wood" too, but won't hold the same test set. Nor is
        # it likely to have both the file layout and the image size of a labelled set.
        data_set, stats = OFFICIAL_CATEGORIES[self.category.name], self.category.stats
        is_as_many = (official.good, official.defective) == (stats.good, stats.defective)
        is_as_large = data_set.labelled and stats.sizes <= official.sizes
        return data_set.credit if is_as_many or is_as_large else ""


class Drawn(NamedTuple):
    name: str
    caption: str
    figure: Figure
    shows_images: bool = False


class FigureFile(NamedTuple):
    path: str
    """Relative to the output folder."""
    caption: str
    content: bytes
    is_local: bool


def to_bytes(figure: Figure, suffix: str) -> bytes:
    options: dict[str, Any] = {"metadata": {"Software": SIGNATURE}}
    if suffix == "jpg":
        options = {"pil_kwargs": {"comment": SIGNATURE, "quality": 80, "subsampling": 0}}
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The caption still spells out a name whose letters the font lacks.
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(buffer, format=suffix, dpi=100, **options)
    return buffer.getvalue()


def encode(table_id: str, subject: Subject, drawn: Drawn) -> FigureFile:
    is_local = drawn.shows_images and not subject.credit
    suffix = "jpg" if drawn.shows_images else "png"
    name = f"{table_id}_{safe_name(subject.category.name)}_{drawn.name}.{suffix}"
    path, content = f"{LOCAL if is_local else SHARED}/{name}", to_bytes(drawn.figure, suffix)
    return FigureFile(path, f"{drawn.caption}: {subject.title}", content, is_local)
