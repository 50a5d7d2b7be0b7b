"""The autoencoder paper's settings and figures, from the data file beside this module."""

import functools
import importlib.resources
import tomllib
from typing import Any

from data_pipelines.category import GOOD

METHODS = ("sae", "sae_dec", "iae", "iae_dec")
BASELINES = ("ae_ssim", "ae_l2", "anogan", "cnn_dict")
TRAIN = "train"

# The paper's 91 patches of one nanofiber image imply half size at stride 32. It augments the four
# training images, without saying how.
_INFERRED_SETTINGS = {"nanofiber": {"working_size": 350, "stride": 32, "augmentation": "flips"}}


@functools.cache
def _paper() -> dict[str, Any]:
    data = importlib.resources.files(__name__) / "dec_autoencoder.toml"
    return tomllib.loads(data.read_text(encoding="utf-8"))


def _find(*keys: str) -> Any:
    found: Any = _paper()
    for key in keys:
        if (found := found.get(key)) is None:
            return None
    return found


def threshold(category: str, method: str) -> float | None:
    """The paper's decision threshold, or None for a category or a method that it lacks."""
    value: float | None = _find("thresholds", category)
    return value if method in METHODS else None


def ssim_weight(category: str, method: str) -> float | None:
    value: float | None = _find("ssim_weight", category, method)
    return value


def counts(category: str) -> dict[str, int]:
    """How many images `TRAIN` and each kind of test image have."""
    return dict(_find("counts", category) or {})


def size(category: str, subset: str) -> list[int] | None:
    sizes = _find("sizes", category, subset) or _find("sizes", category, TRAIN)
    return sizes if subset in counts(category) else None


def defect_kinds(category: str) -> tuple[str, ...]:
    return tuple(kind for kind in counts(category) if kind not in (TRAIN, GOOD))


def figure(table: str, metric: str, category: str, row: str, kind: str | None) -> float | None:
    """A figure for one kind of defect, or else for all test images."""
    found = _find(table, metric, category, row) or _find("shared", metric, category, row)
    figures: dict[str | None, float] = {None: found}
    if isinstance(found, list):
        figures = dict(zip(defect_kinds(category), found, strict=True))
    return figures.get(kind)


def baseline_title(method: str) -> str:
    return str(_paper()["baselines"][method])


def settings(category: str, method: str) -> dict[str, object]:
    """The settings that the paper chooses for its own methods on each category."""
    chosen: dict[str, object] = dict(_INFERRED_SETTINGS.get(category, {}))
    if weight := ssim_weight(category, method):
        chosen["ssim_weight"] = weight
    return chosen if method in METHODS else {}
