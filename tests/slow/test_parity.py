"""Our models against their PyTorch twins, with copied weights."""

import csv
import functools
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import pywt
from scipy import ndimage

from anomaly.autoencoder import scoring as autoencoder_scoring
from anomaly.autoencoder import training as autoencoders
from anomaly.baselines.bottleneck import training as bottlenecks
from anomaly.otsu import level_thresholds
from classifiers.tsdnet import training as patch_cnns
from flawbench_core.config import with_settings
from flawbench_core.method import Thresholds, TrainingImages
from flawbench_core.optimiser import TrainState
from inspection import regions
from inspection.registry import METHODS
from inspection.training.loop import TrainingLoop
from inspection.training.weights import load_weights

pytestmark = pytest.mark.slow
TRAINED = ["sae_dec", "iae_dec", "ae_ssim", "ae_l2", "tsdnet", "tsdnet_raw", "tsdnet_fused"]
STEPS, RATE, BATCH = 10, 1e-4, 8
SETTINGS = {"batch_size": BATCH, "steps": 20, "dec_steps": 2, "kmeans_vectors": 500}


def textures(count, size, seed=0):
    noise = np.random.default_rng(seed).normal(size=(count, size, size, 1))
    return np.float32(0.5 + ndimage.gaussian_filter(noise, (0, 1.5, 1.5, 0))).clip(0, 1)


def run_stage(stage):
    state = stage.start()
    for step in range(stage.steps):
        state, _ = stage.advance(state, step)
    return state


def training_images(size, **more):
    mask = np.zeros((size, size), bool)
    mask[20:40, 20:40] = True
    good = list(textures(2, size))
    return TrainingImages(good, [np.where(mask[..., None], 1, good[0])], [mask], **more)


@functools.cache
def trained(name):
    """A few steps, so that no bias is zero and no BatchNorm neutral."""
    method = METHODS[name]
    config = with_settings(method.budgets["standard"], SETTINGS | {"mining_rounds": 0})
    return config, method.fit(config, training_images(256), jax.random.key(0), run_stage)


def twin_of(name, config, state):
    from benchmarks.torch_baselines.twins import with_weights

    return with_weights(name, config, state)


@pytest.fixture
def precision(name):
    """Float64 for the autoencoders, and float32 for the rest.

    BatchNorm leaves many activations near 0. In float32, rounding tips a few across the ReLU, and
    PyTorch's gradients differ by about 1e-3 of their length even from its own in float64.
    Adam magnifies the rounding of the bottleneck networks' smallest gradients.
    """
    import torch

    trained(name)
    is_double = not name.startswith("tsdnet")
    torch.set_default_dtype(torch.float64 if is_double else torch.float32)
    with jax.enable_x64(is_double):
        yield np.float64 if is_double else np.float32
    torch.set_default_dtype(torch.float32)


class Ours:
    """The product's own training step, from a model's weights with a fresh optimiser."""

    def __init__(self, name, dtype=np.float32):
        self.name, (self.config, model) = name, trained(name)
        model = jax.tree.map(lambda x: np.array(x, dtype), model)
        if name.endswith("dec"):
            self.state = autoencoders.train_state(model)
        else:
            self.state = TrainState.create(getattr(model, "variables", model))
        self.size = getattr(self.config, "crop_size", self.config.patch_size)

    @property
    def model(self):
        return self.with_params(self.state.params)

    def with_params(self, params):
        """In the form that `fit` returns."""
        state = self.state.replace(variables=self.state.variables | {"params": params})
        if self.name.endswith("dec"):
            return autoencoders.model_of(state)
        if self.name.startswith("ae"):
            return state.variables
        return patch_cnns.TsdnetState(state.variables, None)

    def step(self, batch, step):
        config = self.config
        if self.name.endswith("dec"):
            schedule = autoencoders.StepSettings(STEPS, RATE, config.dec_scale / config.ssim_weight)
            self.state, losses = autoencoders.train_step(
                self.state, batch, step, schedule, network=config.network(1), loss="ssim"
            )
        elif self.name.startswith("ae"):
            config = with_settings(config, {"steps": STEPS, "learning_rate": RATE})
            self.state, losses = bottlenecks.train_step(self.state, batch, step, config=config)
        else:
            self.state, losses = patch_cnns.train_step(
                self.state, batch, step / STEPS, RATE, network=config.network
            )
        return float(losses["loss"])


def flat(tensors):
    return np.concatenate([x.detach().numpy().ravel() for x in tensors])


def gradients(name, dtype):
    """Ours and the twin's, once the losses are seen to agree."""
    from benchmarks.torch_baselines.twin import channels_last

    ours = Ours(name, dtype)
    twin, batch = twin_of(name, ours.config, ours.model), dtype(textures(BATCH, ours.size, seed=1))
    (loss := twin(channels_last(batch))).backward()
    assert ours.step(batch, 0) == pytest.approx(loss.item(), rel=1e-4)
    # After one step, Adam's first moment is a tenth of the gradient.
    found = ours.with_params(jax.tree.map(lambda x: 10 * x, ours.state.opt_state.mu))
    return (
        flat(twin_of(name, ours.config, found).parameters()),
        flat(weights.grad for weights in twin.parameters()),
    )


@pytest.mark.parametrize("name", TRAINED)
def test_losses_and_gradients_agree(name, precision):
    found, expected = gradients(name, precision)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
    assert np.linalg.norm(found - expected) < 1e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize(("name", "bound"), [("sae_dec", 0.02), ("ae_ssim", 1e-3), ("ae_l2", 1e-3)])
def test_gradients_agree_in_float32_as_far_as_it_allows(name, bound):
    found, expected = gradients(name, np.float32)
    assert np.linalg.norm(found - expected) < bound * np.linalg.norm(expected)


