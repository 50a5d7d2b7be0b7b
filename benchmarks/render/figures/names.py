"""Each figure's name and caption, for the drawers and for the index that lists their files."""

from collections.abc import Sequence

from benchmarks.published import rules
from benchmarks.render.figures.drawing import SHARED, printable
from benchmarks.render.text import safe_name
from benchmarks.spec import FigureKind

# The end of the file's name, and the start of the caption.
OF_ALL_ROWS: dict[FigureKind, tuple[str, str]] = {
    "patch_roc": ("roc", "Patch ROC curves"),
    "image_roc": ("roc", "Image ROC curves"),
    "training": ("training", "Training curves"),
    "clusters": ("clusters", "Latent clusters"),
    "sub_bands": ("sub_bands", "Wavelet sub-bands"),
    "learning": ("learning", "Learning curves"),
}
_OF_ONE_ROW = {"examples": "Examples for", "windows": "Probability matrices and detections of"}


def of_row(kind: FigureKind, method: str, title: str) -> tuple[str, str]:
    """As in `OF_ALL_ROWS`, for a figure that each method has its own of."""
    return safe_name(method), f"{_OF_ONE_ROW[kind]} {title}"


def pictured(kind: FigureKind, methods: Sequence[str]) -> Sequence[str]:
    """Those of a table's methods that get such a figure."""
    minor = rules.MINOR_WINDOW_VARIANTS if kind == "windows" else rules.MINOR_VARIANTS
    return [method for method in methods if method not in minor] or methods


def of_speed(table_id: str, *, synthetic: bool) -> tuple[str, str]:
    """The path and the caption of the figure of accuracy against speed."""
    caption = "Accuracy against speed (synthetic)" if synthetic else "Accuracy against speed"
    return f"{SHARED}/{table_id}_speed.png", caption


def in_legend(title: str) -> str:
    """Matplotlib leaves out a label that starts with an underscore."""
    return printable(f" {title}" if title.startswith("_") else title)
