import dataclasses

import jax
import numpy as np
import pytest
from scipy import ndimage, special

from anomaly.repair import training
from anomaly.repair.model import RepairConfig
from anomaly.repair.scoring import blur_probabilities, score
from anomaly.repair.synthetic_defects import draw_defects, vary_camera
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import Thresholds, TrainingImages
from flawbench_core.optimiser import TrainState
from inspection.regions import outline

CONFIG = RepairConfig(patch_size=32, stride=24, crop_size=32, batch_size=4, steps=350)
KEY = jax.random.key(0)


def stripes(phase, height=48, width=56):
    wave = 0.5 + 0.3 * np.sin(np.arange(width) * 0.7 + phase)
    return (np.tile(wave, (height, 1))[..., None] * [1, 0.8, 0.6]).astype(np.float32)


IMAGES = [stripes(phase) for phase in range(6)]


@pytest.fixture(scope="module")
def variables():
    def loop(stage):
        state = stage.start()
        for step in range(stage.steps):
            state, _ = stage.advance(state, step)
        return state

    return training.fit(CONFIG, TrainingImages(IMAGES), KEY, loop)


@pytest.mark.parametrize("corner", [(20, 24), (0, 0), (38, 46)])
def test_repairs_and_outlines_a_defect_of_a_shape_it_never_saw(variables, corner):
    clean, truth = stripes(0.5), np.zeros((48, 56), bool)
    truth[corner[0] : corner[0] + 10, corner[1] : corner[1] + 10] = True
    image = np.where(truth[..., None], np.float32([0.1, 0.7, 0.9]), clean)
    good, defective = (score(CONFIG, variables, x) for x in (clean, image))
    assert good.image < 0 < defective.image == defective.anomaly_map.max()
    found = outline(defective, truth.shape, Thresholds(0, -2))
    assert (found & truth).sum() / (found | truth).sum() > 0.4
    left = abs(defective.reconstruction.image - clean)[truth].mean()
    assert left < abs(image - clean)[truth].mean() / 2


def test_a_patch_scores_the_peak_of_its_own_part_of_the_map(variables):
    image = stripes(0)
    image[2:8, 2:8] = 0
    scores = jax.device_get(score(CONFIG, variables, image))
    windows = [[scores.anomaly_map[y : y + 32, x : x + 32] for x in (0, 24)] for y in (0, 16)]
    np.testing.assert_array_equal(scores.patches, np.max(windows, axis=(2, 3)))


def test_an_image_with_nan_gives_no_score(variables):
    image = stripes(0)
    image[5, 5] = np.nan
    assert np.isnan(score(CONFIG, variables, image).image)


def test_masks_mark_what_was_drawn_and_some_crops_stay_clean():
    crops = np.stack([stripes(phase, 64, 64)[..., :1] for phase in range(96)])
    defective, masks = jax.device_get(jax.jit(draw_defects)(KEY, crops))
    change = abs(defective - crops)[..., 0]
    assert -1e-6 <= defective.min() <= defective.max() <= 1 + 1e-6
    assert change[masks].sum() > 0.85 * change.sum()
    is_near_a_change = ndimage.maximum_filter(change, (1, 7, 7)) > 0.03
    assert is_near_a_change[masks].all()
    areas = masks.sum(axis=(1, 2))
    assert 0.03 < (areas == 0).mean() < 0.4
    assert areas[areas > 0].min() < 40
    assert areas.max() > 600


def test_the_camera_changes_every_crop_but_not_what_it_shows():
    crops = np.stack([stripes(0, 32, 32)] * 20)
    varied = np.asarray(jax.jit(vary_camera)(KEY, crops))
    assert np.ptp(varied.mean(axis=(1, 2, 3))) > 0.05
    assert min(np.corrcoef(x.ravel(), crops[0].ravel())[0, 1] for x in varied) > 0.97


def test_blurred_probabilities_equal_scipys_and_do_not_saturate():
    logits = np.random.default_rng(0).normal(0, 4, (1, 24, 24))
    probabilities = ndimage.gaussian_filter(
        special.expit(logits[0]), 2, mode="mirror", truncate=3.5
    )
    np.testing.assert_allclose(
        blur_probabilities(logits, 2)[0], special.logit(probabilities), atol=1e-4
    )
    for level in (-40.0, 40.0):
        np.testing.assert_allclose(
            blur_probabilities(np.full((1, 24, 24), level), 2), level, atol=1e-3
        )


@pytest.mark.parametrize("name", [field.name for field in dataclasses.fields(RepairConfig)])
def test_each_training_setting_is_in_the_cache_key(name):
    def key(config):
        return training.fit(
            config,
            TrainingImages(IMAGES),
            KEY,
            lambda stage: TrainState((stage.settings, stage.steps), None, None),
        )

    base = RepairConfig(stride=32)
    other = dataclasses.replace(base, **{name: getattr(base, name) * 2})
    trains = name not in ("working_size", "patch_size", "stride", "smoothing")
    assert (key(base) != key(other)) == trains


def test_an_impossible_setting_is_named():
    with pytest.raises(FlawbenchError, match="crop_size"):
        RepairConfig(crop_size=20)