@pytest.mark.parametrize("name", TRAINED)
def test_ten_optimiser_steps_stay_together(name, precision):
    from benchmarks.torch_baselines.twin import channels_last

    ours, losses = Ours(name, precision), []
    twin = twin_of(name, ours.config, ours.model)
    start = flat(twin.parameters())
    batches = [precision(textures(BATCH, ours.size, seed)) for seed in range(STEPS)]

    def loop(stage):
        state = stage.start()
        for step in range(STEPS):
            state, theirs = stage.advance(state, step)
            losses.append((ours.step(batches[step], step), theirs["loss"].item()))
        return state

    twin.stage("", lambda step: channels_last(batches[step]), STEPS, RATE, loop)
    np.testing.assert_allclose(*np.transpose(losses), rtol=1e-4, atol=1e-6)
    expected, found = (flat(x.parameters()) for x in (twin, twin_of(name, ours.config, ours.model)))
    assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(expected - start)


@pytest.mark.parametrize("name", TRAINED)
def test_outputs_agree(name):
    from benchmarks.torch_baselines.twin import channels_last

    config, model = trained(name)
    patches, network = textures(9, config.patch_size, seed=2), twin_of(name, config, model).network
    if name.endswith("dec"):
        found = autoencoder_scoring.reconstruct(config.network(1), model.variables, patches)
        expected = network.fold_norms()(channels_last(patches))[0]
    else:
        found = config.network.apply(getattr(model, "variables", model), patches)
        expected = network(channels_last(patches))
    np.testing.assert_allclose(np.ravel(found), flat([expected]), rtol=0, atol=1e-4)


def assert_same_inspection(name, config, state, image, *, scale=1):
    found = METHODS[name].score(config, state, jax.device_put(image))
    expected = twin_of(name, config, state).inspector()(image)
    np.testing.assert_allclose(found.anomaly_map, expected.anomaly_map, 1e-4, 1e-4 * scale)
    # Otsu's thresholds are whole levels, and rounding can tip a near tie.
    np.testing.assert_allclose(found.patches, expected.patches, 1e-4, 1 if scale > 1 else 1e-4)
    assert found.image == pytest.approx(expected.image, abs=1 if scale > 1 else 1e-4)
    level = float(np.quantile(found.patches, 0.5)) - 1e-3
    masks = [regions.outline(x, image.shape, Thresholds(level, level)) for x in (found, expected)]
    assert masks[0].any()
    assert np.mean(masks[0] != masks[1]) < 0.01


@pytest.mark.parametrize("name", TRAINED)
def test_whole_inspections_agree(name):
    image = textures(1, 300, seed=3)[0, :200]
    image[50:70, 90:110] *= 0.5
    assert_same_inspection(name, *trained(name), image, scale=255 if "dec" in name else 1)


def test_the_dinov2_search_agrees():
    method = METHODS["memory"]
    config = with_settings(method.budgets["quick"], {"rotations": "off"})
    images = training_images(224, groups=(0, 1), weights=load_weights(method.weights))
    state = method.fit(config, images, jax.random.key(0), run_stage)
    assert_same_inspection("memory", config, state, images.defective[0])


def test_the_twins_otsu_and_wavelet_equal_their_references():
    import torch

    from benchmarks.torch_baselines.image_functions import haar, multi_otsu

    patches = textures(4, 32)
    levels = torch.tensor(np.rint(255 * patches)).flatten(1).long()
    expected = [level_thresholds(255 * patch, count=4) for patch in patches]
    np.testing.assert_array_equal(multi_otsu(levels, 4), expected)
    low, others = pywt.dwt2(patches[0, ..., 0], "haar")
    bands = haar(torch.tensor(patches).permute(0, 3, 1, 2), "all")
    np.testing.assert_allclose(bands[0], [low, *others], atol=1e-6)


@pytest.mark.parametrize("name", ["sae_dec", "tsdnet"])
def test_a_twin_learns_in_the_suites_loop_and_restores_from_its_checkpoint(name, tmp_path):
    from benchmarks.torch_baselines.optional import twin_method

    method, (config, _), images = twin_method(name), trained(name), training_images(256)
    maps = []
    for key in (0, 1):
        loop = TrainingLoop(tmp_path, identity="same", label="")
        inspect = method.fit(config, images, jax.random.key(key), loop)
        maps.append(method.score(config, inspect, images.defective[0]).anomaly_map)
    first, last = next(iter(loop.curves.values()))
    assert last["loss"] < first["loss"]
    np.testing.assert_array_equal(*maps)


def test_the_speed_benchmark_races_both_forms_of_pytorch():
    words = [sys.executable, "-m", "benchmarks.speed", "--methods=tsdnet", "--rounds=1"]
    root = str(Path(__file__).parents[2])
    subprocess.run([*words, "--output_dir=out"], env=os.environ | {"PYTHONPATH": root}, check=True)
    with open("out/speed.csv", newline="", encoding="utf-8") as file:
        rows = {row["workload"]: row for row in csv.DictReader(file)}
    for name in ("tsdnet_train_step", "tsdnet_inspect", "multi_otsu", "ssim", "wavelet"):
        ours, *forms = (
            float(rows[name][f"{x}_ms"]) for x in ("jax", "torch_eager", "torch_compiled")
        )
        assert float(rows[name]["speedup"]) == pytest.approx(min(forms) / ours, rel=1e-5)
    convolutions = 9 * (64**2 * 16 + 32**2 * 16 * 32 + 16**2 * 32 * 64 + 8**2 * 64 * 64)
    per_window = 2 * (convolutions + 1024 * 128 + 128 * 2)
    assert float(rows["tsdnet_inspect"]["gflop"]) == pytest.approx(49 * per_window / 1e9)
