"""Finding a saved model's method again, and making sure that an outside one has not changed."""

from pathlib import Path
from typing import Any

import numpy as np

from data_pipelines.validation import InputSpec
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import Method
from inspection import registry
from inspection.detector import Detector
from inspection.extending import plugins

# Another device rounds differently. A change that is smaller than this hardly moves a verdict.
_TOLERANCE = 0.02


def _probe(detector: Detector, input_spec: InputSpec) -> list[list[float]]:
    """The score and three levels of the map, for each of a few fixed patterns.

    They run from plain to harsh around the good images' exposure, since a score may saturate.
    """
    (width, height), (brightness, contrast) = input_spec.size, input_spec.exposure
    rates = (1 + np.arange(detector.preprocessing.channels)) * detector.config.working_size / 5
    down, across = (
        np.sin(np.outer(np.linspace(0, 1, side) ** 2, rates)).astype(np.float32)
        for side in (height, width)
    )
    found = []
    for amplitude in (0.2 * contrast, 2 * contrast, 0.5):
        pattern = np.clip(brightness + amplitude * down[:, None] * across, 0, 1, dtype=np.float32)
        scores = detector.predict(pattern).scores
        found.append([float(scores.image), *np.quantile(scores.anomaly_map, [0.1, 0.5, 0.9])])
    return np.nan_to_num(found).tolist()


def describe(name: str, detector: Detector, input_spec: InputSpec) -> dict[str, Any]:
    """The fields of model.json that are about the method."""
    if name in registry.METHODS:
        return {"method": name}
    return {
        "method": name,
        "method_package": plugins.distribution_of(plugins.METHODS, name),
        "method_probe": _probe(detector, input_spec),
    }


def find(fields: dict[str, Any], named: str | Method | None, folder: Path) -> tuple[str, Method]:
    """The method and its name. `named` is what the user gives, which may have been renamed."""
    saved, package = fields["method"], fields.get("method_package")
    if named is not None:
        name, method = registry.resolve(named)
        if name != saved and "method_probe" not in fields:
            raise FlawbenchError(f"{folder} was fitted with {saved}, not {name}; drop --method")
        return name, method
    if registry.is_at_hand(saved):
        return saved, registry.find_method(saved)
    if "method_probe" not in fields:
        raise FlawbenchError(f"{folder} needs the method {saved}; upgrade flawbench")
    steps = [f"install the package {package}"] if package else []
    if ":" in saved:
        steps.append(f"add --method {saved}, which lets flawbench import it")
    elif not package:
        steps.append("add --method module:NAME to say where it is")
    in_python = "" if package and ":" not in saved else " (in Python, give `load` the method)"
    raise FlawbenchError(f"{folder} needs the method {saved}; {' and '.join(steps)}{in_python}")


def require_unchanged(
    fields: dict[str, Any], detector: Detector, input_spec: InputSpec, folder: Path
) -> None:
    """The threshold holds only for the scores that it was set on."""
    if "method_probe" not in fields:
        return
    before, now = np.array(fields["method_probe"]), _probe(detector, input_spec)
    scale = np.abs(before).max(axis=1, keepdims=True)
    if (np.abs(now - before) > _TOLERANCE * np.maximum(np.abs(before), 0.25 * scale)).any():
        raise FlawbenchError(
            f"the method no longer scores as it did when {folder} was saved, so the threshold "
            f"does not hold; go back to that version of {fields['method']}, or fit again"
        )
