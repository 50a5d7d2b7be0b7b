"""The exports of `anomaly`, `classifiers` and `data_pipelines`, as a user meets them."""

import ast
import inspect
import os
import re
import subprocess
import sys
import tomllib
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import pywt
from numpy.lib.stride_tricks import sliding_window_view
from skimage.filters import threshold_multiotsu

import anomaly
import classifiers
import data_pipelines
from anomaly import Autoencoder, dissimilarity_map, multi_otsu, otsu_thresholds
from classifiers import PatchCnn, cut_windows, defective_windows, good_windows, judge
from data_pipelines import dwt2, extract_patches, make_pool, patch_origins, stitch_patches
from flawbench_core import FlawbenchError

ROOT = Path(__file__).parents[1]
PACKAGES = (anomaly, classifiers, data_pipelines)
KEY = jax.random.key(0)
BATCH = np.random.default_rng(0).random((2, 16, 24, 3), np.float32)
IMAGE, BYTES = BATCH[0], np.uint8(255 * BATCH[0])
PLANE, VECTORS, CENTRES = IMAGE[..., 0], IMAGE[0], IMAGE[1, :5]
MASK = PLANE > 0.99
ORIGINS = patch_origins(16, 24, size=8, stride=5)
PATCHES = sliding_window_view(IMAGE, (8, 8, 3))[ORIGINS[..., 0], ORIGINS[..., 1], 0]


def pool():
    return make_pool([IMAGE])


def generator():
    return np.random.default_rng(0)


def init(network, x, **arguments):
    return jax.eval_shape(lambda: network.init_with_output(KEY, x, **arguments))


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)
def test_every_export_has_a_docstring_and_its_arguments_on_the_api_page(package):
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    section = page.split(f"## {package.__name__}\n")[1].split("\n## ")[0]
    for name in package.__all__:
        export = getattr(package, name)
        # Without a docstring, a dataclass or a named tuple is given its signature as one.
        assert not (export.__doc__ or f"{name}(").startswith(f"{name}("), name
        listed = re.search(rf"`{name}(?:\((.*?)\))?`", section)
        assert listed, name
        if listed[1]:
            names = [x for x in inspect.signature(export).parameters if x not in ("parent", "name")]
            assert re.findall(r"(?:^|, )(\w+)", listed[1]) == names


def test_the_api_pages_example_finds_its_defect():
    page, names = (ROOT / "docs" / "api.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    mask = np.asarray(names["mask"])
    assert names["maps"].shape == (15, 32, 32)
    assert mask[20:30, 60:70].mean() > 0.7
    assert mask.sum() == mask[18:32, 58:72].sum()


def test_importing_starts_no_backend_and_limits_opencv_before_it_loads():
    code = """
import os, sys
class Watch:
    def find_spec(self, name, *_):
        assert name != "cv2" or "OPENCV_IO_MAX_IMAGE_PIXELS" in os.environ
sys.meta_path.insert(0, Watch())
import classifiers, anomaly, data_pipelines, jax
assert "cv2" in sys.modules
jax.config.update("jax_num_cpu_devices", 3)  # JAX refuses this once a backend has started.
assert jax.device_count("cpu") == 3
"""
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("OPENCV", "XLA_FLAGS"))}
    subprocess.run(
        [sys.executable, "-c", code], env=variables | {"PYTHONPATH": str(ROOT)}, check=True
    )


def test_every_package_ships_its_types():
    setuptools = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
    assert "py.typed" in setuptools["package-data"]["*"]
    for pattern in setuptools["packages"]["find"]["include"]:
        assert (ROOT / pattern.rstrip("*") / "py.typed").is_file()


