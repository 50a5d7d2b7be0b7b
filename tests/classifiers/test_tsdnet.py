import dataclasses
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import pywt

from classifiers.tsdnet import training
from classifiers.tsdnet.config import TsdnetConfig
from classifiers.tsdnet.network import convolve_and_pool, log_odds, sub_bands
from classifiers.tsdnet.scoring import score
from classifiers.tsdnet.training import draw_pool
from data_pipelines.transforms.patches import patch_origins
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import Thresholds, TrainingImages
from inspection.regions import outline
from inspection.registry import METHODS
from inspection.training import loop
from inspection.training.loop import TrainingLoop

KEY = jax.random.key(0)
CONFIG = TsdnetConfig(
    bands="all", width=4, window=16, window_stride=8, mining_rounds=1, steps=240, learning_rate=4e-3
)


def surface(seed, at=None):
    """A defect is a fine checkerboard, which the low band can't see."""
    image = np.random.default_rng(seed).normal(0.5, 0.02, (64, 83, 1)).astype(np.float32)
    mask = np.zeros(image.shape[:2], bool)
    if at:
        mask[at[0] : at[0] + 6, at[1] : at[1] + 6] = True
        image[mask, 0] += np.where(np.indices((6, 6)).sum(axis=0) % 2, 0.3, -0.3).ravel()
    return image, mask


DEFECTIVE = [surface(seed, (10 * seed, 12 * seed)) for seed in range(6)]
IMAGES = TrainingImages([surface(seed)[0] for seed in range(6, 9)], *zip(*DEFECTIVE, strict=True))


def plain_loop(stage):
    state = loop.on_device(stage.start())
    for step in range(stage.steps):
        state, _ = stage.advance(state, step)
    return state


@pytest.fixture(scope="module")
def model():
    return training.fit(CONFIG, IMAGES, KEY, plain_loop)


