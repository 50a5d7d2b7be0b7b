import dataclasses

import jax
import numpy as np
import pytest
from scipy import ndimage

from anomaly.autoencoder import training
from anomaly.autoencoder.config import AutoencoderConfig, ClusteredConfig
from anomaly.autoencoder.scoring import clusters, compare, reconstruct, score
from anomaly.layers import initial_variables
from anomaly.ssim import dissimilarity_map
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import Thresholds, TrainingImages
from flawbench_core.optimiser import TrainState
from inspection.calibration import decide
from inspection.regions import outline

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
            state, _ = stage.advance(state, step)
        states.append(jax.tree.map(np.array, state))
        return state

    return training.fit(config, TrainingImages(IMAGES), KEY, loop), states


@pytest.fixture(scope="module")
def trained():
    return train(CONFIG)


@pytest.mark.parametrize("corner", [(20, 24), (0, 0), (40, 48)])
def test_finds_a_defect_in_the_middle_and_on_the_border(trained, corner):
    variables, _ = trained
    good = score(CONFIG, variables, stripes(0.5))
    image, (top, left) = stripes(0.5), corner
    image[top : top + 8, left : left + 8] = np.random.default_rng(0).random((8, 8, 1))
    defective = score(CONFIG, variables, image)
    assert good.anomaly_map.mean() / 255 < 0.05
    assert defective.image == defective.patches.max() > good.image + 50
    row, column = np.unravel_index(defective.anomaly_map.argmax(), (48, 56))
    assert top <= row < top + 8
    assert left <= column < left + 8
    between = float(good.image + defective.image) / 2
    regions = [outline(x, (48, 56), Thresholds(between, 0)) for x in (good, defective)]
    assert not regions[0].any()
    assert regions[1][top : top + 8, left : left + 8].sum() > 0.4 * regions[1].sum() > 0


@pytest.mark.parametrize("turns", range(4))
def test_a_defect_two_pixels_deep_is_found_on_every_edge(trained, turns):
    image = stripes(0.5)
    np.rot90(image, turns)[:2, 12:36] = 0
    good, defective = (score(CONFIG, trained[0], x).image for x in (stripes(0.5), image))
    assert defective > good + 20


def test_the_clustering_loss_tightens_clusters_more_than_plain_steps_do(trained):
    def mean_top_assignment(state):
        model = training.model_of(state)
        return np.mean([clusters(CONFIG, model, x).soft_assignments.max(axis=1) for x in IMAGES])

    _, (first, clustered) = trained
    _, (same_first, control) = train(dataclasses.replace(CONFIG, dec_scale=0.0))
    jax.tree.map(np.testing.assert_array_equal, first, same_first)
    assert mean_top_assignment(clustered) > mean_top_assignment(control)
    assert not np.allclose(clustered.params["centres"], control.params["centres"])


def test_the_target_is_renewed_at_its_interval(monkeypatch):
    targets = []

    def step(state, *arguments, **settings):
        targets.append(state.extra and float(state.extra["params"]["centres"][0, 0]))
        params = state.params | {"centres": state.params["centres"] + 1}
        return state.replace(variables=state.variables | {"params": params}), {}

    monkeypatch.setattr(training, "train_step", step)
    train(dataclasses.replace(CONFIG, steps=1, dec_steps=7, target_interval=3))
    assert targets[0] is None
    np.testing.assert_allclose(np.array(targets[1:]) - targets[1], [0, 0, 0, 3, 3, 3, 6], 1e-5)


@pytest.mark.parametrize(("rim", "smoothing"), [(3, 0), (0, 2.0)])
def test_a_patchs_segments_lie_above_its_third_and_fourth_thresholds(rim, smoothing):
    patch, other = np.random.default_rng(0).random((2, 32, 32, 1), np.float32)
    rebuilt = patch + other * np.linspace(0, 1, 32, dtype=np.float32)[:, None]
    found = jax.jit(lambda x: compare(patch, x, rim=rim, smoothing=smoothing))(rebuilt)
    (*thresholds, score), (anomaly_map, difference, _), segments = jax.device_get(found)
    assert score == thresholds[3]
    blurred = ndimage.gaussian_filter(255 * difference, smoothing, mode="mirror", truncate=3.5)
    np.testing.assert_allclose(anomaly_map, blurred, atol=1e-2)
    inside = np.pad(np.ones((32 - 2 * rim,) * 2, bool), rim)
    for segment, threshold in zip(segments, thresholds[::-1], strict=False):
        is_above = inside & (anomaly_map.round() > threshold)
        np.testing.assert_array_equal(segment, np.where(is_above, thresholds[3], -np.inf))


