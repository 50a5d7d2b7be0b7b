"""A model as one folder: model.json, and the Orbax checkpoint of arrays that it names.

The checkpoint is named by its content, and model.json is replaced last. So at any moment the
folder holds one whole model, and a new threshold rewrites no array.
"""

import dataclasses
import hashlib
import json
import os
import re
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from flax import serialization

from data_pipelines.duplicates import Seen
from data_pipelines.io import atomic, folders
from data_pipelines.io.appearance import Exposure
from data_pipelines.io.masks import IgnoredArea
from data_pipelines.io.safety import is_signed, not_ours
from data_pipelines.preprocessing import Preprocessing
from data_pipelines.validation import InputSpec
from flawbench_core.config import Config, settings_of
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import Method, Thresholds
from inspection.api import saved_methods
from inspection.calibration import Calibration, GoodScore
from inspection.detector import Detector
from inspection.training import array_store

if TYPE_CHECKING:
    from inspection.api.model import Model

FORMAT_VERSION = 1
_MANIFEST, _SIGNATURE = "model.json", "flawbench model"
_ARRAYS = re.compile(r"arrays-[0-9a-f]{16}")


def _arrays(model: "Model") -> dict[str, Any]:
    """As NumPy arrays, which restore on any device."""
    spectral_hashes, spectra = model.seen
    tree = {"state": serialization.to_state_dict(model.detector.state), "seen": spectral_hashes}
    if spectra is not None:
        tree["seen_spectra"] = spectra
    if ignored := model.detector.preprocessing.ignored:
        tree["ignored"] = ignored.mask()
    arrays: dict[str, Any] = jax.tree.map(np.asarray, tree)
    return arrays


def _name_of(arrays: dict[str, Any]) -> str:
    digest = hashlib.sha256()
    for leaf in map(np.asarray, jax.tree.leaves(arrays)):
        digest.update(f"{leaf.shape}{leaf.dtype}".encode() + leaf.tobytes())
    return f"arrays-{digest.hexdigest()[:16]}"


def _manifest(model: "Model", arrays: str) -> str:
    detector, calibration = model.detector, model.calibration
    fields = {
        "format": _SIGNATURE,
        "format_version": FORMAT_VERSION,
        "arrays": arrays,
        **saved_methods.describe(model.method, detector, model.input_spec),
        "settings": settings_of(detector.config),
        "threshold": calibration.thresholds.image,
        "pixel_threshold": calibration.thresholds.pixel,
        "false_alarm_rate": calibration.false_alarm_rate,
        "asked_rate": model.asked_rate,
        "preprocessing": {k: v for k, v in vars(detector.preprocessing).items() if k != "ignored"},
        "admission": vars(model.input_spec),
        "notes": model.notes,
        "suspects": model.suspects,
        "good_scores": {path.as_posix(): good for path, good in detector.held_out.items()},
    }
    return json.dumps(fields, indent=1) + "\n"


def _is_free(folder: Path) -> bool:
    """An interrupted save leaves its workspace behind."""
    return not os.path.lexists(folder) or (
        folder.is_dir()
        and all(folders.is_stray(x) or x.name.startswith(".save.") for x in folder.iterdir())
    )


def require_room(folder: Path, *, overwrite: bool) -> None:
    """Only a model is ever replaced, and only on request."""
    if not _is_free(folder):
        has_arrays = any(_ARRAYS.fullmatch(path.name) for path in folder.glob("arrays-*"))
        if not is_signed(folder / _MANIFEST, _SIGNATURE) and not has_arrays:
            raise not_ours(folder, "--model")
        if not overwrite:
            raise FlawbenchError(f"{folder} already holds a model; add --overwrite to replace it")
    atomic.require_writable(folder, "model")


