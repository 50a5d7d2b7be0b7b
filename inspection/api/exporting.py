"""A model as one `jax.export` file: from a camera's pixels to the verdict, with JAX alone."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from data_pipelines.io import atomic
from data_pipelines.io.safety import not_ours
from data_pipelines.preprocessing import Preprocessing, is_near
from data_pipelines.transforms.resampling import area_taps, linear_taps, resample
from data_pipelines.validation import is_blank
from flawbench_core.errors import FlawbenchError, describe_size
from inspection.calibration import Verdict, decide

if TYPE_CHECKING:
    from inspection.api.model import Model

# Other runtimes' files. Under such a name, ours would fail only once it was deployed.
_FOREIGN_SUFFIXES = re.compile(
    r"\.(onnx|ort|pt[2hel]?|torchscript|tflite|lite|litert|pb|pbtxt|savedmodel|keras|h5|hdf5|"
    r"engine|plan|trt|xml|blob|mlmodel|mlpackage|safetensors|ckpt|gguf|npz|pkl|pickle|joblib|"
    r"caffemodel|pdmodel|ncnn|mnn|rknn|hef|dlc)",
    re.IGNORECASE,
)


def preprocess(preprocessing: Preprocessing, pixels: jax.Array) -> jax.Array:
    """What `Preprocessing` does on the host, for pixels with the model's channels."""
    height, width, _ = pixels.shape
    # Left to XLA, the division would become a product, which differs in the last bit.
    white = jax.lax.optimization_barrier(
        jnp.full(pixels.shape, preprocessing.white(pixels.dtype), float)
    )
    image = pixels.astype(jnp.float32) / white
    if preprocessing.ignored:
        image = jnp.where(
            preprocessing.ignored.mask(pixels.shape)[..., None], preprocessing.paint, image
        )
    size = preprocessing.size(width, height)
    across, down = map(linear_taps if size[0] > width else area_taps, (width, height), size)
    return resample(image, down, across).clip(0, 1)


def _is_admitted(model: "Model", pixels: jax.Array) -> jax.Array:
    """What `InputSpec.require` checks of the pixels' values."""
    preprocessing = model.detector.preprocessing
    white = preprocessing.white(pixels.dtype)
    counted = (
        ~preprocessing.ignored.mask(pixels.shape)[..., None] if preprocessing.ignored else None
    )
    levels = pixels.astype(jnp.float32) / white
    brightness = levels.mean(where=counted)
    contrast = levels.clip(max=1).std(axis=(0, 1), where=counted).mean()
    is_too_bright = jnp.any(pixels > white, where=counted) & model.input_spec.is_glaring(brightness)
    is_refused = is_too_bright | is_blank(brightness, contrast, model.input_spec.exposure)
    if model.input_spec.needs_colour:
        is_refused |= (pixels == pixels[..., :1]).all()
    return ~is_refused


def _serialised(model: "Model", height: int, width: int) -> bytes:
    detector = model.detector

    def flawbench_model(pixels: jax.Array) -> dict[str, jax.Array]:
        image = preprocess(detector.preprocessing, pixels)
        scores = detector.method.score(detector.config, detector.state, image)
        score = jnp.where(_is_admitted(model, pixels), scores.image, jnp.nan)
        threshold = jnp.float32(model.calibration.thresholds.image)
        verdict = decide(score, threshold)
        return {
            "verdict": verdict,
            "good": verdict == Verdict.GOOD.value,
            "score": score,
            "threshold": threshold,
            "anomaly_map": scores.anomaly_map,
        }

    shape = (height, width, detector.preprocessing.channels)
    pixels = jax.ShapeDtypeStruct(shape, np.dtype(model.input_spec.dtype))
    # The locations of traced code would put this machine's paths in the file.
    limit = jax.config.values["jax_traceback_in_locations_limit"]
    jax.config.update("jax_traceback_in_locations_limit", 0)
    try:
        exported = jax.export.export(jax.jit(flawbench_model), platforms=("cpu", "cuda"))(pixels)
    finally:
        jax.config.update("jax_traceback_in_locations_limit", limit)
    return bytes(exported.serialize())


def _is_export(path: Path) -> bool:
    try:
        return jax.export.deserialize(bytearray(path.read_bytes())).fun_name == "flawbench_model"
    except Exception:  # Any kind, since the bytes may be anything.
        return False


def export(model: "Model", size: tuple[int, int], path: Path, *, overwrite: bool) -> None:
    height, width = size
    if _FOREIGN_SUFFIXES.fullmatch(path.suffix):
        raise FlawbenchError(
            f"the export is a file for jax.export, and can't be a {path.suffix} file; "
            f"name it {path.with_suffix('.jax')}"
        )
    is_known = is_near(width / height, model.input_spec.proportions, 1)
    if not is_known and (height, width) == model.input_spec.size:
        raise FlawbenchError(
            f"the size to export is {describe_size(width, height)}, but the training images are "
            f"{describe_size(*model.input_spec.size)}; the height comes first: "
            f"--size {width}x{height}"
        )
    model.input_spec.require_size("the size to export", width, height)
    patch_size = model.detector.config.patch_size
    model.detector.preprocessing.require_size_fits(
        "the size to export", width, height, patch_size=patch_size
    )
    if os.path.lexists(path) and not _is_export(path):
        raise not_ours(path, "--output")
    if os.path.lexists(path) and not overwrite:
        raise FlawbenchError(f"{path} already holds a model; add --overwrite to replace it")
    atomic.require_writable(path.parent, "output")
    atomic.write_files({path: _serialised(model, height, width)})
