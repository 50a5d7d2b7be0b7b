import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipelines.transforms.crops import fill_pool, random_crops, random_flips
from data_pipelines.transforms.patches import PatchOutputs, inspect_in_patches, patch_origins


@given(st.integers(16, 90), st.integers(16, 90), st.integers(1, 16))
def test_patches_cover_every_pixel_once_placed_inside_the_image(height, width, stride):
    origins = patch_origins(height, width, size=16, stride=stride).reshape(-1, 2)
    covered = np.zeros((height, width), bool)
    for top, left in origins:
        assert covered[top : top + 16, left : left + 16].shape == (16, 16)
        covered[top : top + 16, left : left + 16] = True
    assert covered.all()
    assert len(np.unique(origins, axis=0)) == len(origins)


def test_an_mvtec_image_has_the_papers_nine_patches():
    assert patch_origins(256, 256, size=128, stride=64).shape == (3, 3, 2)


@pytest.mark.parametrize(("height", "stride"), [(15, 8), (32, 17)])
def test_refuses_a_tiling_with_gaps(height, stride):
    with pytest.raises(ValueError, match="can't cover"):
        patch_origins(height, 32, size=16, stride=stride)


@pytest.mark.parametrize("rim", [0, 1])
def test_scores_and_stitching_equal_a_plain_loop_and_the_model_compiles_once(rim):
    traces = []

    @jax.jit
    def inspect(patches):
        traces.append(patches.shape)
        means = patches.mean(axis=(1, 2, 3))
        maps = (patches[..., 0] * means[:, None, None])[:, None]
        return PatchOutputs(means, maps, -maps)

    inner = np.zeros((8, 8))
    inner[rim : 8 - rim, rim : 8 - rim] = 1
    for shape in [(8, 8, 2), (23, 37, 2)]:
        image = np.random.default_rng(0).random(shape, np.float32)
        scores, (averaged,), (maximised,) = inspect_in_patches(
            inspect, image, size=8, stride=4, rim=rim
        )
        origins = patch_origins(*shape[:2], size=8, stride=4)
        assert scores.shape == origins.shape[:2]
        maps, weights = np.full((2, scores.size, *shape[:2]), np.nan)
        for number, index in enumerate(np.ndindex(scores.shape)):
            window = tuple(slice(start, start + 8) for start in origins[index])
            assert np.asarray(scores)[index] == pytest.approx(image[window].mean(), rel=1e-5)
            maps[number][window] = image[window][..., 0] * image[window].mean()
            weights[number][window] = inner
        counted = np.where(weights == np.nanmax(weights, axis=0), maps, np.nan)
        np.testing.assert_allclose(averaged, np.nanmean(counted, axis=0), rtol=1e-3)
        np.testing.assert_allclose(maximised, np.nanmax(-maps, axis=0), rtol=1e-5)
    assert len(traces) == 1


def test_flips_give_the_four_mirror_images():
    crop = np.arange(8, dtype=np.float32).reshape(2, 2, 2)
    flipped = np.asarray(random_flips(jax.random.key(0), np.stack([crop] * 40)))
    mirrors = (crop, crop[::-1], crop[:, ::-1], crop[::-1, ::-1])
    assert {x.tobytes() for x in flipped} == {x.tobytes() for x in mirrors}


def test_crops_are_exactly_the_windows_of_images_of_mixed_sizes():
    generator = np.random.default_rng(0)
    levels = [generator.integers(0, 65536, shape) for shape in [(4, 4, 3), (5, 7, 3), (6, 4, 3)]]
    pool = fill_pool(jax.random.key(0), [(image / 65535).astype(np.float32) for image in levels])
    crops = np.asarray(random_crops(jax.random.key(1), pool, count=400, size=4))
    windows = {
        tuple(image[top : top + 4, left : left + 4].ravel())
        for image in levels
        for top, left in np.ndindex(image.shape[0] - 3, image.shape[1] - 3)
    }
    assert {tuple(np.rint(crop * 65535).ravel()) for crop in crops} == windows


def test_the_pool_stops_at_its_limit():
    pool = fill_pool(jax.random.key(0), [np.zeros((10, 10, 1), np.float32)] * 50, limit=300)
    assert pool.pixels.shape == (300, 1)
