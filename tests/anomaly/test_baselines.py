import dataclasses

import cv2
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from skimage.metrics import structural_similarity

from anomaly.backbones import resnet
from anomaly.baselines import cnn_dict
from anomaly.baselines.anogan.training import Gan
from anomaly.baselines.bottleneck.model import as_seen, errors
from anomaly.baselines.config import BaselineConfig
from anomaly.baselines.training_patches import batches
from anomaly.layers import initial_variables
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import TrainingImages
from inspection.registry import METHODS
from inspection.settings import parse_settings

KEY = jax.random.key(0)
SMALL = {"working_size": 48, "patch_size": 16, "stride": 8}


def config_of(name, **settings):
    return dataclasses.replace(METHODS[name].budgets["quick"], **SMALL | settings)


def loop(stage):
    state = stage.start()
    for step in range(stage.steps):
        state, _ = stage.advance(state, step)
    return state


def stripes(phase):
    wave = 0.5 + 0.1 * np.sin(np.arange(48) * np.pi / 4 + phase)
    return np.tile(wave[:, None], (40, 1, 1)).astype(np.float32)


def ramps(height, width):
    """Each pixel holds its own row and column, in hundredths."""
    return np.stack([*np.indices((height, width)), np.zeros((height, width))], axis=-1) / 100


def test_training_patches_are_rigid_turns_of_places_inside_the_image():
    config = BaselineConfig(**SMALL, patches=60)
    batch = batches(KEY, [ramps(30, 50)], config, count=40)
    places = 100 * np.asarray(batch(None, 0))[..., :2]
    down, across = (np.diff(places, axis=axis).mean(axis=(1, 2)) for axis in (1, 2))
    np.testing.assert_allclose(np.hypot(*down.T), 1, atol=0.02)
    np.testing.assert_allclose(across, down[:, ::-1] * [-1, 1], atol=0.02)
    assert np.histogram(np.arctan2(*down.T), 4, (-np.pi, np.pi))[0].min() >= 4
    assert np.ptp(places[:, 8, 8, 1]) > 20
    np.testing.assert_array_equal(batch(None, 1)[20:], batch(None, 0)[:20])

    # An image of the patch's own size is mirrored, and one that is not turned is not blurred.
    image = np.random.default_rng(0).random((16, 16, 3))
    assert np.ptp(batches(KEY, [0 * image + 0.5], config, count=40)(None, 0)) < 1e-4
    upright = batches(KEY, [image], dataclasses.replace(config, rotation=0.0), count=40)(None, 0)
    np.testing.assert_allclose(upright[7], image, atol=1e-4)


def test_the_distances_equal_scikit_images_ssim_in_grey_and_the_squared_error():
    a, b = np.random.default_rng(0).random((2, 1, 32, 32, 3), np.float32)
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1}
    greys = (cv2.cvtColor(x[0], cv2.COLOR_RGB2GRAY) for x in (a, b))
    _, expected = structural_similarity(*greys, full=True, **options)
    found = jax.jit(lambda: errors(as_seen(a, "ssim"), as_seen(b, "ssim"), "ssim"))()
    np.testing.assert_allclose(found[0, 5:-5, 5:-5], 1 - expected[5:-5, 5:-5], atol=1e-4)
    np.testing.assert_allclose(errors(as_seen(a, "l2"), b, "l2"), ((a - b) ** 2).mean(-1), 1e-5)


def test_the_published_autoencoder_has_the_published_layers():
    network = METHODS["ae_l2"].budgets["full"].network
    patch = np.zeros((1, 128, 128, 3), np.float32)
    output, variables = jax.eval_shape(network.init_with_output, KEY, patch)
    encoder = [(4, 3, 32), (4, 32, 32), (3, 32, 32), (4, 32, 64), (3, 64, 64), (4, 64, 128)]
    encoder += [(3, 128, 64), (3, 64, 32), (8, 32, 100)]
    kernels = sum(layer["kernel"].size for layer in variables["params"].values())
    assert kernels == 2 * sum(side**2 * a * b for side, a, b in encoder)
    assert output.shape == patch.shape


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ae_l2", "ae_ssim"])
def test_an_autoencoder_learns_a_faint_texture_and_marks_a_defect_in_its_place(name):
    method, config = METHODS[name], config_of(name, patch_size=32, steps=200, rotation=0.0)
    state = method.fit(config, TrainingImages([stripes(0), stripes(1)]), KEY, loop)
    defective = stripes(2)
    defective[26:31, 10:15] = 0.9
    good, bad = (method.score(config, state, image) for image in (stripes(2), defective))
    assert np.abs(good.reconstruction.image - stripes(2)).mean() < 0.015
    assert bad.image == bad.anomaly_map.max() > 3 * good.image
    assert bad.anomaly_map[26:31, 10:15].mean() > 5 * bad.anomaly_map[:, 30:].mean()
    defective[0, 0] = np.nan
    assert np.isnan(method.score(config, state, defective).image)


