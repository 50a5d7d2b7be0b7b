"""Workloads of single functions, beside the libraries that a user would otherwise call."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pywt
from skimage.filters import threshold_multiotsu
from skimage.metrics import structural_similarity
from skimage.util import view_as_windows

from anomaly.otsu import level_thresholds
from anomaly.ssim import dissimilarity_map
from benchmarks.speed.models import texture
from benchmarks.speed.timing import EAGER, JAX, Side, Workload
from data_pipelines.transforms.patches import extract_patches, patch_origins
from data_pipelines.transforms.wavelets import dwt2

MATRIX_PRODUCT = "matrix_product"
_MATRIX_SIDE = 2048
_IMAGE, _PATCH, _STRIDE = 512, 128, 64
_SKIMAGE = "scikit-image"


def _ours(function: Callable[..., Any], *arrays: np.ndarray) -> dict[str, Side]:
    compiled, placed = jax.jit(function), jax.device_put(arrays)
    return {JAX: lambda: jax.block_until_ready(compiled(*placed))}


def _theirs(forms: Sequence[str], name: str, *arrays: np.ndarray) -> dict[str, Side]:
    if not forms:
        return {}
    from benchmarks.torch_baselines.measuring import function_call

    return {form: function_call(name, *arrays, compiled=form != EAGER) for form in forms}


def matrix_product(torch_forms: Sequence[str]) -> Workload:
    """Its fastest timing, in either framework, stands for the machine's peak."""
    side = _MATRIX_SIDE * (1 if jax.default_backend() == "cpu" else 4)
    matrix = np.random.default_rng(0).random((side, side), np.float32)
    sides = _ours(jnp.matmul, matrix, matrix) | _theirs(torch_forms[:1], "product", matrix, matrix)
    return Workload(MATRIX_PRODUCT, f"{side}x{side}", sides, operations=2 * side**3)


def workloads(torch_forms: Sequence[str]) -> Iterator[Workload]:
    """Multi-Otsu, SSIM, patch extraction and the wavelet transform, on one image's patches."""
    image = texture(_IMAGE, _IMAGE) / np.float32(255)
    origins = patch_origins(_IMAGE, _IMAGE, size=_PATCH, stride=_STRIDE).reshape(-1, 2)

    def windows() -> np.ndarray:
        return np.reshape(view_as_windows(image[..., 0], _PATCH, _STRIDE), (-1, _PATCH, _PATCH, 1))

    patches, batch = windows(), f"{len(origins)} of {_PATCH}x{_PATCH}"
    # All 256 levels, as in a defect's difference image. scikit-image is faster on fewer.
    levels = np.rint(255 * (patches - patches[0].min()) / np.ptp(patches[0])).clip(0, 255)
    sides = _ours(jax.vmap(functools.partial(level_thresholds, count=4)), levels)
    sides |= _theirs(torch_forms, "multi_otsu", levels)
    items = dict.fromkeys(sides, len(levels))
    sides[_SKIMAGE] = lambda: threshold_multiotsu(levels[0, ..., 0].astype(np.uint8), classes=5)
    yield Workload("multi_otsu", f"a patch, among {batch}", sides, items)

    others = patches[::-1].copy()
    ssim = functools.partial(
        structural_similarity, data_range=1, gaussian_weights=True, use_sample_covariance=False
    )
    sides = _ours(jax.vmap(dissimilarity_map), patches, others)
    sides |= _theirs(torch_forms, "ssim", patches, others)
    sides[_SKIMAGE] = lambda: list(map(ssim, patches[..., 0], others[..., 0]))
    yield Workload("ssim", batch, sides)

    sides = _ours(functools.partial(extract_patches, size=_PATCH), image, origins)
    sides |= _theirs(torch_forms, "patches", image, np.array([_PATCH, _STRIDE]))
    yield Workload("patch_extraction", batch, sides | {_SKIMAGE: windows})

    sides = _ours(jax.vmap(functools.partial(dwt2, wavelet="haar")), patches)
    sides |= _theirs(torch_forms, "haar", patches)
    sides["PyWavelets"] = lambda: pywt.dwt2(patches[..., 0], "haar")
    yield Workload("wavelet", batch, sides)
