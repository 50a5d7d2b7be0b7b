import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_pipelines.transforms.fourier_mellin import copy_groups, correlations, polar_spectrum

SHAPE = (200, 240)


def spectra(images):
    return np.stack([polar_spectrum(np.float32(image) / 255) for image in images])


def turned(image, angle, zoom=1.0):
    matrix = cv2.getRotationMatrix2D((120, 100), angle, zoom)
    return cv2.warpAffine(image, matrix, SHAPE[::-1], borderMode=cv2.BORDER_REFLECT)


@pytest.fixture(scope="module")
def part(surface):
    """All parts have the same disc and stripes, and a faint grain of their own."""

    def draw(number):
        image = surface(number, shape=SHAPE) // 4 + np.uint8(30) * (np.arange(240) % 12 < 6)
        return image + cv2.circle(np.zeros(SHAPE, "B"), (120, 100), 70, 120, -1)

    return draw


def test_the_best_correlation_equals_a_search_over_every_shift(part):
    first, second = spectra([part(0), turned(part(0), 40, 1.1)[::-1]]).astype(float)
    first, second = (np.pad(x / np.linalg.norm(x), ((0, 0), (0, 16))) for x in (first, second))
    searched = max(
        np.vdot(first, np.roll(view, (angle, zoom), (0, 1)))
        for view in (second, second[::-1])
        for angle in range(len(first))
        for zoom in range(-16, 17)
    )
    found = correlations(first[:, :-16], second[:, :-16])
    assert found == pytest.approx((np.vdot(first, second), searched), abs=1e-5)


@settings(max_examples=10)
@given(angle=st.floats(5, 175), zoom=st.floats(0.85, 1.2), flip=st.booleans())
def test_a_copy_joins_its_original_and_no_other_part(part, angle, zoom, flip):
    copy = turned(part(3), angle, zoom)[:: -1 if flip else 1]
    assert copy_groups(spectra([*map(part, range(6)), copy])) == [0, 1, 2, 3, 4, 5, 3]


def test_many_exact_copies_do_not_hide_the_zoomed_ones(part):
    views = [
        np.rot90(turned(part(number), 0, zoom)[::flip], turns)
        for number in range(3)
        for zoom in (1, 1.15)
        for flip in (1, -1)
        for turns in range(4)
    ]
    assert copy_groups(spectra(views)) == [0] * 16 + [16] * 16 + [32] * 16


def test_parts_at_any_angle_or_on_one_fixture_stay_apart(part, surface):
    at_angles = [turned(part(number), 37 * number) for number in range(12)]
    on_fixtures = [surface(50 + number % 2, shape=SHAPE) for number in range(12)]
    for number, image in enumerate(on_fixtures):
        image[80:120, 100:140] = surface(number, shape=(40, 40))
    for images in (at_angles, on_fixtures):
        assert copy_groups(spectra(images)) == list(range(12))


def test_flat_and_tiny_pictures_match_nothing():
    images = [np.full((9, 9), 7), np.full((9, 9), 200), np.ones((1, 1))]
    assert copy_groups(spectra(images)) == [0, 1, 2]
