"""With no GPU to run on, this shows that inspection would stay on one."""

import re

import jax
import numpy as np
import pytest

from anomaly import bank
from anomaly.autoencoder.training import AutoencoderState
from anomaly.backbones import dinov2
from classifiers.tsdnet import training as tsdnet
from inspection.calibration import decide
from inspection.registry import METHODS

IMAGE = np.random.default_rng(0).random((256, 256, 1), np.float32)


def for_cuda(function, *arguments):
    return jax.export.export(jax.jit(function), platforms=["cuda"])(*arguments).mlir_module()


def test_a_host_callback_would_be_refused():
    with pytest.raises((NotImplementedError, ValueError)):
        for_cuda(lambda x: jax.pure_callback(np.sin, jax.ShapeDtypeStruct((), "f"), x), 1.0)


@pytest.mark.parametrize("name", ["sae_dec", "ae_ssim", "repair", "tsdnet_fused", "memory"])
def test_inspection_lowers_for_cuda_without_a_host_callback(name, small_dinov2):
    method, key = METHODS[name], jax.random.key(0)
    config = method.budgets["full"]

    def state():
        if name == "memory":
            backbone = dinov2.from_published(small_dinov2, blocks=12)
            return {"backbone": backbone, "bank": bank.empty(1024, 128)._asdict()}
        patches = IMAGE[None, : config.patch_size, : config.patch_size]
        if name == "tsdnet_fused":
            return tsdnet.TsdnetState(config.network.init(key, patches), None)
        network = config.network if name == "ae_ssim" else config.network(1)
        variables = network.init(key, patches, train=False)
        return AutoencoderState(variables, None) if name == "sae_dec" else variables

    def inspect(state, image):
        scores = method.score(config, state | {"pitch": 14} if name == "memory" else state, image)
        return scores, decide(scores.image, 0.0)

    code = for_cuda(inspect, jax.eval_shape(state), IMAGE)
    assert "stablehlo.dot_general" in code
    assert not re.search(r"custom_call @\S*callback", code)
