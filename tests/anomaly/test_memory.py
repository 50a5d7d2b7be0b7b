import cv2
import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anomaly.memory import training
from anomaly.memory.config import MemoryConfig
from anomaly.memory.method import MEMORY
from anomaly.memory.scoring import score
from anomaly.memory.tiles import Axis, Tiling
from anomaly.memory.training import capacity, fit
from data_pipelines.preprocessing import Preprocessing
from flawbench_core.method import TrainingImages
from inspection.detector import Detector

SHAPE = (170, 600)


def loop(stage):
    state = stage.start()
    for step in range(stage.steps):
        state, _ = stage.advance(state, step)
    return state


@pytest.fixture(scope="module")
def strip(surface):
    return lambda number, **kind: surface(number, shape=SHAPE, **kind)[..., None] / np.float32(255)


@pytest.fixture(scope="module")
def fit_to(small_dinov2):
    def run(images, **settings):
        config = MemoryConfig(bank_size=4096, **settings)
        data = TrainingImages(images, groups=list(range(len(images))), weights=small_dinov2)
        return config, fit(config, data, jax.random.key(0), loop)

    return run


@pytest.fixture(scope="module")
def fitted(fit_to, strip):
    return fit_to([strip(number) for number in range(3)], rotations="off")


@given(st.integers(28, 9000), st.sampled_from([7, 14]))
def test_tiles_cover_every_pixel_and_each_token_has_context(pixels, pitch):
    axis = Axis.of(pixels, pitch)
    tiles, places = axis.owners()
    assert 0 <= axis.tokens * pitch - pixels < pitch
    assert axis.size <= 40
    np.testing.assert_array_equal(np.array(axis.starts)[tiles] + places, np.arange(axis.tokens))
    assert (places[tiles > 0] >= 2).all()
    assert (places[tiles < len(axis.starts) - 1] < axis.size - 2).all()
    assert 0 <= places.min() <= places.max() < axis.size


def test_stitching_puts_every_token_back():
    tiling = Tiling.of((600, 1100), 14)
    tokens = np.arange(43 * 79).reshape(43, 79)
    tiles = np.stack([tokens[tiling.window(corner)].ravel() for corner in tiling.corners])
    np.testing.assert_array_equal(tiling.stitch(tiles), tokens)


@pytest.mark.parametrize("spot", [(0, 0), (160, 590), (80, 590), (160, 40), (70, 294)])
def test_a_defect_is_found_in_place_on_a_border_or_a_seam_of_a_long_image(fitted, strip, spot):
    found, clean = (score(*fitted, jnp.asarray(strip(9, spot=at))) for at in (spot, None))
    peak = np.unravel_index(np.argmax(found.anomaly_map), SHAPE)
    assert found.anomaly_map.shape == SHAPE
    assert np.abs(np.subtract(peak, spot) - 5).max() <= 14
    assert found.image > 1.3 * clean.image


def test_a_stored_image_without_its_own_part_scores_like_a_new_one(fitted, strip):
    own, left_out = (float(score(*fitted, jnp.asarray(strip(1)), group).image) for group in (2, 1))
    assert own < 1e-5
    assert left_out == pytest.approx(float(score(*fitted, jnp.asarray(strip(9))).image), rel=0.3)


def test_a_forgotten_part_is_left_out_of_every_score(fitted, strip):
    (config, state), image = fitted, jnp.asarray(strip(1))
    smaller = MEMORY.memory_bank.forget(state, {1})
    assert score(config, smaller, image).image == score(config, state, image, 1).image


def test_the_shells_padding_changes_no_score_and_spares_compiling(fitted, strip):
    model = Detector(MEMORY, fitted[0], Preprocessing(1.0, 1, 255), fitted[1])
    found = model.predict(strip(9, spot=(160, 590))).scores
    expected = score(*fitted, jnp.asarray(strip(9, spot=(160, 590))))
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, 1e-6, strict=True), found, expected)
    compiled = len(jax.extend.backend.get_backend().live_executables())
    assert model.predict(strip(9)[1:, 3:]).scores.anomaly_map.shape == (169, 597)
    assert len(jax.extend.backend.get_backend().live_executables()) <= compiled


def test_an_image_that_is_not_finite_has_no_score(fitted, strip):
    assert np.isnan(score(*fitted, jnp.asarray(strip(9)).at[5, 5].set(np.nan)).image)


def test_turned_views_belong_to_their_image_and_the_bank_stays_bounded(fit_to, strip):
    _, state = fit_to([strip(0), strip(1)], rotations="on", streamed_tokens=1)
    bank = state["bank"]
    assert state["turned"] == 6
    assert 2 * 559 < bank["filled"] <= 4096 == len(bank["vectors"])
    assert set(np.asarray(bank["parts"])[: bank["filled"]]) == {0, 1}


def test_fewer_large_images_are_streamed_than_small_ones():
    sizes = [(448, 448), (256, 256), (2000, 2700)]
    assert [capacity(MemoryConfig(), size) for size in sizes] == [64, 181, 8]


def stripes(angle, number):
    y, x = np.mgrid[:112, :112]
    wave = np.sin((x * np.cos(angle) + y * np.sin(angle)) / 2 + number)
    noise = cv2.GaussianBlur(np.random.default_rng(number).normal(size=wave.shape), (0, 0), 1)
    return np.float32(0.5 + 0.3 * wave + 0.03 * noise)[..., None]


def test_rotations_are_added_only_where_parts_lie_at_any_angle(fit_to):
    aligned, scattered = (
        fit_to([stripes(step * n, n) for n in range(6)], streamed_tokens=4096)[1]["turned"]
        for step in (0, 0.5)
    )
    assert (aligned, scattered) == (0, 10)


def test_a_turned_view_marks_the_tokens_that_came_from_outside_the_image():
    image, tiling = np.ones((*SHAPE, 1), "f"), Tiling.of(SHAPE, 14)
    matrix = cv2.getRotationMatrix2D((299.5, 84.5), -137.508, 1)
    inside = cv2.warpAffine(image, matrix, (602, 182))[7::14, 7::14] > 0.5
    assert (training.rotate(image, 1, tiling)[1] != inside).mean() < 0.01