@pytest.mark.parametrize(("channels", "number"), [(1, 0), (4, 0), (5, 1), (5, 2)])
def test_a_layer_and_its_gradients_equal_flaxs(channels, number):
    generator = np.random.default_rng(0)
    shapes = ((2, 6, 10, channels), (3, 3, channels, 7))
    inputs = [generator.normal(size=shape).astype(np.float32) for shape in shapes]

    def reference(x, kernel):
        convolved = nn.Conv(7, (3, 3), use_bias=False).apply({"params": {"kernel": kernel}}, x)
        return nn.max_pool(convolved, (2, 2), (2, 2))

    def with_gradients(layer):
        gradients = jax.grad(lambda *arguments: jnp.sin(layer(*arguments)).sum(), (0, 1))
        return jax.jit(lambda *arguments: (layer(*arguments), *gradients(*arguments)))(*inputs)

    layers = (lambda x, kernel: convolve_and_pool(x, kernel, number), reference)
    for ours, theirs in zip(*map(with_gradients, layers), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_the_layers_and_their_he_initialisation():
    variables = jax.jit(TsdnetConfig().network.init)(KEY, jnp.zeros((1, 128, 128, 1)))
    kernels = [x for x in jax.tree.leaves(variables["params"]) if x.ndim > 1]
    convolutions = [(3, 3, 1, 16), (3, 3, 16, 32), (3, 3, 32, 64), (3, 3, 64, 64)]
    assert [kernel.shape for kernel in kernels] == [(1024, 128), (128, 2), *convolutions]
    for kernel in map(np.asarray, kernels):
        assert kernel.var() * kernel[..., 0].size == pytest.approx(2, rel=5 * kernel.size**-0.5)


@pytest.mark.parametrize(("wavelet", "margin"), [("haar", 0), ("db4", 1)])
def test_a_windows_bands_are_a_window_of_the_images_bands(wavelet, margin):
    image = np.random.default_rng(0).random((64, 64, 1), np.float32)
    low, details = pywt.dwt2(image, wavelet, axes=(0, 1))
    whole = np.concatenate([low, *details], axis=-1)[
        8 + margin : 24 + margin, 4 + margin : 20 + margin
    ]
    bands = jax.jit(sub_bands, static_argnums=(1, 2))
    inside = np.s_[2 * margin : 16 - 2 * margin, 2 * margin : 16 - 2 * margin]
    for name, channels in (("all", 4), ("low", 1)):
        ours = bands(image[16:48, 8:40], name, wavelet)
        np.testing.assert_allclose(ours[inside], whole[inside][..., :channels], atol=1e-5)


@pytest.mark.parametrize(
    ("method", "shape", "stride", "count"),
    [
        ("tsdnet_raw", (512, 512), 32, 225),
        ("tsdnet", (512, 512), 32, 49),
        ("tsdnet", (480, 640), 16, 204),
    ],
)
def test_the_papers_window_counts(method, shape, stride, count):
    config = dataclasses.replace(METHODS[method].budgets["standard"], window_stride=stride)
    assert patch_origins(*shape, size=config.patch_size, stride=config.stride).size == 2 * count


def test_new_defects_are_found_where_they_are_even_in_a_corner(model):
    assert score(CONFIG, model, surface(20)[0]).image < 0
    for at in ((58, 77), (0, 40)):
        image, mask = surface(21, at)
        found = outline(score(CONFIG, model, image), image.shape, Thresholds(0, 0))
        assert found[mask].all()
        assert found.mean() < 0.5


def test_the_matrix_and_maps_equal_a_loop_over_windows(model):
    image, _ = surface(22, (30, 30))
    scores = score(CONFIG, model, image)
    origins = patch_origins(64, 83, size=32, stride=16).reshape(-1, 2)
    patches = np.array([image[top : top + 32, left : left + 32] for top, left in origins])
    expected = log_odds(CONFIG.network, model.variables, patches)
    np.testing.assert_allclose(scores.windows.log_odds.ravel(), expected, atol=1e-4)
    planes = np.full((2, len(origins), 64, 83), np.nan)
    for index, (top, left) in enumerate(origins):
        values = np.array([expected[index], scores.patches.ravel()[index]])
        planes[:, index, top : top + 32, left : left + 32] = values[:, None, None]
    np.testing.assert_allclose(scores.anomaly_map, np.nanmean(planes[0], axis=0), atol=1e-4)
    np.testing.assert_array_equal(scores.windows.coverage, np.nanmax(planes[1], axis=0))
    assert np.ceil(scores.image) == (expected > 0).sum()


def test_a_fault_in_one_weight_or_window_is_no_good_score(model):
    image, _ = surface(23)
    params = model.variables["params"]
    params = params | {"kernel1": params["kernel1"].at[0, 0, 0, 0].set(np.nan)}
    broken = model._replace(variables=model.variables | {"params": params})
    assert np.isnan(score(CONFIG, broken, image).image)
    image[60, 80] = np.nan
    assert np.isnan(score(CONFIG, model, image).image)


def test_the_counted_pool_is_all_that_training_sees(monkeypatch):
    seen, step = [], training.train_step

    def watched(state, patches, *arguments, **network):
        seen.append(np.asarray(patches))
        return step(state, patches, *arguments, **network)

    monkeypatch.setattr(training, "train_step", watched)
    config = dataclasses.replace(
        CONFIG, mining_rounds=0, defective_images=2, defect_windows=2, good_ratio=2 / 3, steps=40
    )
    usage = training.fit(config, IMAGES, KEY, plain_loop).usage
    assert usage == (12, 24, 36 * 4 * 16 * 16, 5 * 64 * 83)
    good, defective = (half.reshape(-1, 32 * 32) for half in np.split(np.array(seen), 2, axis=1))
    assert 20 <= len(np.unique(good, axis=0)) <= 24
    assert 6 <= len(np.unique(defective, axis=0)) <= 12
    assert good.max() < 0.65 < defective.max(axis=1).min()


def test_a_pool_of_fewer_defective_images_keeps_each_mask_with_its_image():
    config = dataclasses.replace(CONFIG, defective_images=3)
    pool, masks = draw_pool(config, IMAGES, np.random.default_rng(1))
    images = np.asarray(pool.images.pixels).reshape(6, 64, 83) / 65535
    np.testing.assert_array_equal(np.abs(images - 0.5) > 0.15, masks)


def test_a_run_killed_after_mining_resumes_to_the_same_model(model, monkeypatch):
    monkeypatch.setattr(loop, "_STEPS_PER_REPORT", 60)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    step = training.train_step

    def mortal(state, patches, progress, *arguments, **network):
        if progress > 0.8:
            raise KeyboardInterrupt
        return step(state, patches, progress, *arguments, **network)

    with monkeypatch.context() as patch:
        patch.setattr(training, "train_step", mortal)
        with pytest.raises(KeyboardInterrupt):
            training.fit(CONFIG, IMAGES, KEY, TrainingLoop(Path("c"), identity="", label=""))
    monkeypatch.setattr(training, "hardest_windows", None)
    resumed = training.fit(CONFIG, IMAGES, KEY, TrainingLoop(Path("c"), identity="", label=""))
    jax.tree.map(np.testing.assert_array_equal, resumed, model)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"wavelet": "mexh"}, "unknown wavelet 'mexh'"),
        ({"window": 40}, "multiple of 16, not 40"),
        ({"window_stride": 65}, "window_stride"),
        ({"symmetries": 3}, "not 3"),
        ({"batch_size": 6}, "multiple of 4"),
        ({"steps": 2, "mining_rounds": 2}, "mining_rounds"),
        ({"good_ratio": 0}, "good_ratio must be"),
    ],
)
def test_bad_settings_are_named(settings, words):
    with pytest.raises(FlawbenchError, match=words):
        TsdnetConfig(**settings)
