"""The autoencoder paper's settings and figures, from the data file beside this module."""

import functools
import importlib.resources
import tomllib
from typing import Any

# Not stated in the paper. Its 91 patches of one nanofiber image imply half size at stride 32.
_INFERRED_SETTINGS = {"nanofiber": {"working_size": 350, "stride": 32}}


@functools.cache
def _paper() -> dict[str, Any]:
    data = importlib.resources.files(__name__) / "dec_autoencoder.toml"
    return tomllib.loads(data.read_text(encoding="utf-8"))


def threshold(category: str) -> float | None:
    """The paper's decision threshold, or None for a category that it lacks."""
    value: float | None = _paper()["thresholds"].get(category)
    return value


def figure(metric: str, category: str, method: str) -> float | None:
    value: float | None = _paper()["figures"].get(metric, {}).get(category, {}).get(method)
    return value


def baseline_title(method: str) -> str:
    return str(_paper()["baselines"][method])


def settings(category: str, method: str) -> dict[str, object]:
    """The settings that the paper chooses for each category."""
    chosen: dict[str, object] = dict(_INFERRED_SETTINGS.get(category, {}))
    if weight := _paper()["ssim_weight"].get(category, {}).get(method):
        chosen["ssim_weight"] = weight
    return chosen
