"""The Flax backbones with the published weights, against PyTorch."""

import jax
import numpy as np
import pytest

from anomaly import patchcore
from anomaly.backbones import dinov2, resnet
from anomaly.memory.method import MEMORY
from inspection.weights import load_weights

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


def test_patchcores_features_equal_those_of_pytorchs_layers():
    import torch
    from torch.nn import functional

    tensors, image = load_weights(patchcore.PATCHCORE.weights), picture((96, 96))
    weights = {name: torch.tensor(tensor) for name, tensor in tensors.items()}

    def layer(x, convolution, norm, stride=1):
        kernel = weights[f"{convolution}.weight"]
        x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    x = layer(torch.tensor(image).permute(2, 0, 1)[None], "conv1", "bn1", 2).relu()
    x, pooled = functional.max_pool2d(x, 3, 2, 1), []
    for stage, blocks in enumerate((3, 4, 6), start=1):
        for number in range(blocks):
            name, stride = f"layer{stage}.{number}", 2 if stage > 1 and number == 0 else 1
            y = layer(x, f"{name}.conv1", f"{name}.bn1").relu()
            y = layer(y, f"{name}.conv2", f"{name}.bn2", stride).relu()
            if number == 0:
                x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
            x = (x + layer(y, f"{name}.conv3", f"{name}.bn3")).relu()
        pooled.append(functional.avg_pool2d(x, 3, 1, 1))
    coarse = functional.interpolate(pooled[2], scale_factor=2, mode="bilinear")
    expected = torch.cat([pooled[1], coarse], dim=1)[0].flatten(1).T.numpy()
    found = patchcore.features(resnet.from_published(tensors, stages=3), image)
    np.testing.assert_allclose(found, expected, atol=1e-3, rtol=1e-4)
