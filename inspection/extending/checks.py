"""The whole contract of a method, as a check for its author's own tests."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy import ndimage

from flawbench_core.errors import FlawbenchError
from flawbench_core.method import Method
from inspection import registry
from inspection.api.fitting.steps import fit
from inspection.api.model import Model, load
from inspection.settings import config_for

_GOOD, _DEFECTIVE, _TESTED = 10, 4, 3
_LARGEST_SIDE = 160
# Ten images support no lower rate for a method that holds a fifth of them out.
_RATE = 0.4


def _texture(number: int, shape: tuple[int, int, int], *, defective: bool = False) -> np.ndarray:
    """A dark, fine texture. The defect is a white square, and nothing else is white."""
    noise = ndimage.gaussian_filter(np.random.default_rng(number).normal(size=shape), (1, 1, 0))
    image = np.clip(90 + 50 * noise, 20, 160).astype(np.uint8)
    if defective:
        side = max(1, shape[0] // 5)
        top, left = np.random.default_rng(number).integers(shape[0] - side + 1, size=2)
        image[top : top + side, left : left + side] = 255
    return image


def _require(holds: object, rule: str) -> None:
    if not holds:
        raise FlawbenchError(f"the method breaks the contract: {rule}")


def _scores(model: Model, images: list[np.ndarray]) -> np.ndarray:
    results = model.predict(images)
    if reasons := [result.error for result in results if result.error]:
        raise FlawbenchError(reasons[0])
    return np.array([result.score for result in results])


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    """A GPU's kernels, and the fused program of an export, round differently."""
    return np.allclose(first, second, rtol=1e-3, atol=1e-3 * np.ptp(first))


def _fitted(method: str | Method, shape: tuple[int, int, int], **options: Any) -> Model:
    good = [_texture(number, shape) for number in range(_GOOD)]
    defective = [_texture(_GOOD + number, shape, defective=True) for number in range(_DEFECTIVE)]
    masks = [image[..., 0] == 255 for image in defective]
    return fit(good, defective, masks, method=method, false_alarm_rate=_RATE, **options)


def check_method(
    method: str | Method,
    *,
    settings: Mapping[str, object] | None = None,
    finds_defects: bool = True,
    exports: bool = True,
) -> None:
    """Raises `FlawbenchError` at the first rule of the contract that a method breaks.

    It is fitted at the `quick` budget to small generated images, in grey and in colour. Its scores
    must be finite, repeat for the same seed, and survive saving and exporting.

    Args:
        method: As `fit` takes it.
        settings: As `fit` takes them, such as fewer steps.
        finds_defects: Whether a white square must score above the good images.
        exports: False for a `score` that JAX can't trace, such as one in NumPy.
    """
    config = config_for(registry.resolve(method)[1], "quick", settings or {})
    side = max(config.patch_size, min(config.working_size, _LARGEST_SIDE))
    # Not square, so that a transposed map is noticed.
    grey, colour = ((side, side + side // 4, channels) for channels in (1, 3))
    options = {"budget": "quick", "settings": settings}
    images = [_texture(99 + n, grey, defective=n >= _TESTED) for n in range(2 * _TESTED)]

    scores = _scores(model := _fitted(method, grey, **options), images)
    _require(
        _agree(scores, _scores(model, images[::-1])[::-1]),
        "a score must depend only on the config, the state and the image",
    )
    _require(
        not finds_defects or scores[_TESTED:].mean() > scores[:_TESTED].mean(),
        "a defect must score higher than a good image",
    )
    _require(
        _agree(scores, _scores(_fitted(method, grey, **options), images)),
        "fit must take all its randomness from its key",
    )
    with tempfile.TemporaryDirectory() as folder:
        model.save(saved := Path(folder, "model"))
        loaded = load(saved, method=method)
        _require(_agree(scores, _scores(loaded, images)), "saving must not change its scores")
        if exports:
            loaded.export(grey[:2], file := Path(folder, "model.jax"))
            exported = jax.export.deserialize(bytearray(file.read_bytes()))
            found = np.array([exported.call(image)["score"] for image in images])
            _require(_agree(scores, found), "compiling score must not change its result")
    _scores(_fitted(method, colour, **options), [_texture(99, colour)])