@pytest.mark.slow
def test_the_gan_learns_stripes():
    method = METHODS["anogan"]
    config = config_of(
        "anogan", width=16, batch_size=16, steps=1500, learning_rate=1e-3, rotation=0.0, stride=16
    )
    gan = method.fit(config, TrainingImages([3 * stripes(0) - 1]), KEY, loop)
    samples = config.generator(1).apply(
        gan.generator, jax.random.normal(KEY, (64, 64)), train=False
    )
    assert samples.std(axis=2).mean() > max(0.1, 2 * samples.std(axis=1).mean())


class Stripes(nn.Module):
    """Its first latent is the phase. What a trained generator can draw hangs on rounding."""

    def __call__(self, latents, *, train):
        wave = 0.5 + 0.3 * jnp.sin(np.arange(16) * np.pi / 4 + latents[:, :1])
        return jnp.tile(wave[:, None, :, None], (1, 16, 1, 1))


def test_the_search_finds_each_patchs_own_phase(monkeypatch):
    config = config_of("anogan", width=4, stride=16, search_steps=150, search_rate=0.03)
    monkeypatch.setattr(type(config), "generator", lambda self, channels: Stripes())
    discriminator = initial_variables(KEY, config.discriminator, (1, 16, 16, 1))
    image = 3 * np.concatenate([stripes(phase)[:16] for phase in (0, 1.5, 3)]) - 1
    scores = METHODS["anogan"].score(config, Gan({}, discriminator), image)
    np.testing.assert_allclose(scores.reconstruction.image, image, atol=0.02)
    assert scores.anomaly_map.max() < 0.02**2


@pytest.mark.parametrize(("shape", "stride"), [((2, 2), 1), ((2, 2), 2), ((1, 2), 1), ((1, 1), 2)])
def test_a_convolution_of_a_tiny_map_equals_xlas(shape, stride):
    generator = np.random.default_rng(0)
    x, kernel = (generator.normal(size=s).astype("f") for s in [(2, *shape, 3), (3, 3, 3, 4)])
    arguments = (x, kernel, (stride, stride), ((1, 1), (1, 1)))
    expected = jax.lax.conv_general_dilated(*arguments, dimension_numbers=("NHWC", "HWIO", "NHWC"))
    np.testing.assert_allclose(resnet._convolve(*arguments), expected, atol=1e-5)


def test_the_dictionary_keeps_95_percent_of_the_variance_and_measures_to_the_nearest_word():
    generator = np.random.default_rng(0)
    centres = np.pad([[0, 0], [10, 0], [0, 10]], ((0, 0), (0, 4))) + 3.0
    vectors = (centres.repeat(300, axis=0) + generator.normal(0, 0.1, (900, 6))).astype("f")
    dictionary = cnn_dict.learn(KEY, vectors, config_of("cnn_dict", words=3))
    assert np.linalg.matrix_rank(dictionary.components) == 2
    new = generator.normal(3, 4, (20, 6)).astype("f")
    expected = cdist(new[:, :2], centres[:, :2]).min(axis=1)
    np.testing.assert_allclose(cnn_dict.distances(dictionary, new), expected, atol=0.05)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("ae_l2", {"patch_size": 24}, "multiple of 16"),
        ("anogan", {"patch_size": 48}, "power of two"),
        ("cnn_dict", {"variance": 95.0}, "share below 1"),
        ("cnn_dict", {"patches": 5}, "must not exceed patches"),
        ("ae_ssim", {"minimum_area": 50.0}, "share of the image"),
        ("ae_ssim", {"stride": 17}, "must not exceed patch_size"),
    ],
)
def test_a_bad_setting_is_named(name, settings, message):
    with pytest.raises(FlawbenchError, match=message):
        config_of(name, **settings)


def test_a_setting_of_the_papers_protocol_is_refused_where_it_would_do_nothing():
    with pytest.raises(FlawbenchError, match="unknown --set key"):
        parse_settings(["minimum_area=0.01"], [config_of("ae_l2")])
