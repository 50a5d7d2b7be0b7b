"""The Flax backbones with the published weights, against PyTorch."""

import jax
import numpy as np
import pytest

from anomaly import patchcore
from anomaly.backbones import dinov2, resnet
from anomaly.baselines import cnn_dict
from anomaly.baselines.methods import CNN_DICT
from anomaly.memory.method import MEMORY
from inspection.training.weights import load_weights

pytestmark = pytest.mark.slow


def picture(shape):
    return np.random.default_rng(0).normal(size=(*shape, 3)).astype("f")


@pytest.mark.parametrize("shape", [(518, 518), (266, 546), (70, 42)])
def test_every_block_of_dinov2_equals_that_of_transformers(shape):
    import torch
    import transformers

    image = picture(shape)
    reference = transformers.AutoModel.from_pretrained(MEMORY.weights.repository).eval()
    with torch.inference_mode():
        found = reference(torch.tensor(image).permute(2, 0, 1)[None], output_hidden_states=True)
        expected = reference.layernorm(torch.cat(found.hidden_states[1:]))[:, 1:].numpy()
        np.testing.assert_allclose(expected[-1], found.last_hidden_state[0, 1:], atol=1e-5)
    params = dinov2.from_published(load_weights(MEMORY.weights), blocks=12)
    with jax.default_matmul_precision("highest"):
        tokens = jax.jit(dinov2.tokens_of)(params, image)
    np.testing.assert_allclose(tokens.reshape(expected.shape), expected, atol=1e-3)


def resnet_in_pytorch(tensors, images, depths):
    """Each stage's output for NHWC images, from PyTorch's layers."""
    import torch
    from torch.nn import functional

    weights = {name: torch.tensor(tensor) for name, tensor in tensors.items()}

    def layer(x, convolution, norm, stride=1):
        kernel = weights[f"{convolution}.weight"]
        x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    x = layer(torch.tensor(images).permute(0, 3, 1, 2), "conv1", "bn1", 2).relu()
    x = functional.max_pool2d(x, 3, 2, 1)
    for stage, blocks in enumerate(depths, start=1):
        for number in range(blocks):
            name, stride = f"layer{stage}.{number}", 2 if stage > 1 and number == 0 else 1
            strides = (1, stride, 1) if f"{name}.conv3.weight" in weights else (stride, 1)
            y = x
            for n, own in enumerate(strides, start=1):
                y = layer(y.relu(), f"{name}.conv{n}", f"{name}.bn{n}", own)
            if f"{name}.downsample.0.weight" in weights:
                x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
            x = (x + y).relu()
        yield x


def test_patchcores_features_equal_those_of_pytorchs_layers():
    import torch
    from torch.nn import functional

    tensors, image = load_weights(patchcore.PATCHCORE.weights), picture((96, 96))
    stages = resnet_in_pytorch(tensors, image[None], (3, 4, 6))
    _, fine, coarse = (functional.avg_pool2d(x, 3, 1, 1) for x in stages)
    coarse = functional.interpolate(coarse, scale_factor=2, mode="bilinear")
    expected = torch.cat([fine, coarse], dim=1)[0].flatten(1).T.numpy()
    found = patchcore.features(resnet.from_published(tensors, stages=3), image)
    np.testing.assert_allclose(found, expected, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("size", [16, 40])
def test_the_dictionarys_features_equal_those_of_pytorchs_layers(size):
    tensors = load_weights(CNN_DICT.weights)
    patches = np.random.default_rng(0).random((3, size, size, 3), np.float32)
    standardised = (patches - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    *_, last = resnet_in_pytorch(tensors, standardised, (2, 2, 2, 2))
    found = cnn_dict.features(resnet.from_published(tensors, stages=4), patches)
    assert found.shape == (3, 512)
    np.testing.assert_allclose(found, last.mean((2, 3)).numpy(), atol=1e-3, rtol=1e-4)
