import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy import ndimage

from anomaly.blur import gaussian_blur
from flawbench_core.nn import convolutions, pooling
from flawbench_core.nn.compiling import network_jit

generator = np.random.default_rng(0)
X = generator.normal(size=(2, 6, 10, 3)).astype(np.float32)
KERNEL = generator.normal(size=(4, 4, 3, 4)).astype(np.float32)


def value_and_gradients(function, *arrays):
    def both(*arrays):
        output, pull_back = jax.vjp(function, *arrays)
        return output, *pull_back(jax.numpy.cos(output))

    return jax.jit(both)(*arrays)


@pytest.mark.parametrize(("channels", "platform"), [(1, "cpu"), (3, "cpu"), (3, "default")])
@pytest.mark.parametrize(
    ("ours", "layer", "stride", "padding"),
    [
        (convolutions.same, nn.Conv, 1, (1, 1)),
        (lambda x, kernel: convolutions.down(x, kernel, 0), nn.Conv, 2, (1, 0)),
        (lambda x, kernel: convolutions.down(x, kernel, 1), nn.Conv, 2, (0, 1)),
        (lambda x, kernel: convolutions.up(x, kernel, 0), nn.ConvTranspose, 2, (1, 2)),
        (lambda x, kernel: convolutions.up(x, kernel, 1), nn.ConvTranspose, 2, (2, 1)),
        (lambda x, kernel: convolutions.down(x, kernel, 0), nn.Conv, 2, (1, 1)),
        (lambda x, kernel: convolutions.up(x, kernel, 0), nn.ConvTranspose, 2, (2, 2)),
    ],
)
def test_values_and_gradients_equal_flaxs(
    ours, layer, stride, padding, channels, platform, monkeypatch
):
    side = 4 if stride == 2 and padding[0] == padding[1] else 3

    def flaxs(x, kernel):
        module = layer(
            4, (side, side), (stride, stride), padding=(padding, padding), use_bias=False
        )
        return module.apply({"params": {"kernel": kernel}}, x)

    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *x, **forms: forms[platform](*x))
    arrays = (X[..., :channels], KERNEL[:side, :side, :channels])
    for a, b in zip(*(value_and_gradients(f, *arrays) for f in (ours, flaxs)), strict=True):
        np.testing.assert_allclose(a, b, atol=2e-4)


@pytest.mark.parametrize(("channels", "features", "width"), [(8, 8, 18), (8, 8, 19), (32, 8, 19)])
def test_the_forms_for_few_channels_equal_the_plain_convolution(channels, features, width):
    x = generator.normal(size=(3, 20, width, channels)).astype(np.float32)
    kernel = generator.normal(0, 0.1, size=(3, 3, channels, features)).astype(np.float32)

    def flaxs(x, kernel):
        return nn.Conv(features, (3, 3), use_bias=False).apply({"params": {"kernel": kernel}}, x)

    results = (value_and_gradients(f, x, kernel) for f in (convolutions.same, flaxs))
    for a, b in zip(*results, strict=True):
        np.testing.assert_allclose(a, b, atol=2e-5 * np.abs(b).max())


def test_a_transposed_convolution_to_many_channels_equals_flaxs():
    kernel = generator.normal(size=(4, 4, 3, 6)).astype(np.float32)
    layer = nn.ConvTranspose(6, (4, 4), (2, 2), padding=((2, 2), (2, 2)), use_bias=False)
    expected = layer.apply({"params": {"kernel": kernel}}, X)
    np.testing.assert_allclose(convolutions.up(X, kernel, 0), expected, atol=2e-5)


def test_winograds_form_equals_the_plain_convolution():
    x = generator.normal(size=(3, 20, 19, 32)).astype(np.float32)
    kernel = generator.normal(0, 1 / 17, size=(3, 3, 32, 40)).astype(np.float32)

    def flaxs(x, kernel):
        return nn.Conv(40, (3, 3), use_bias=False).apply({"params": {"kernel": kernel}}, x)

    traced = jax.jit(convolutions.same).trace(x, kernel)
    for platform, count in (("cpu", 6), ("cuda", 1)):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert text.count("stablehlo.convolution") == count
    results = (value_and_gradients(f, x, kernel) for f in (convolutions.same, flaxs))
    for a, b in zip(*results, strict=True):
        np.testing.assert_allclose(a, b, atol=2e-5 * np.abs(b).max())


@pytest.mark.parametrize("x", [X, np.round(X)], ids=["distinct", "ties"])
def test_max_pooling_and_its_gradient_equal_flaxs(x):
    functions = (pooling.max_pool, lambda x: nn.max_pool(x, (2, 2), (2, 2)))
    for a, b in zip(*(value_and_gradients(f, x) for f in functions), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-6)


def test_a_networks_function_runs_alone_and_inside_another():
    double = network_jit()(lambda x: 2 * x)
    assert double(np.float32(3)) == jax.jit(double)(3.0) == 3 * jax.grad(double)(1.0) == 6


def test_the_mean_equals_average_pooling():
    expected = nn.avg_pool(X, (3, 3), padding="SAME")
    np.testing.assert_allclose(pooling.mean_3x3(X), expected, atol=1e-6)


def test_the_blur_equals_scipys():
    expected = ndimage.gaussian_filter(X[..., 0], 2, mode="mirror", truncate=3.5, axes=(1, 2))
    np.testing.assert_allclose(gaussian_blur(X[..., 0], 2), expected, atol=1e-6)