def save(model: "Model", folder: Path, *, overwrite: bool) -> None:
    require_room(folder, overwrite=overwrite)
    arrays, target = _arrays(model), folder.resolve()
    name, is_new = _name_of(arrays), not target.exists()
    # A rename can't cross disks, and an existing folder may be a disk of its own.
    with atomic.workspace(*((target.parent, target.name) if is_new else (target, "save"))) as draft:
        (draft / _MANIFEST).write_text(_manifest(model, name), encoding="utf-8")
        if is_new:
            require_room(folder, overwrite=False)
            array_store.write(arrays, draft / name)
            draft.rename(target)
            return
        if not array_store.read(target / name):
            array_store.write(arrays, draft / name)
            shutil.rmtree(target / name, ignore_errors=True)
            (draft / name).rename(target / name)
        (draft / _MANIFEST).replace(target / _MANIFEST)
        for path in target.iterdir():
            if _ARRAYS.fullmatch(path.name) and path.name != name:
                shutil.rmtree(path)


def _input_spec(known: dict[str, Any]) -> InputSpec:
    """A model may lack `proportions`, `needs_colour` and `resolutions`."""
    width, height = known["size"]
    return InputSpec(
        (width, height),
        tuple(known["shorter_sides"]),
        known["dtype"],
        Exposure(*known["exposure"]),
        tuple(known.get("proportions", [width / height] * 2)),
        known["keeps_shape"],
        known.get("needs_colour", False),
        tuple(known.get("resolutions", ())),
    )


def _as_tuples(value: object) -> object:
    """JSON has only lists, and a config must be hashable."""
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def _config(name: str, method: Method, settings: dict[str, Any], folder: Path) -> Config:
    usual = method.budgets["standard"]
    if unknown := settings.keys() - {field.name for field in dataclasses.fields(usual)}:
        raise FlawbenchError(f"{folder} has the setting {min(unknown)}, and this {name} has not")
    return dataclasses.replace(usual, **{key: _as_tuples(x) for key, x in settings.items()})


def _restored(fields: dict[str, Any], folder: Path, named: str | Method | None) -> dict[str, Any]:
    if not _ARRAYS.fullmatch(fields["arrays"]):
        raise ValueError("it names no arrays")
    name, method = saved_methods.find(fields, named, folder)
    if (arrays := array_store.read(folder / fields["arrays"])) is None:
        raise ValueError(f"{fields['arrays']} is incomplete or has changed")
    ignored = IgnoredArea.of(arrays["ignored"]) if "ignored" in arrays else None
    preprocessing, frame = fields["preprocessing"], fields["preprocessing"].get("frame")
    thresholds = Thresholds(float(fields["threshold"]), float(fields["pixel_threshold"]))
    if not np.isfinite(thresholds).all():
        raise ValueError("its threshold is not a number")
    detector = Detector(
        method,
        _config(name, method, fields["settings"], folder),
        Preprocessing(**preprocessing | {"frame": frame and tuple(frame)}, ignored=ignored),
        method.restore(jax.device_put(arrays["state"])),
        {Path(path): GoodScore(*good) for path, good in fields["good_scores"].items()},
        Calibration(thresholds, float(fields["false_alarm_rate"])),
    )
    input_spec = _input_spec(fields["admission"])
    saved_methods.require_unchanged(fields, detector, input_spec, folder)
    return {
        "method": name,
        "detector": detector,
        "input_spec": input_spec,
        "asked_rate": fields["asked_rate"],
        "seen": Seen(arrays["seen"], arrays.get("seen_spectra")),
        "notes": tuple(fields["notes"]),
        "suspects": tuple(fields["suspects"]),
    }


def read(folder: Path, method: str | Method | None) -> dict[str, Any]:
    """The fields of the `Model`."""
    if not (folder / _MANIFEST).is_file():
        raise FlawbenchError(f"{folder} is not a model: it has no {_MANIFEST}")
    try:
        fields = json.loads((folder / _MANIFEST).read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise FlawbenchError(
                f"{folder} has format version {fields['format_version']}, and this flawbench "
                f"reads up to {FORMAT_VERSION}; upgrade it"
            )
        return _restored(fields, folder, method)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise FlawbenchError(f"the model {folder} is damaged: {cause}") from error
