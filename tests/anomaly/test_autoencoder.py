import dataclasses

import jax
import numpy as np
import pytest

from anomaly import dec
from anomaly.autoencoder import training
from anomaly.autoencoder.config import AutoencoderConfig, ClusteredConfig
from anomaly.autoencoder.scoring import score, score_patch
from anomaly.layers import initial_variables
from anomaly.ssim import dissimilarity_map
from data_pipelines.errors import FlawbenchError
from inspection.calibration import decide

SMALL = {"patch_size": 32, "stride": 16, "crop_size": 32, "batch_size": 4}
CONFIG = ClusteredConfig("simple", **SMALL, steps=120, dec_steps=40, kmeans_vectors=640)
KEY = jax.random.key(0)


def stripes(phase, height=48, width=56):
    wave = 0.5 + 0.3 * np.sin(np.arange(width) * 0.7 + phase)
    return np.tile(wave, (height, 1))[..., None].astype(np.float32)


IMAGES = [stripes(phase) for phase in range(6)]


def train(config):
    """The variables, and the state at the end of each stage."""
    states = []

    def loop(stage):
        state = jax.device_put(stage.start(), jax.devices()[0])
        for step in range(stage.steps):
            state, _ = stage.step(state, step)
        states.append(jax.tree.map(np.array, state))
        return state

    return training.fit(config, IMAGES, KEY, loop), states


@pytest.fixture(scope="module")
def trained():
    return train(CONFIG)


@pytest.mark.parametrize("corner", [(20, 24), (0, 0), (40, 48)])
def test_finds_a_defect_in_the_middle_and_on_the_border(trained, corner):
    variables, _ = trained
    good = score(CONFIG, variables, stripes(0.5))
    image, (top, left) = stripes(0.5), corner
    image[top : top + 8, left : left + 8] = np.random.default_rng(0).random((8, 8, 1))
    flawed = score(CONFIG, variables, image)
    assert good.anomaly_map.mean() / 255 < 0.05
    assert flawed.image == flawed.patches.max() > good.image + 50
    row, column = np.unravel_index(flawed.anomaly_map.argmax(), (48, 56))
    assert top <= row < top + 8
    assert left <= column < left + 8


@pytest.mark.parametrize("turns", range(4))
def test_a_defect_two_pixels_deep_is_found_on_every_edge(trained, turns):
    image = stripes(0.5)
    np.rot90(image, turns)[:2, 12:36] = 0
    good, flawed = (score(CONFIG, trained[0], x).image for x in (stripes(0.5), image))
    assert flawed > good + 20


def test_the_clustering_loss_tightens_clusters_more_than_plain_steps_do(trained):
    def mean_top_share(state):
        _, latents = CONFIG.network(1).apply(state.variables, np.stack(IMAGES), train=False)
        shares = dec.log_assignments(latents.reshape(-1, 10), state.centres, alpha=1.0)
        return jax.numpy.exp(shares.max(axis=1)).mean()

    _, (first, clustered) = trained
    _, (same_first, control) = train(dataclasses.replace(CONFIG, dec_scale=1e-9))
    jax.tree.map(np.testing.assert_array_equal, first, same_first)
    assert jax.jit(mean_top_share)(clustered) > jax.jit(mean_top_share)(control)
    assert not np.allclose(clustered.centres, control.centres)


@pytest.mark.parametrize(("architecture", "loss"), [("simple", "ssim"), ("inception", "mse")])
def test_a_step_reports_the_chosen_loss_and_trains_every_layer(architecture, loss):
    network = AutoencoderConfig(architecture).network(1)
    crops = np.stack([image[:32, :32] for image in IMAGES[:4]])
    variables = initial_variables(KEY, network, crops.shape)
    forward = jax.jit(lambda v: network.apply(v, crops, train=True, mutable="batch_stats")[0][0])
    output = forward(variables)
    expected = (
        (output - crops) ** 2 if loss == "mse" else jax.vmap(dissimilarity_map)(output, crops)
    )
    state = training.train_state(variables, np.zeros((40, 10), np.float32))
    schedule = training.Schedule(steps=10, learning_rate=1e-2)
    state, losses = training.train_step(state, crops, 0, schedule, network=network, loss=loss)
    assert float(losses["loss"]) == pytest.approx(float(expected.mean()), rel=1e-3)
    changed = jax.tree.map(lambda a, b: (a != np.asarray(b)).any(), variables, state.variables)
    assert all(jax.tree.leaves(changed))


def stage_settings(config):
    settings = []

    def loop(stage):
        settings.append((stage.name, stage.settings, stage.steps))
        return training.TrainState({}, None, None)

    training.fit(config, IMAGES, KEY, loop)
    return settings


@pytest.mark.parametrize("name", [field.name for field in dataclasses.fields(ClusteredConfig)])
def test_each_training_setting_is_in_its_stages_cache_key(name):
    base = ClusteredConfig("simple")
    other = {"architecture": "inception", "loss": "mse"}.get(name) or getattr(base, name) * 2
    before, after = stage_settings(base), stage_settings(dataclasses.replace(base, **{name: other}))
    # The shell keys on the scale that `working_size` gives; the other two only affect scoring.
    trains = name not in ("working_size", "patch_size", "stride")
    in_first_stage = hasattr(AutoencoderConfig("simple"), name)
    assert (before != after) == trains
    assert (before[0] != after[0]) == (trains and in_first_stage)


def test_a_plain_model_is_the_first_stage_of_a_clustered_one():
    assert (
        stage_settings(AutoencoderConfig("simple")) == stage_settings(ClusteredConfig("simple"))[:1]
    )


def test_a_reconstruction_with_nan_gives_no_score(trained):
    reconstruction = stripes(0)
    reconstruction[5, 5] = np.nan
    assert np.isnan(score_patch(stripes(0), reconstruction)[0])
    assert np.isnan(score(CONFIG, trained[0], reconstruction).image)


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
def test_inspection_is_one_program_without_host_callbacks(trained, platform):
    def inspect(variables, image):
        scores = score(CONFIG, variables, image)
        return decide(scores.image, 80.0), scores.anomaly_map

    traced = jax.jit(inspect).trace(trained[0], stripes(0, 70, 90))
    program = traced.lower(lowering_platforms=(platform,)).as_text()
    assert "convolution" in program
    assert "callback" not in program


@pytest.mark.parametrize(
    "settings",
    [
        {"steps": 0},
        {"learning_rate": float("nan")},
        {"crop_size": 20},
        {"crop_size": 8},
        {"crop_size": 256},
        {"stride": 129},
        {"patch_size": 512},
        {"clusters": 200_000},
    ],
)
def test_impossible_settings_are_named(settings):
    with pytest.raises(FlawbenchError, match=next(iter(settings))):
        ClusteredConfig("simple", **settings)