@pytest.mark.parametrize(("rule", "percentile"), [("maximum", 100), ("percentile", 99)])
def test_other_rules_score_the_same_pixels_as_otsus(rule, percentile):
    patch, rebuilt = np.random.default_rng(0).random((2, 32, 32, 1), np.float32)
    found = jax.jit(lambda x: compare(patch, patch + x, rim=3, smoothing=0, rule=rule))(rebuilt)
    expected = np.percentile(found.averaged[0, 3:-3, 3:-3], percentile)
    assert found.values[-1] == found.maximised.max() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("architecture", "loss"),
    [("simple", "ssim"), pytest.param("inception", "mse", marks=pytest.mark.slow)],
)
def test_a_step_reports_the_chosen_loss_and_trains_every_layer(architecture, loss):
    network = AutoencoderConfig(architecture).network(1)
    crops = np.stack([image[:32, :32] for image in IMAGES[:4]])
    variables = initial_variables(KEY, network, crops.shape)
    forward = jax.jit(lambda v: network.apply(v, crops, train=True, mutable="batch_stats")[0][0])
    output = forward(variables)
    expected = (
        (output - crops) ** 2 if loss == "mse" else jax.vmap(dissimilarity_map)(output, crops)
    )
    state = training.train_state(
        training.AutoencoderState(variables, np.zeros((40, 10), np.float32))
    )
    schedule = training.StepSettings(steps=10, learning_rate=1e-2)
    state, losses = training.train_step(state, crops, 0, schedule, network=network, loss=loss)
    assert float(losses["loss"]) == pytest.approx(float(expected.mean()), rel=1e-3)
    changed = jax.tree.map(
        lambda a, b: (a != np.asarray(b)).any(), variables, training.model_of(state).variables
    )
    assert all(jax.tree.leaves(changed))


def stage_settings(config):
    settings = []

    def loop(stage):
        settings.append((stage.name, stage.settings, stage.steps))
        return TrainState({"params": {"centres": None}}, None, None)

    training.fit(config, TrainingImages(IMAGES), KEY, loop)
    return settings


@pytest.mark.parametrize("name", [field.name for field in dataclasses.fields(ClusteredConfig)])
def test_each_training_setting_is_in_its_stages_cache_key(name):
    base = ClusteredConfig("simple")
    others = {"architecture": "inception", "loss": "mse", "augmentation": "flips", "smoothing": 1}
    others["patch_score"] = "maximum"
    other = others.get(name) or getattr(base, name) * 2
    before, after = stage_settings(base), stage_settings(dataclasses.replace(base, **{name: other}))
    # The cache keys on the scale that `working_size` gives; the others only affect scoring.
    trains = name not in ("working_size", "patch_size", "stride", "rim", "smoothing", "patch_score")
    in_first_stage = hasattr(AutoencoderConfig("simple"), name)
    assert (before != after) == trains
    assert (before[0] != after[0]) == (trains and in_first_stage)


def test_a_plain_model_is_the_first_stage_of_a_clustered_one():
    assert (
        stage_settings(AutoencoderConfig("simple")) == stage_settings(ClusteredConfig("simple"))[:1]
    )


def test_a_spike_in_one_channel_does_not_grow_through_the_network(trained):
    def rebuilt(spike):
        variables = jax.tree.map(np.array, trained[0].variables)
        variables["params"]["decoder"]["PointBlock_0"]["BatchNorm_0"]["bias"][0] += spike
        patches = np.stack([stripes(0, 32, 32)] * 9)
        return reconstruct(CONFIG.network(1), variables, patches)

    assert not np.array_equal(rebuilt(0), rebuilt(20))
    np.testing.assert_array_equal(rebuilt(20), rebuilt(500))


def test_a_reconstruction_with_nan_gives_no_score(trained):
    reconstruction = stripes(0)
    reconstruction[5, 5] = np.nan
    assert np.isnan(compare(stripes(0, 32, 32), reconstruction[:32, :32], rim=3, smoothing=0)[0][3])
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
        {"rim": 64},
        {"smoothing": -1.0},
    ],
)
def test_impossible_settings_are_named(settings):
    with pytest.raises(FlawbenchError, match=next(iter(settings))):
        ClusteredConfig("simple", **settings)