def test_the_methods_import_from_the_defining_modules():
    exports = {package.__name__: set(package.__all__) for package in PACKAGES}
    for file in (file for name in exports for file in (ROOT / name).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module in exports:
                assert not exports[node.module] & {alias.name for alias in node.names}, file


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_file_is_read_as_floats_from_0_to_1(write_image, dtype, channels):
    white = np.iinfo(dtype).max
    pixels = dtype(white * IMAGE[..., :channels])
    image = data_pipelines.read_image(str(write_image(Path("a.png"), pixels)))
    assert image.dtype == np.float32
    np.testing.assert_allclose(image, pixels / white, rtol=1e-6)
    with pytest.raises(FlawbenchError, match="does not exist"):
        data_pipelines.read_image("b.png")


def test_otsus_thresholds_equal_scikit_images_at_every_scale():
    skewed = generator().gamma(2, 0.05, (40, 50)).astype(np.float32)
    thresholds = jax.jit(partial(otsu_thresholds, count=2))
    for image in (skewed, 255 * skewed, skewed / 1000 - 0.001):
        expected = threshold_multiotsu(image, 3)
        np.testing.assert_allclose(thresholds(image), expected, atol=np.ptp(image) / 100)
    levels = np.uint8(200 * skewed)
    np.testing.assert_array_equal(thresholds(levels), threshold_multiotsu(levels, 3))
    assert thresholds(0 * skewed + 0.25).tolist() == [0.25, 0.25]
    assert np.isnan(thresholds(np.where(skewed > 0.3, np.inf, skewed))).all()


def test_a_histogram_of_very_many_pixels_does_not_overflow():
    histogram = np.bincount(BYTES.ravel(), minlength=256)
    expected = threshold_multiotsu(hist=histogram, classes=3)
    np.testing.assert_array_equal(multi_otsu(histogram * 2**20, count=2), expected)


def test_patches_are_cut_at_patch_origins_and_stitched_back():
    np.testing.assert_array_equal(extract_patches(IMAGE, ORIGINS, size=8), PATCHES)
    np.testing.assert_array_equal(extract_patches(BYTES, (3, 4), size=8), BYTES[3:11, 4:12])
    np.testing.assert_allclose(stitch_patches(PATCHES, ORIGINS, shape=(16, 24)), IMAGE, rtol=1e-5)
    peaks = data_pipelines.patch_peaks(PLANE, size=8, stride=5)
    np.testing.assert_array_equal(peaks, PATCHES[..., 0].max(axis=(2, 3)))


@pytest.mark.parametrize(
    ("rim", "row"), [(0, [10, 10, 130, 130, 250, 250]), (1, [10, 10, 10, 250, 250, 250])]
)
def test_stitching_averages_overlaps_and_leaves_gaps_as_nan(rim, row):
    maps = np.stack([np.full((4, 4), value, np.uint8) for value in (10, 250)])
    stitched = jax.jit(partial(stitch_patches, shape=(4, 7), rim=rim))(
        maps, np.array([[0, 0], [0, 2]])
    )
    np.testing.assert_allclose(stitched[1], [*row, np.nan], atol=0.1)


def test_the_wavelet_transform_of_bytes_equals_pywavelets():
    low, details = pywt.dwt2(BYTES, "haar", axes=(0, 1))
    np.testing.assert_allclose(jax.jit(dwt2)(BYTES), [low, *details], atol=1e-3)


def test_windows_index_the_pool_in_the_order_of_the_masks():
    images, masks = [0 * IMAGE, np.where(MASK[..., None], 1, 0 * IMAGE)], [MASK & False, MASK]
    defective = defective_windows(generator(), masks, per_image=2, size=8, orientations=3)
    good = good_windows(generator(), masks, count=6, size=8, orientations=3)
    patches = jax.jit(partial(cut_windows, size=8))(make_pool(images), np.vstack([defective, good]))
    assert np.max(np.asarray(patches), axis=(1, 2, 3)).tolist() == [1] * len(defective) + [0] * 6


def test_the_patch_cnn_sees_all_of_an_oblong_patch():
    _, variables = init(PatchCnn(wavelet="db2"), generator().random((1, 32, 96, 1)))
    assert variables["params"]["Dense_0"]["kernel"].shape[0] == 1 * 3 * 64


DIFFERENTIABLE = {
    "dissimilarity_map": lambda x: dissimilarity_map(x, IMAGE[::-1]),
    "dec": lambda x: anomaly.log_targets(anomaly.log_assignments(x[0], x[1, :5])),
    "clustering_loss": lambda x: anomaly.clustering_loss(
        anomaly.log_assignments(x[0], CENTRES), target_source=np.log(IMAGE[0][:, [0, 1, 2, 0, 1]])
    ),
    "patches": lambda x: stitch_patches(
        extract_patches(x, ORIGINS, size=8) ** 2, ORIGINS, shape=(16, 24), rim=1
    ),
    "patch_peaks": lambda x: data_pipelines.patch_peaks(x[..., 0], size=8, stride=5),
    "random_flips": lambda x: data_pipelines.random_flips(KEY, x[None]),
    "dwt2": dwt2,
    "judge": lambda x: judge(x[:3, :4, 0] - 0.5, "area"),
}


@pytest.mark.parametrize("function", DIFFERENTIABLE.values(), ids=DIFFERENTIABLE)
def test_gradients_under_jit_and_vmap_equal_finite_differences(function):
    weights = generator().random(jax.eval_shape(function, IMAGE).shape, np.float32)
    # In proportion to each value, so that no maximum changes its place.
    step = 0.01 * BATCH
    both = jax.jit(jax.vmap(jax.value_and_grad(lambda x: jnp.vdot(weights, function(x)))))
    (lower, _), (_, gradients), (upper, _) = (both(BATCH + n * step) for n in (-0.1, 0, 0.1))
    slopes = np.sum(np.asarray(gradients) * step, axis=(1, 2, 3))
    assert abs(slopes).min() > 0
    np.testing.assert_allclose((upper - lower) / 0.2, slopes, rtol=0.05)


def test_thresholds_and_crops_work_under_vmap_and_pass_no_gradient():
    def excess(plane, key):
        crop = data_pipelines.random_crops(key, images, count=1, size=16)
        threshold = otsu_thresholds(plane, count=1)[0]
        return (plane - threshold).sum(), (threshold, crop)

    images, planes = pool(), BATCH[..., 0] * np.float32([1, 100])[:, None, None]
    each = jax.jit(jax.vmap(jax.grad(excess, has_aux=True)))
    gradients, (thresholds, crops) = jax.device_get(each(planes, jax.random.split(KEY)))
    assert (gradients == 1).all()
    np.testing.assert_allclose(thresholds, [threshold_multiotsu(x, 2)[0] for x in planes], 0.02)
    for crop in crops[:, 0]:
        assert any(np.allclose(crop, IMAGE[:, left : left + 16], atol=1e-4) for left in range(9))


@pytest.mark.slow
@pytest.mark.parametrize(
    "network",
    [
        Autoencoder(),
        Autoencoder("inception"),
        anomaly.BottleneckAutoencoder(),
        anomaly.Repairer(),
        PatchCnn(),
        None,
    ],
    ids=lambda network: type(network).__name__ if network else "draw_defects",
)
def test_networks_give_each_example_its_own_gradient_under_vmap(network):
    batches = generator().random((2, 1, 32, 32, 1), np.float32)
    mode = {} if isinstance(network, PatchCnn) else {"train": False}
    variables = network and jax.jit(partial(network.init, **mode))(KEY, batches[0])

    def loss(x):
        output = network.apply(variables, x, **mode) if network else anomaly.draw_defects(KEY, x)
        return jnp.sum(jax.tree.leaves(output)[0] ** 2)

    expected = np.array([jax.jit(jax.grad(loss))(x) for x in batches])
    found = jax.jit(jax.vmap(jax.grad(loss)))(batches)
    assert np.linalg.norm(found - expected) < 1e-3 * np.linalg.norm(expected)


MISTAKES = [
    (lambda: dwt2(BATCH), "not (2, 16, 24, 3); use jax.vmap"),
    (lambda: jax.jit(dwt2)(BATCH[..., 0]), "not (2, 16, 24); channels come last"),
    (lambda: dwt2(PLANE), "x[..., None]"),
    (lambda: dwt2(IMAGE, "morl"), "unknown wavelet 'morl'"),
    (lambda: dwt2("a.png"), "array of numbers, not str"),
    (lambda: dissimilarity_map(BATCH, BATCH), "use jax.vmap"),
    (lambda: jax.jit(dissimilarity_map)(BYTES, BYTES), "floats in [0, 1], not uint8"),
    (lambda: dissimilarity_map(IMAGE, 1.0 * BYTES), "b must lie in [0, 1], not [0, 254]"),
    (lambda: dissimilarity_map(IMAGE, IMAGE[..., :1]), "not (16, 24, 3) and (16, 24, 1)"),
    (lambda: dissimilarity_map(IMAGE[:10], IMAGE[:10]), "at least 11, not (10, 24, 3)"),
    (lambda: otsu_thresholds(BATCH[..., 0], count=1), "(height, width, 1), not (2, 16, 24)"),
    (lambda: otsu_thresholds(PLANE, count=0), "from 1 to 255, not 0"),
    (lambda: jax.jit(otsu_thresholds)(PLANE, count=2), "make it static"),
    (lambda: multi_otsu(np.ones(8) / 8, count=1), "integers, not float64"),
    (lambda: multi_otsu([3, -1, 2], count=1), "not [-1, 3]"),
    (lambda: anomaly.log_assignments(IMAGE, CENTRES), "(n, channels), not (16, 24, 3)"),
    (lambda: anomaly.log_assignments(VECTORS, CENTRES[:, :1]), "(clusters, 3), not (5, 1)"),
    (lambda: anomaly.log_assignments(VECTORS, CENTRES, alpha=0), "above 0, not 0"),
    (lambda: anomaly.log_targets(VECTORS), "pass the logarithms"),
    (lambda: anomaly.clustering_loss(-VECTORS, target_source=-VECTORS[:1]), "(24, 3), not (1, 3)"),
    (lambda: anomaly.initial_centres(KEY, VECTORS, clusters=25), "from 1 to 24, not 25"),
    (lambda: jax.jit(partial(anomaly.initial_centres, clusters=2))(KEY, VECTORS), "outside jit"),
    (lambda: anomaly.draw_defects(KEY, BATCH), "(n, size, size, channels), not (2, 16, 24, 3)"),
    (lambda: init(Autoencoder(), IMAGE, train=False), "x[None]"),
    (lambda: init(Autoencoder(), BATCH, train=False), "channels=1, not 3"),
    (lambda: init(Autoencoder(), BATCH[:, :12], train=False), "multiples of 8, not (12, 24)"),
    (lambda: init(Autoencoder("large"), BATCH, train=False), "'inception', not 'large'"),
    (lambda: init(anomaly.BottleneckAutoencoder(), BATCH), "multiples of 16, not (16, 24)"),
    (lambda: init(anomaly.Repairer(3), BATCH[:, :8], train=False), "at least 16, not (8, 24)"),
    (lambda: init(PatchCnn(), BYTES[None]), "not uint8"),
    (lambda: init(PatchCnn(), BATCH), "multiples of 32"),
    (lambda: init(PatchCnn(), np.zeros((1, 32, 32, 1))), "real patches"),
    (lambda: init(PatchCnn(bands="high"), BATCH), "not 'high'"),
    (lambda: judge(PLANE[0]), "(rows, columns), not (24,)"),
    (lambda: judge(PLANE, "sum"), "not 'sum'"),
    (lambda: defective_windows(KEY, [MASK], per_image=1, size=8), "NumPy Generator"),
    (lambda: defective_windows(generator(), [255 * MASK], per_image=1, size=8), "booleans"),
    (lambda: defective_windows(generator(), [MASK & False], per_image=1, size=8), "some defect"),
    (lambda: good_windows(generator(), [MASK], count=1, size=17), "from 1 to 16, not 17"),
    (lambda: good_windows(generator(), [MASK], count=1, size=2, orientations=9), "to 8, not 9"),
    (lambda: classifiers.hardest_windows(generator(), [MASK], abs, size=4), "(25,), not (25, 4)"),
    (lambda: cut_windows(pool(), [[0, 9, 0, 0]], size=8), "[0, 9, 0, 0] of size 8 must lie inside"),
    (lambda: cut_windows(pool(), [[1, 0, 0, 0]], size=8), "images must lie in [0, 0]"),
    (lambda: patch_origins(16, 24, size=17, stride=4), "height 16 and width 24"),
    (lambda: extract_patches(BATCH, ORIGINS, size=8), "use jax.vmap"),
    (lambda: extract_patches(IMAGE, ORIGINS, size=17), "from 1 to 16, not 17"),
    (lambda: extract_patches(IMAGE, ORIGINS, size=12), "tops must lie in [0, 4], not [0, 8]"),
    (lambda: extract_patches(IMAGE, ORIGINS / 2, size=8), "integers, not float64"),
    (lambda: stitch_patches(PATCHES, ORIGINS, shape=(24, 16)), "lefts must lie in [0, 8]"),
    (lambda: stitch_patches(PATCHES, ORIGINS[0], shape=(16, 24)), "(5, size, size, channels)"),
    (lambda: stitch_patches(PATCHES, ORIGINS, shape=(16, 24), rim=4), "from 0 to 3, not 4"),
    (lambda: data_pipelines.patch_peaks(IMAGE, size=8, stride=8), "(height, width), not"),
    (lambda: make_pool(IMAGE), "pass [image]"),
    (lambda: make_pool([IMAGE, BYTES]), "images[1] must hold floats"),
    (lambda: make_pool([IMAGE, IMAGE[..., :1]]), "not [1, 3]"),
    (lambda: make_pool([IMAGE * np.nan]), "NaN"),
    (lambda: data_pipelines.random_crops(KEY, IMAGE, count=1, size=8), "from make_pool"),
    (lambda: data_pipelines.random_crops(KEY, pool(), count=1, size=17), "from 1 to 16, not 17"),
    (lambda: data_pipelines.random_flips(KEY, IMAGE), "x[None]"),
]


@pytest.mark.parametrize(("call", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_is_refused_with_what_was_expected_and_received(call, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        call()


@pytest.mark.parametrize("function", DIFFERENTIABLE.values(), ids=DIFFERENTIABLE)
def test_a_second_call_outside_jit_compiles_nothing(function, caplog):
    function(IMAGE)
    with jax.log_compiles():
        function(IMAGE)
    assert "Compiling" not in caplog.text
