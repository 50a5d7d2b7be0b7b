"""The papers' settings and figures, from the data files beside this module."""

import functools
import importlib.resources
import tomllib
from typing import Any

from data_pipelines.datasets.category import GOOD

METHODS = ("sae", "sae_dec", "iae", "iae_dec")
TSDNET_METHODS = ("tsdnet_raw", "tsdnet", "tsdnet_fused")
BASELINES = ("ae_ssim", "ae_l2", "anogan", "cnn_dict")
LEADERS = ("patchcore_10", "patchcore_1", "anomalydino", "dinomaly")
TRAIN, TRAIN_DEFECTIVE = "train", "train_defective"
# The methods that each paper's thresholds and settings are for.
_PAPERS = {"dec_autoencoder": METHODS, "tsdnet": TSDNET_METHODS, "leaderboard": ()}


@functools.cache
def _paper(name: str) -> dict[str, Any]:
    data = importlib.resources.files(__name__) / f"{name}.toml"
    return tomllib.loads(data.read_text(encoding="utf-8"))


def _find(*keys: str, method: str | None = None) -> Any:
    """What any paper, or else the method's paper, has under these keys."""
    for name, methods in _PAPERS.items():
        found: Any = _paper(name)
        for key in keys:
            found = (found or {}).get(key)
        if found is not None and method in (None, *methods):
            return found
    return None


def threshold(category: str, method: str) -> float | None:
    """The decision threshold of the method's paper, or None for a category that it lacks."""
    value: float | None = _find("thresholds", category, method=method)
    return value


def ssim_weight(category: str, method: str) -> float | None:
    """The ratio of the two losses that the paper's Table 6 gives."""
    value: float | None = _find("ssim_weight", category, method)
    return value


def counts(category: str) -> dict[str, int]:
    """How many images `TRAIN` and each kind of test image have."""
    return dict(_find("counts", category) or {})


def size(category: str, subset: str) -> list[int] | None:
    """The width and height of a subset's images."""
    sizes = _find("sizes", category, subset) or _find("sizes", category, TRAIN)
    return sizes if subset in counts(category) else None


def defect_kinds(category: str) -> tuple[str, ...]:
    return tuple(kind for kind in counts(category) if kind not in (TRAIN, TRAIN_DEFECTIVE, GOOD))


def figure(table: str, metric: str, category: str, row: str, kind: str | None) -> float | None:
    """A figure for one kind of defect, or else for all test images."""
    found = _find(table, metric, category, row)
    if found is None:
        found = _find("shared", metric, category, row)
    figures: dict[str | None, float] = {None: found}
    if isinstance(found, list):
        figures = dict(zip(defect_kinds(category), found, strict=True))
    return figures.get(kind)


def speed() -> tuple[float, str]:
    """The autoencoder paper's images a second, and its device."""
    return _find("speed", "images_per_second"), _find("speed", "device")


def baseline_title(method: str) -> str:
    """For a method that is only quoted."""
    return str(_find("baselines", method))


def settings(category: str, method: str) -> dict[str, object]:
    """The settings that a paper chooses for its own methods on each category."""
    chosen = dict(_find("settings", category, method=method) or {})
    if weight := ssim_weight(category, method):
        chosen["ssim_weight"] = weight
    return chosen
